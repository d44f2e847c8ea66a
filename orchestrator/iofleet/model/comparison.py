"""The public form of a comparison."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

from iofleet.model import wording
from iofleet.model.summary import Scope, Verdict
from iofleet.model.values import Extensible
from iofleet_agent.contract.options import Value

Outcome = Literal["pass", "fail", "inconclusive"]
Source = Literal["repeats", "history"]
Obstacle = Literal["unmatched", "unlike", "invalid"]
Speed = Literal["faster", "slower", "mixed", "same", "unclear"]


class Seconds(BaseModel):
    """A time after a fault is judged by these. Its percentages are of the baseline's mean, or of
    the figure's resolution if that is more."""

    change: float
    interval: tuple[float, float] | None
    tolerance: float = Field(description="That share of the baseline, and the figure's resolution.")
    at_least: bool = Field(description="In a new run its end was not seen, so it may be longer.")


class Change(BaseModel):
    metric: str = Field(
        description="iops, bytes_per_s, or a latency in µs: mean, p99 and so on. Of a load with "
        "faults also longest_pause, recovery and healed, in seconds."
    )
    group: str | None = Field(description="Of a mixed load.")
    direction: str = Field(default="total", description="total, flush or trim.")
    from_due: bool = Field(default=False, description="The new figure is of due_latency_us.")
    base: float = Field(description="The geometric mean of the runs; with `seconds`, their mean.")
    new: float
    change_pct: float
    interval_pct: tuple[float, float] | None = Field(description="Null if the noise is unknown.")
    range_pct: tuple[float, float] | None = Field(
        default=None,
        description="Like the interval, but as wide at both ends: `speed` rests on it.",
    )
    noise_from: Extensible[Source] | None
    tolerance_pct: float
    decides: bool = Field(description="Whether its outcome counts towards the step's.")
    outcome: Extensible[Outcome]
    seconds: Seconds | None = None

    @property
    def change_text(self) -> str:
        if self.seconds is None:
            return f"{self.change_pct:+.1f}%"
        return f"{self.seconds.change:+z.1f} s{' or more' * self.seconds.at_least}"

    @property
    def tolerance_text(self) -> str:
        return f"{self.seconds.tolerance:.1f} s" if self.seconds else f"{self.tolerance_pct:g}%"

    @property
    def figure_name(self) -> str:
        name = wording.metric_name(self.metric, self.group, self.direction)
        return f"{name} {wording.DUE}" if self.from_due else name

    @property
    def interval_text(self) -> str:
        if self.seconds and self.seconds.interval and self.interval_pct:
            best, worst = (f"{end:+z.1f} s" for end in self.seconds.interval)
            return f"{best} or more" if self.seconds.at_least else f"{best} to {worst}"
        ends = (f"{end:+.1f}%" if end < 1000 else "far more" for end in self.interval_pct or ())
        return " to ".join(ends) or wording.NOTHING


class Runs(BaseModel):
    """One side's runs of a load."""

    verdict: Extensible[Verdict] | None = Field(description="The worst of them.")
    scope: Extensible[Scope] | None = Field(description="The narrowest of them.")


class StepComparison(BaseModel):
    test: str
    label: str = Field(description="The test and its load, in words.")
    params: dict[str, Value]
    base_step_ids: list[str]
    new_step_ids: list[str]
    outcome: Extensible[Outcome]
    obstacle: Extensible[Obstacle] | None = Field(
        description="Why no number of repeats would decide it."
    )
    detail: str = Field(description="The outcome's reason and, if inconclusive, what to add.")
    changes: list[Change]
    speed: Extensible[Speed] | None = Field(
        default=None, description="Of the new one, whatever the tolerance. Null with an obstacle."
    )
    speed_detail: str = Field(default="", description="By how much, or why that is not known.")
    base_runs: Runs | None = None
    new_runs: Runs | None = None


class Difference(BaseModel):
    what: str
    base: str | None
    new: str | None


class Side(BaseModel):
    id: str
    name: str
    status: str
    tags: dict[str, str]


class Comparison(BaseModel):
    outcome: Extensible[Outcome]
    detail: str
    base: Side
    new: Side
    steps: list[StepComparison]
    environment: list[Difference] = Field(description="What differs between the two.")

    @property
    def trustworthy(self) -> bool:
        """If not, even a step that failed gives no answer."""
        finished = self.base.status == self.new.status == "completed"
        return finished and bool(self.steps) and not any(step.obstacle for step in self.steps)
