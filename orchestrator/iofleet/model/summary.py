"""What a step comes to: its figures, its checks, and who is missing from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from iofleet.model.figures import Measurement, Rate
from iofleet.model.values import Extensible

ROUNDS = 5


@dataclass(frozen=True)
class Steadiness:
    steady: bool
    # Of the rounds' mean: the highest less the lowest, and the fitted line's rise from the first
    # round to the last. Null if there were too few rounds, or no I/O.
    range_pct: float | None = None
    drift_pct: float | None = None


@dataclass(frozen=True)
class Period:
    """The load before a fault, until it had recovered, or after that."""

    # From the end of the warm-up.
    from_s: float
    to_s: float
    iops: float
    # As in a step's figures.
    latency_us: dict[str, float | None]
    due_latency_us: dict[str, float | None] | None = None


@dataclass(frozen=True)
class Impact:
    """Figures are null where the step had no whole second of full load before or after it."""

    text: str
    # From the end of the warm-up; negative within it.
    offset_s: float
    # The median of up to 30 s before it.
    baseline_iops: float | None = None
    lowest_iops: float | None = None
    dip_pct: float | None = None
    # Null too where none was seen.
    longest_pause_s: float | None = None
    # Until the IOPS are back at 90% of the baseline and stay there for 3 s: 0 if they never left,
    # and null if they had not returned when the next event came or the window ended.
    recovery_s: float | None = None
    # The rest is null for an event that was posted. For a fault, `text` is its action's name.
    host: str | None = None
    # These two are from its start too: when its undo began, and when the back end had its
    # redundancy again. That is null if no back end was asked, or it had not healed.
    undone_s: float | None = None
    healed_s: float | None = None
    errors: int | None = None
    # Those that went missing with a host that it failed.
    lost_workers: list[str] = field(default_factory=list)
    before: Period | None = None
    during: Period | None = None
    after: Period | None = None
    # From its start: each stretch in which the load was not as before. A fault's recovery is the
    # end of the last, so that a second dip at the undo counts.
    disturbed_s: list[tuple[float, float]] = field(default_factory=list)
    # Without `healed_s`: until when the back end was seen to lack its redundancy.
    unhealed_s: float | None = None

    @property
    def is_fault(self) -> bool:
        return self.host is not None


StepStatus = Literal["running", "completed", "incomplete", "failed", "cancelled"]
Verdict = Literal["valid", "suspect", "invalid"]
# From the best to the worst.
VERDICTS: tuple[Verdict, ...] = ("valid", "suspect", "invalid")
# What a step speaks for. drives: its I/O was seen on the physical drives. volume: only what the
# volume delivered is known.
Scope = Literal["drives", "volume"]


def worst_verdict(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    """None if no step has been judged."""
    return max(filter(None, verdicts), key=VERDICTS.index, default=None)


def narrowest_scope(scopes: Iterable[Scope | None]) -> Scope | None:
    """They speak for the drives only if every one of them does."""
    found = set(scopes)
    return "volume" if "volume" in found else "drives" if found == {"drives"} else None


# Each is a module of iofleet.checks, with a function `check`. Results list them in this order.
CHECK_NAMES = (
    "complete",
    "back_end",
    "rate",
    "reached_drives",
    "prefilled",
    "active_set",
    "durable_writes",
    "steady",
    "littles_law",
    "generator_cpu",
    "ceilings",
    "locality",
    "balance",
    "integrity",
)


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Extensible[Literal["pass", "warn", "fail", "skipped"]]
    # Its figures and, unless it passed, what to change or what evidence it needs.
    detail: str
    # The user's reason, if it is not to count towards the verdict.
    waived: str | None = None
    # The numbers in `detail`, with their units in their names.
    figures: dict[str, float] = field(default_factory=dict)
    # The workers, hosts, drives or targets that it singles out. `detail` may name only the worst.
    at_fault: list[str] = field(default_factory=list)

    @property
    def notable(self) -> bool:
        """Whether it keeps its step from being valid, unless waived."""
        if self.outcome != "skipped":
            return self.outcome != "pass"
        # `reached_drives` is skipped with a figure only for a load that bypasses the kernel, and
        # then it leaves no doubt. `integrity` is only while a read-back is owed.
        has_figure = bool(self.figures)
        return {"reached_drives": not has_figure, "integrity": has_figure}.get(self.name, False)


@dataclass(frozen=True)
class Derived:
    """Figures that follow from a step's results, the hosts' counters and the declarations."""

    # What the physical drives did.
    backend_iops: float | None = None
    backend_bytes_per_s: float | None = None
    # What the devices that were watched did, physical or not.
    drive_iops: float | None = None
    drive_bytes_per_s: float | None = None
    iops_per_worker: float | None = None
    # Back-end IOPS.
    iops_per_drive: float | None = None
    # For each CPU of the hosts, or for each pinned one in a sweep of cores.
    iops_per_core: float | None = None
    # Of everything on the hosts, and of fio's jobs alone.
    cpu_us_per_io: float | None = None
    fio_cpu_us_per_io: float | None = None
    # The storage software's share of the hosts' CPUs and memory.
    storage_cpu_pct: float | None = None
    storage_memory_pct: float | None = None
    price_per_iops: float | None = None
    # The bytes that the drives wrote for each byte that the load did, copies included.
    write_amplification: float | None = None


@dataclass(frozen=True)
class Attendance:
    expected: int
    reported: int
    missing: list[str]

    @classmethod
    def of(cls, results: Sequence[WorkerResult]) -> Attendance:
        missing = [result.worker for result in results if result.error]
        return cls(len(results), len(results) - len(missing), missing)


@dataclass(frozen=True, kw_only=True)
class Phase(Measurement):
    # The groups that were running.
    running: list[str]
    # From the end of the warm-up.
    from_s: float
    to_s: float


@dataclass(frozen=True, kw_only=True)
class GroupResult(Measurement):
    workers: list[str]
    start_s: float
    longest_pause_s: float | None = None
    phases: list[Phase] = field(default_factory=list)
    histograms: dict[str, str] = field(default_factory=dict)
    due_histograms: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Settling(Steadiness):
    """How an automatic warm-up went. If it is not steady, it ended at its bound."""

    round_s: float
    rounds_iops: list[float]


@dataclass(frozen=True)
class Summary:
    workers: Attendance
    measurement: Measurement = field(default_factory=Measurement)
    window_s: float | None = None
    longest_pause_s: float | None = None
    # The window's merged histograms by direction, packed, in base64.
    histograms: dict[str, str] = field(default_factory=dict)
    groups: dict[str, GroupResult] | None = None
    settling: Settling | None = None
    events: list[Impact] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    verdict: Verdict | None = None
    derived: Derived | None = None
    # One sentence: what most likely limited it, and the evidence; or that this is unknown.
    limit: str | None = None
    # With a self-timed driver: from the first process's window opening to the last one's.
    start_skew_s: float | None = None
    rate: Rate | None = None
    # Like `histograms`, from when each I/O was due. Empty without a rate limit.
    due_histograms: dict[str, str] = field(default_factory=dict)
    # A shorter pause may have gone unseen.
    visible_pause_s: float | None = None
    # The workers whose storage had not answered again when the step ended.
    stalled: list[str] = field(default_factory=list)
    # None if it was not judged from the hosts' evidence, as for an import.
    scope: Scope | None = None
    # I/Os of the window that ended in an error. None where the first would have failed the step.
    errors: int | None = None

    @property
    def faults(self) -> list[Impact]:
        return [each for each in self.events if each.is_fault]


@dataclass(frozen=True, kw_only=True)
class HostResult(Measurement):
    host: str


@dataclass(frozen=True, kw_only=True)
class WorkerResult(Measurement):
    worker: str
    host: str
    fio_version: str | None
    # Why it is missing from the step's figures or, if it is `lost`, from their last part.
    error: str | None
    counted_s: float | None = None
    longest_pause_s: float | None = None
    errors: int | None = None
    # It went missing with a host that a fault failed. Its rates are over the whole window.
    lost: bool = False

    @property
    def counts(self) -> bool:
        """Whether what it did is in the step's figures."""
        return self.lost or not self.error


@dataclass(frozen=True)
class Breakdown:
    hosts: list[HostResult]
    workers: list[WorkerResult]


@dataclass(frozen=True)
class Conclusion:
    status: StepStatus
    error: str | None
    summary: Summary
    breakdown: Breakdown
