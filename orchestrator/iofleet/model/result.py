"""The result document: the public form of a campaign."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

from pydantic import BaseModel, Field

from iofleet.model.actions import Role
from iofleet.model.campaign import CampaignStatus, Imported
from iofleet.model.comparison import Comparison, Outcome
from iofleet.model.figures import Figures, LatencyKind, Rate, main_of
from iofleet.model.plan import Shape
from iofleet.model.spec import System
from iofleet.model.summary import (
    Attendance,
    Check,
    Derived,
    HostResult,
    Impact,
    Phase,
    Scope,
    Settling,
    StepStatus,
    Verdict,
    WorkerResult,
)
from iofleet.model.values import Extensible, Time
from iofleet_agent.contract.hosts import HostFacts, Smart
from iofleet_agent.contract.messages import TargetFacts
from iofleet_agent.contract.options import Value

_FLUSH = "Calls of fsync or fdatasync. They are no part of the total."
_TRIM = "They are no part of the total."


class PointFault(BaseModel):
    """One fault over a point's repeats. Each figure is their mean, and null if any lacks it."""

    text: str
    host: str | None
    dip_pct: float | None
    longest_pause_s: float | None = Field(description="A repeat in which none was seen counts 0.")
    recovery_s: float | None
    healed_s: float | None
    errors: float | None
    lost_workers: int = Field(default=0, description="The most that a repeat lost.")
    ci95: dict[str, tuple[float, float] | None] = Field(description="For each of those figures.")


class Point(BaseModel):
    x: Value
    iops: float = Field(
        description="The mean of the repeats. Of trims, if the load has only those."
    )
    bytes_per_s: float | None
    latency_us: dict[str, float | None] = Field(description="Over the I/Os of all repeats.")
    percentiles_of: Extensible[LatencyKind] = "total"
    due_latency_us: dict[str, float | None] | None = Field(
        default=None, description="The same from when each I/O was due; null without a rate limit."
    )
    read: Figures | None
    write: Figures | None
    flush: Figures | None = Field(default=None, description=_FLUSH)
    trim: Figures | None = Field(default=None, description=_TRIM)
    groups: dict[str, Figures | None] | None = Field(description="Of a mixed load.")
    linear_pct: float | None = None
    iops_per_target: float | None
    iops_per_core: float | None = Field(description="Where `cores` pins the jobs.")
    repeats: int
    ci95: dict[str, tuple[float, float] | None] | None = Field(
        description="From the spread of the repeats: iops, bytes_per_s, mean_us and p99_us."
    )
    faults: list[PointFault] = []
    total_iops: int | None = Field(description="The rate limit that a search set.")
    within_limit: bool | None = None
    verdict: Extensible[Verdict] | None = Field(description="The worst of its steps'.")
    scope: Extensible[Scope] | None = Field(default=None, description="The narrowest of theirs.")
    skipped_checks: int = Field(description="The most that any of its steps had.")
    step_ids: list[str]

    @property
    def total(self) -> Figures:
        return Figures(
            None,
            self.iops,
            self.bytes_per_s,
            self.latency_us,
            self.percentiles_of,
            self.due_latency_us,
        )

    @property
    def main(self) -> Figures:
        return self.total

    @property
    def iops_margin(self) -> float | None:
        """Half the width of the 95% interval."""
        interval = self.ci95["iops"] if self.ci95 else None
        return interval[1] - self.iops if interval else None


class Curve(BaseModel):
    test: str
    axis: str
    fixed: dict[str, Value] = Field(description="The values of the other sweeps.")
    points: list[Point]
    peak: Value | None = None
    knee: Value | None = None
    collapse: Value | None = None
    latency_limit: dict[str, float] | None = Field(default=None, description="In µs, by figure.")
    best: Point | None = Field(default=None, description="The point that answers latency_limit.")
    answer: str | None = Field(default=None, description="What a finished search found, in words.")


class Expectation(BaseModel):
    step_id: str
    test: str
    bound: str = Field(description="As it stands in the spec.")
    metric: str
    measured: float | None = Field(
        description="In IOPS, bytes per second or µs; a pause, a recovery or a healing in s, and a "
        "dip in percent."
    )
    at_least: float | None = Field(
        default=None, description="Of a recovery or a healing whose end was not seen."
    )
    lost_workers: int = Field(
        default=0, description="A recovery or a pause leaves out so many, and then can't pass."
    )
    from_due: bool = Field(default=False, description="It is of due_latency_us.")
    outcome: Extensible[Outcome]


class Gate(BaseModel):
    outcome: Extensible[Outcome]
    expectations: list[Expectation]
    baseline_id: str | None
    baseline: Comparison | None = Field(description="Once the campaign has completed.")


class GroupDocument(BaseModel):
    """Its figures are those of the window, in which all groups ran."""

    workers: list[str]
    start_s: float
    total: Figures | None
    read: Figures | None
    write: Figures | None
    flush: Figures | None = Field(default=None, description=_FLUSH)
    trim: Figures | None = Field(default=None, description=_TRIM)
    longest_pause_s: float | None
    phases: list[Phase] = Field(description="Its figures as one group after another joined.")

    @property
    def main(self) -> Figures | None:
        return main_of(self.total, self.trim)


class EventDocument(BaseModel):
    at: Time
    text: str


class CommandDocument(BaseModel):
    start_at: Time
    end_at: Time | None = Field(description="Null while it runs.")
    error: str | None
    output: str


