"""Keeps what a host offers read-only from being written under another name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from iofleet_agent.config import Worker
from iofleet_agent.contract.messages import TargetFacts, WorkerFacts, read_only_refusal


class ReadOnlyOffers:
    """Those of all the host's workers, as each was last inspected."""

    def __init__(self, inspect: Callable[[Worker], WorkerFacts]) -> None:
        self._inspect = inspect
        self._offers: dict[str, tuple[Worker, list[TargetFacts]]] = {}
        self._machines: dict[str, str | None] = {}

    def note(self, worker: Worker, facts: WorkerFacts) -> None:
        """A worker that doesn't answer still offers what it did."""
        if not facts.problem:
            self._machines[worker.name] = facts.machine
            self._offers[worker.name] = worker, [t for t in facts.targets if not t.writable]

    def protect(self, worker: Worker, targets: Sequence[TargetFacts]) -> list[TargetFacts]:
        """The targets, each with a refusal if a write to it would reach one of them."""
        if written := [each for each in targets if each.writable and each.places]:
            self._refresh(worker, written)
        return [replace(t, write_refusal=self._refusal(t) or t.write_refusal) for t in targets]

    def _refresh(self, worker: Worker, written: Sequence[TargetFacts]) -> None:
        noted = self._offers.get(worker.name, (None, []))[0]
        if noted != worker and not all(each.writable for each in worker.targets):
            self.note(worker, self._inspect(worker))
        destroys = any(each.destroy_existing_data for each in worker.targets)
        for name, (other, offers) in self._offers.copy().items():
            # An offer's path may lead to the target by now, and nothing else would keep its data.
            at_risk = destroys and self._machines[name] == self._machines.get(worker.name)
            # Inodes and device numbers are used again.
            if any(at_risk or each.overlaps(offer) for offer in offers for each in written):
                self.note(other, self._inspect(other))

    def _refusal(self, target: TargetFacts) -> str | None:
        for name, (_, offers) in self._offers.copy().items():
            for offer in offers:
                if target.writable and target.overlaps(offer):
                    return read_only_refusal(target, name, offer)
        return None
