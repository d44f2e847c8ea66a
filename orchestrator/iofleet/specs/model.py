"""A spec once it is read: plain bytes, seconds and counts. Campaigns store it in this form."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from iofleet_agent.contract.options import Value

Direction = Literal["total", "read", "write"]
Comparison = Literal[">=", "<=", ">", "<"]


@dataclass(frozen=True)
class Bound:
    """A limit on one figure of a step."""

    # As the user wrote it.
    text: str
    direction: Direction
    # iops, bytes_per_s, or a latency in µs: mean, max, or a percentile such as p99.9.
    metric: str
    comparison: Comparison
    limit: float


@dataclass(frozen=True)
class Test:
    name: str
    options: dict[str, Value]
    # The options that were given as lists, in the order in which they were written.
    sweeps: dict[str, list[Value]]
    warmup_s: float
    duration_s: float
    repeats: int = 1
    expect: list[Bound] = field(default_factory=list)
    # Without consent to write, it is left out rather than refused.
    optional: bool = False

    def values(self, option: str) -> list[Value]:
        """Every value that the option takes in this test."""
        if option in self.sweeps:
            return self.sweeps[option]
        return [self.options[option]] if option in self.options else []


@dataclass(frozen=True)
class Spec:
    name: str
    tests: list[Test]
    # A worker is selected if, for each label, it has one of the values.
    workers: dict[str, list[str]] = field(default_factory=dict)
    # Patterns that select among the targets that the workers offer; none means all.
    targets: list[str] = field(default_factory=list)
    allow_writes: bool = False
