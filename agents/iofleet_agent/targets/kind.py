"""What a kind of target must say. The consents are the executor's, and the same for all."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

from iofleet_agent.config import Address, DriverSettings, Target, Worker
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.messages import Assignment, WorkerFacts
from iofleet_agent.contract.units import parse_flag, parse_size
from iofleet_agent.drivers.base import Extent
from iofleet_agent.guard import fio_probe
from iofleet_agent.guard.inspection import TargetState
from iofleet_agent.guard.ledger import Ledger
from iofleet_agent.guard.observations import Observations, call_for_each

MIN_SIZE_BYTES = 4096


class TargetKind(ABC):
    """Each method is given only targets of its own kind, and may raise IofleetError."""

    def __init__(self, ledger: Ledger, data_dir: Path) -> None:
        self.ledger = ledger
        self.data_dir = data_dir

    @staticmethod
    def read_settings(node: Node, server: Address | None) -> DriverSettings | None:
        """For a kind whose key stands on a worker, and makes all of its targets of that kind."""
        return None

    @staticmethod
    @abstractmethod
    def read(node: Node, worker: Worker, folder: Path) -> Target:
        """From its entry in a workers file, which lies in `folder`."""

    @staticmethod
    @abstractmethod
    def identify(worker: Worker, target: Target) -> tuple[Hashable, str]:
        """What a workers file must not list twice, as a key and in words."""

    def reachable(self, worker: Worker) -> bool:
        return fio_probe.answers(worker)

    @abstractmethod
    def inspect(self, worker: Worker, targets: Sequence[Target]) -> WorkerFacts:
        """Writes nothing to any target."""

    @abstractmethod
    def guard(
        self, worker: Worker, targets: Sequence[Target], *, thorough: bool
    ) -> list[TargetState]:
        """Just before a write. A `problem` or a `write_refusal` in any of them prevents it."""

    def check_load(self, worker: Worker, assignment: Assignment, targets: Sequence[Target]) -> None:
        """Before any load, also one that only reads."""
        return

    @abstractmethod
    def extents(self, worker: Worker, states: Sequence[TargetState]) -> list[Extent]:
        """What a fill or a read-back covers."""

    def record_cleared(self, worker: Worker, states: Sequence[TargetState]) -> None:
        """These devices hold nothing that must be kept, until something else writes to them."""
        for each in states:
            self.ledger.update(
                worker.name,
                each.facts.path,
                cleared_bytes=each.facts.size_bytes,
                cleared_device=each.device,
                written=each.written,
            )

    def begin_write(self, worker: Worker, states: Sequence[TargetState], action: str) -> None:
        """Makes what is missing. A target counts as unfilled from before a fill or purge."""
        if action != "load":
            self.forget_fill(worker, states)

    def forget_fill(self, worker: Worker, states: Sequence[TargetState]) -> None:
        """Also before a load that trims."""
        for each in states:
            self.ledger.update(worker.name, each.facts.path, filled_bytes=0)

    def record_fill(
        self, worker: Worker, states: Sequence[TargetState], filled_bytes: Mapping[str, int]
    ) -> None:
        for each in states:
            path = each.facts.path
            self.ledger.update(
                worker.name, path, filled_bytes=filled_bytes[path], fingerprint=each.fingerprint
            )

    def note_fault(self, targets: Sequence[Target]) -> None:
        """The program that used them may have been killed."""
        return

    def discard(self, worker: Worker, ranges: Mapping[str, Sequence[object]]) -> list[Observations]:
        """One round of a purge. See `rounds.Round`."""
        return call_for_each(worker, "purge.sh", "purge", ranges)

    def end_write(self, worker: Worker, states: Sequence[TargetState]) -> None:
        """Once a write is known to be over. The outcome waits for this only a few seconds."""
        return


def flag(entries: Mapping[str, Node], key: str) -> bool:
    return key in entries and entries[key].parse(parse_flag)


def destroys(entries: Mapping[str, Node]) -> bool:
    if flag(entries, "destroy_existing_data") and not flag(entries, "writable"):
        raise entries["destroy_existing_data"].error(
            'destroy_existing_data needs "writable: true"; add that, or remove this'
        )
    return flag(entries, "destroy_existing_data")


def parse_target_size(text: str) -> int:
    size = parse_size(text)
    if not MIN_SIZE_BYTES <= size < 2**63:
        raise ValueError("is out of range; use 4KiB or more, with its unit, as in 4GiB")
    return size


def parse_serial(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; give the device's serial or WWID, or remove it")
    return text.strip()