class ActionDocument(BaseModel):
    name: str
    host: str
    role: Extensible[Role]
    refusal: str | None = Field(description="Why it never began.")
    do: CommandDocument | None
    undo: CommandDocument | None
    healed_at: Time | None = Field(description="When the back end had its redundancy again.")
    settled: bool = Field(description="Nothing is left to put back.")


class StepDocument(BaseModel):
    id: str
    number: int
    kind: Extensible[Literal["measure", "probe", "prepare"]]
    test: str
    repeat: int
    attempt: int
    params: dict[str, Value]
    swept: list[str] = Field(description="The params that vary within its test.")
    status: Extensible[StepStatus]
    error: str | None
    started_at: Time | None
    window_start_at: Time | None
    finished_at: Time | None
    warmup_s: float | None = Field(description="Once it is over, how long it really was.")
    window_s: float | None
    longest_pause_s: float | None = Field(description="Null if none was seen.")
    rate: Rate | None = Field(default=None, description="Null without a rate limit.")
    start_skew_s: float | None = Field(
        description="With a self-timed driver, how far apart its processes' windows opened."
    )
    workers: Attendance
    total: Figures | None = Field(description="Of the workers that reported; see `workers`.")
    read: Figures | None
    write: Figures | None
    flush: Figures | None = Field(default=None, description=_FLUSH)
    trim: Figures | None = Field(default=None, description=_TRIM)
    groups: dict[str, GroupDocument] | None = Field(description="A mixed load's results.")
    shape: Shape
    settling: Settling | None = Field(description="How an automatic warm-up went.")
    events: list[Impact]
    errors: int | None = Field(default=None, description="I/O errors, in a step with faults.")
    actions: list[ActionDocument] = Field(default=[], description="Its hooks and faults so far.")
    verdict: Extensible[Verdict] | None
    scope: Extensible[Scope] | None = Field(
        default=None,
        description="drives: its I/O was seen on the physical drives. volume: only what the volume "
        "delivered is known. Null if it was not judged, as for an import.",
    )
    checks: list[Check]
    limit: str | None = Field(description="What most likely limited it, with the evidence.")
    derived: Derived | None
    files: list[str] = Field(description="The result files of an imported step.")
    per_host: list[HostResult] | None
    per_worker: list[WorkerResult] | None

    @property
    def main(self) -> Figures | None:
        return main_of(self.total, self.trim)

    @property
    def faults(self) -> list[Impact]:
        return [each for each in self.events if each.is_fault]


class HostEnvironment(BaseModel):
    name: str
    facts: HostFacts | None = Field(description="At the start; null if its agent sent none.")
    smart_after: dict[str, Smart] = Field(description="At the end, by drive.")


class WorkerEnvironment(BaseModel):
    name: str
    host: str
    server: str | None
    labels: dict[str, str]
    fio_version: str | None
    cpus: int | None
    memory_bytes: int | None
    targets: list[TargetFacts]


# What a campaign ran on: the part of its result that lets someone else repeat it.
class Environment(BaseModel):
    iofleet_version: str
    hosts: list[HostEnvironment]
    workers: list[WorkerEnvironment]
    declared: System


class CampaignHeading(BaseModel):
    id: str
    name: str
    status: Extensible[CampaignStatus]
    error: str | None
    refused: bool = Field(description="It failed before any load, on a check of the fleet.")
    clusters: list[str]
    queued_at: Time
    created_at: Time
    started_at: Time | None
    finished_at: Time | None
    tags: dict[str, str]
    imported: Imported | None = Field(description="Null for a campaign that iofleet ran.")
    missed: bool = Field(
        default=False, description="A scheduled run that was never tried. It is `refused` too."
    )
    baselines: list[str] = Field(default=[], description="The names that it has as a baseline.")

    @property
    def state(self) -> str:
        """Its status, in the most telling word."""
        return "missed" if self.missed else "refused" if self.refused else self.status


class CampaignDocument(CampaignHeading):
    notes: list[str]
    steps: list[StepDocument]
    curves: list[Curve]
    events: list[EventDocument]
    gate: Gate | None
    exit_code: int | None = Field(
        description="That of `iofleet run`: 0 passed, 1 failed its gate, 2 refused, 3 no "
        "trustworthy answer. Null until it has ended."
    )
    environment: Environment | None

    @cached_property
    def by_id(self) -> dict[str, StepDocument]:
        return {step.id: step for step in self.steps}

    @property
    def loads(self) -> list[StepDocument]:
        return [step for step in self.steps if step.kind != "prepare"]

    @property
    def singles(self) -> list[StepDocument]:
        """The loads that are on no curve."""
        on_curves = {i for curve in self.curves for point in curve.points for i in point.step_ids}
        return [step for step in self.last_attempts if step.id not in on_curves]

    @property
    def replacements(self) -> dict[str, StepDocument]:
        """For the id of each step that was stopped and tried again, its next attempt."""
        found: dict[str, StepDocument] = {}
        later: dict[str, StepDocument] = {}
        for step in reversed(self.steps):
            key = repr((step.kind, step.test, step.repeat, step.params))
            if step.status != "completed" and key in later and later[key].attempt > step.attempt:
                found[step.id] = later[key]
            later[key] = step
        return found

    @property
    def last_attempts(self) -> list[StepDocument]:
        """The loads, without those that a later attempt stands in for."""
        replaced = self.replacements
        return [step for step in self.loads if step.id not in replaced]

    def runs(self, point: Point) -> list[StepDocument]:
        """The steps that a point's figures are of: a confirmation outranks the probe before it."""
        tried = [self.by_id[step_id] for step_id in point.step_ids]
        return [step for step in tried if step.kind == "measure"] or tried
