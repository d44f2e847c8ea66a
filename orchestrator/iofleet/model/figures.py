"""IOPS, bandwidth and latency, as a result gives them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

PERCENTILES = (50, 95, 99, 99.9, 99.99)
LatencyKind = Literal["total", "completion"]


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
    percentiles_of: LatencyKind = "total"
    # The same from when each I/O was due, as a client would feel it. Null without a rate limit.
    due_latency_us: dict[str, float | None] | None = None


@dataclass(frozen=True)
class Measurement:
    total: Figures | None = None
    read: Figures | None = None
    write: Figures | None = None


@dataclass(frozen=True)
class Rate:
    """Of the workers that have a rate limit."""

    asked_iops: float
    delivered_pct: float
    # The longest that any I/O waited between being due and being issued.
    max_lag_s: float
