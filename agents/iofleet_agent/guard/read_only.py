"""Keeps what a host offers read-only from being written under another name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from iofleet_agent.config import Worker
from iofleet_agent.contract.messages import TargetFacts, WorkerFacts, read_only_refusal


class ReadOnlyOffers:
    """Those of all the host's workers, as each was last inspected."""

    def __init__(self, inspect: Callable[[Worker], WorkerFacts]) -> None:
        self._inspect = inspect
        self._offers: dict[str, tuple[Worker, list[TargetFacts]]] = {}

    def note(self, worker: Worker, facts: WorkerFacts) -> None:
        """A worker that doesn't answer still offers what it did."""
        if not facts.problem:
            self._offers[worker.name] = worker, [t for t in facts.targets if not t.writable]

    def protect(self, worker: Worker, target: TargetFacts) -> TargetFacts:
        """The target, with a refusal if a write to it would reach one of them."""
        refusal = self._refusal(worker, target) if target.writable else None
        return replace(target, write_refusal=refusal or target.write_refusal)

    def _refusal(self, worker: Worker, target: TargetFacts) -> str | None:
        noted = self._offers.get(worker.name, (None, []))[0]
        if noted != worker and not all(each.writable for each in worker.targets):
            self.note(worker, self._inspect(worker))
        for name, (other, offers) in self._offers.copy().items():
            if any(target.overlaps(offer) for offer in offers):
                # Inodes and device numbers are used again.
                self.note(other, self._inspect(other))
                for offer in self._offers[name][1]:
                    if target.overlaps(offer):
                        return read_only_refusal(target, name, offer)
        return None
