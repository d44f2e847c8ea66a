"""What a driver can do. Planning, checks and the guard ask this, and never which driver it is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Driver:
    """The defaults are those of stock fio."""

    # The subject of messages.
    name: str
    # What its own messages are shown under.
    program: str = "fio"
    # The one ioengine of its workers, and the key that sets such a worker up in the workers file.
    engine: str | None = None
    key: str | None = None
    # The assignments that it carries out besides loads and inspections.
    actions: tuple[str, ...] = ("fill", "purge", "verify")
    # Each sample holds a latency histogram for reads and one for writes.
    histograms: bool = True
    # Each job is a process that goes over whole targets, times a window of its own in whole
    # seconds, and hands its figures in at the end.
    self_timed: bool = False
    # Its I/O meets the kernel's page cache, and its counters of drives and NICs.
    kernel_counters: bool = True
    # It keeps its CPUs busy however little there is to do.
    polls: bool = False
    # Otherwise it writes one repeated byte.
    random_data: bool = True
    # One job can go round several targets.
    goes_round: bool = True
    # Several of its processes can have one target open.
    shares_targets: bool = True
    # A write ends only when it is on stable storage, whatever `sync` says.
    durable: bool = False
    # It behaves like this whatever it is told.
    always: Mapping[str, object] = field(default_factory=dict)
    # Of the other options, those that it carries out; None for all of them.
    takes: tuple[str, ...] | None = None
    # Those that it doesn't, where that is the shorter list.
    lacks: tuple[str, ...] = ()

    def unsupported(self, options: Mapping[str, object]) -> list[str]:
        """The names of the options that it would not carry out as they are set."""
        return [name for name, value in options.items() if not self._honours(name, value)]

    def _honours(self, name: str, value: object) -> bool:
        if name in self.always:
            return self.always[name] == value
        return name not in self.lacks and (self.takes is None or name in self.takes)
