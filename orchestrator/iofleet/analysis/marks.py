"""The marks on a curve, and each point's share of linear scaling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    x: int
    iops: float
    mean_us: float


@dataclass(frozen=True)
class Marks:
    # The most IOPS.
    peak: int | None = None
    # The most IOPS for each unit of mean latency.
    knee: int | None = None
    # The first point past the peak with less than half of its IOPS.
    collapse: int | None = None


def marks_of(readings: Sequence[Reading]) -> Marks:
    """`readings` are in rising order of x. One point alone has no marks."""
    if len(readings) < 2:
        return Marks()
    peak = max(readings, key=lambda each: each.iops)
    knee = max(readings, key=lambda each: each.iops / each.mean_us)
    fallen = (each.x for each in readings if each.x > peak.x and each.iops < peak.iops / 2)
    return Marks(peak.x, knee.x, next(fallen, None))


def linear_pct(reading: Reading, first: Reading) -> float:
    """IOPS(n) / (n × IOPS(1)). A curve that starts above 1 is scaled from its first point."""
    return 100 * (reading.iops / first.iops) / (reading.x / first.x)
