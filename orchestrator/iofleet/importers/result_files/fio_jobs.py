"""What all of fio's output formats say of a job, and how a later report replaces an earlier."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from iofleet.importers.result_files.model import IoFigures

ALL_CLIENTS = "All clients"
SNAPSHOTS_NOTE = "The file holds cumulative status reports; only each job's last one counts."
# Jobs that stop together differ by less; status reports are further apart.
_GROWTH_S = 0.3


@dataclass(frozen=True)
class ReportedJob:
    """One entry of a report: a job, or under `group_reporting` a whole group."""

    name: str
    group: int
    errno: int
    # By "read", "write", "trim" or "mixed"; only directions that did I/O.
    flows: Mapping[str, IoFigures]
    runtime_s: float
    host: str | None = None
    # Under fio's main option names. Empty where the format shows none.
    options: Mapping[str, str] = field(default_factory=dict)
    # How many jobs the entry sums.
    count: int | None = None
    # fio's own record of the depth, and whether it ever had two I/Os in flight.
    depth: int | None = None
    never_queued: bool = False
    started_at: float | None = None
    pid: int | None = None
    has_syncs: bool = False

    @property
    def moved_bytes(self) -> float:
        return sum(flow.bytes_per_s or 0 for flow in self.flows.values()) * self.runtime_s

    @property
    def timed(self) -> bool:
        return any(flow.mean_us or flow.latencies for flow in self.flows.values())


@dataclass(frozen=True)
class FioReport:
    """The final report of one fio command."""

    jobs: Sequence[ReportedJob]
    # What fio printed around it.
    messages: str = ""
    # Why it is known to be less than whole, beyond what the messages say.
    missing: str | None = None
    unfinished: str | None = None


def advanced(earlier: ReportedJob, later: ReportedJob) -> bool:
    """Whether `later` looks like the same job further on. No latency is recorded in a ramp."""
    if later.timed and not earlier.timed:
        return True
    grew = later.moved_bytes > earlier.moved_bytes * 1.001
    return grew and later.runtime_s > earlier.runtime_s + _GROWTH_S


def continues(
    earlier: Sequence[ReportedJob], later: Sequence[ReportedJob], streaming: bool
) -> bool:
    """Whether two reports are of one run, for formats that don't say when it began."""
    if [(j.name, j.group) for j in earlier] != [(j.name, j.group) for j in later]:
        return False
    pairs = list(zip(earlier, later, strict=True))
    if not any(a.timed for a in earlier) and any(b.timed for b in later):
        return True
    if any(b.runtime_s < a.runtime_s or b.moved_bytes < a.moved_bytes * 0.99 for a, b in pairs):
        return False
    # The final report follows the last periodic one by less than an interval.
    return streaming or any(advanced(a, b) for a, b in pairs)


def printed_percentiles(pairs: Iterable[tuple[float, float]]) -> dict[str, float]:
    """fio pads its list with zeros, and prints zeros for what it didn't measure."""
    return {
        f"p{share:.10g}": round(value, 6) for share, value in pairs if 0 < share <= 100 and value
    }
