"""IOPS, bandwidth and latency, as a result gives them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from iofleet.model.values import Extensible

PERCENTILES = (50, 95, 99, 99.9, 99.99)
LatencyKind = Literal["total", "completion"]
# The two latencies of a load with a set rate are both shown if they differ by more than this.
DUE_RATIO = 1.1


@dataclass(frozen=True)
class Figures:
    # Completed in the counted intervals. Like the bandwidth, null if an imported file lacks it.
    ios: int | None
    # The sum over the workers of each one's I/Os over its own counted time.
    iops: float
    bytes_per_s: float | None
    # Total latency: mean (exact), p50 to p99.99 and max (bucket midpoints). Null without I/O.
    latency_us: dict[str, float | None]
    # An imported file's percentiles may be of completion latency, without the time to submit.
    percentiles_of: Extensible[LatencyKind] = "total"
    # The same from when each I/O was due, as a client would feel it. Null without a rate limit.
    due_latency_us: dict[str, float | None] | None = None

    def differing_due_us(self) -> dict[str, float]:
        """Those of `due_latency_us` that differ from fio's own."""
        due = (self.due_latency_us or {}).items()
        return {n: us for n, us in due if us and us > DUE_RATIO * (self.latency_us.get(n) or 0)}


def due_differs(figures: Figures | None, name: str | None = None) -> bool:
    """Whether this latency, or any, is another one from when each I/O was due than fio's own."""
    differing = figures.differing_due_us() if figures else {}
    return name in differing if name else bool(differing)


@dataclass(frozen=True)
class Measurement:
    total: Figures | None = None
    read: Figures | None = None
    write: Figures | None = None
    # These two are no part of `total`.
    flush: Figures | None = None
    trim: Figures | None = None

    @property
    def main(self) -> Figures | None:
        """What stands for the load in a table or on a curve: `total`, unless it only trims."""
        return main_of(self.total, self.trim)


def main_of(total: Figures | None, trim: Figures | None) -> Figures | None:
    return trim if trim and not (total and total.iops) else total


@dataclass(frozen=True)
class Rate:
    """Of the workers that have a rate limit."""

    asked_iops: float
    delivered_pct: float
    # The longest that any I/O waited between being due and being issued.
    max_lag_s: float
