"""A step as it is stored, and the part of its time that counts."""

from __future__ import annotations

from dataclasses import dataclass, field

from iofleet.model.plan import Shape, StepPlan
from iofleet.model.summary import Breakdown, StepStatus, Summary


@dataclass(frozen=True)
class Window:
    start_at: float
    end_at: float

    @property
    def length_s(self) -> float:
        return round(self.end_at - self.start_at, 3)


@dataclass(frozen=True)
class Step:
    id: str
    number: int
    attempt: int
    plan: StepPlan
    status: StepStatus
    error: str | None
    started_at: float
    shape: Shape
    # When the last of its leading workers came under load, and when their warm-up ended.
    loaded_at: float | None = None
    rounds: list[float] = field(default_factory=list)
    warmed_at: float | None = None
    window_start_at: float | None = None
    stopped_at: float | None = None
    finished_at: float | None = None
    summary: Summary | None = None
    breakdown: Breakdown | None = None

    @property
    def window(self) -> Window | None:
        if self.window_start_at is None:
            return None
        return Window(self.window_start_at, self.window_start_at + self.plan.window_s)
