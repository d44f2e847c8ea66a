"""What every driver offers, and a session of fio: a job file in, cumulative snapshots out."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Union

from iofleet_agent.config import Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import Assignment, Outcome, Sample


class DriverError(IofleetError):
    """fio can't be reached, started or understood."""


class SilenceError(DriverError):
    """fio vanished, or did not answer."""


@dataclass(frozen=True)
class Hooks:
    """How a running assignment and the rest of the agent reach each other."""

    # A monotonic clock on the orchestrator's time.
    now: Callable[[], float]
    emit: Callable[[Sample], None]
    stop: threading.Event
    # A fill or a read-back goes on only while this holds.
    in_touch: Callable[[], bool] = lambda: True
    # Called if a load that "may still run" is seen to end after all.
    ended_late: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Extent:
    """The first `size_bytes` of a target, which is at least that long already."""

    path: str
    size_bytes: int
    sector_bytes: int
    direct: bool


# A fill's outcome, and by path the size of each target that it is proven to have filled.
Filled = tuple[Outcome, dict[str, int]]


@dataclass(frozen=True)
class Runner:
    load: Callable[[Worker, Assignment, Hooks], Outcome]
    fill: Callable[[Worker, Assignment, Sequence[Extent], Hooks], Filled]
    verify: Callable[[Worker, Assignment, Sequence[Extent], Hooks], Outcome] | None = None


@dataclass(frozen=True)
class Totals:
    """The I/Os of one direction since the job began."""

    # Completed. fio's own `total_ios` is `issued`, which includes those in flight.
    ios: int = 0
    issued: int = 0
    # I/Os that moved fewer bytes than were asked for.
    short: int = 0
    bytes: int = 0
    latency_sum_ns: int = 0
    # Total latency: a count for every bucket, or empty while `ios` is 0.
    histogram: Sequence[int] = ()


@dataclass(frozen=True)
class JobStats:
    """One job, or with `group_reporting` one group, since it began."""

    name: str
    description: str = ""
    # An errno, or 0. With `errors`, it may be that of the first of them.
    error: int = 0
    error_text: str = ""
    # Of a group's jobs, the longest runtime and the sum of all.
    runtime_ms: int = 0
    thread_ms: int = 0
    cpu_ms: int = 0
    read: Totals = Totals()
    write: Totals = Totals()
    # I/Os that failed, in a job that goes on after them. They are in neither direction.
    errors: int = 0
    trim: Totals = Totals()
    # Calls of fsync or fdatasync that were timed. They are not among the I/Os.
    flush: Totals = Totals()

    @property
    def directions(self) -> tuple[Totals, ...]:
        return self.read, self.write, self.trim

    @property
    def ios(self) -> int:
        return sum(each.ios for each in self.directions)


@dataclass(frozen=True)
class Snapshot:
    jobs: Sequence[JobStats]


@dataclass(frozen=True)
class Text:
    """Something that fio printed. It need not be a whole line."""

    text: str


@dataclass(frozen=True)
class Exit:
    """fio has ended, and so has its I/O."""

    status: int
    signal: int = 0


Event = Union[Snapshot, Text, Exit]


@dataclass(frozen=True)
class Launch:
    job_file: str
    read_only: bool
    # A snapshot every second, and not only at the end.
    live: bool = True
    # fio may abort instead of giving its last report. See `jobfile.aborts_at_its_end`.
    may_abort: bool = False
    # What its ioengine needs besides the agent's own. It doesn't reach a server.
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def arguments(self) -> list[str]:
        wanted = {"--readonly": self.read_only, "--status-interval=1": self.live}
        return ["--output-format=json+", *(name for name, on in wanted.items() if on)]


class Session(Protocol):
    """One run of fio. `start` and `read` raise DriverError; the others never raise."""

    # The subject of messages, such as "fio at 192.0.2.11:8765".
    name: str

    def start(self, launch: Launch, wanted: Callable[[], bool]) -> bool:
        """Hand the job over, unless `wanted` turns false first. If this raises, no I/O began."""

    def read(self, timeout_s: float) -> list[Event]:
        """What has arrived, waiting up to `timeout_s` for anything at all."""

    def interrupt(self) -> None:
        """Ask fio to end its I/O and report."""

    def took_interrupt(self) -> bool:
        """Whether fio was alive to be asked. If it is silent even so, it waits for its storage."""

    def close(self) -> bool:
        """Let go, ending the I/O if that is possible. Returns whether it is known to be over."""
