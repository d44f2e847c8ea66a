"""IOPS, bandwidth and latency: tallies that merge, and the figures derived from them last."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from iofleet.analysis import histograms
from iofleet.analysis.intervals import Interval, Traffic

PERCENTILES = (50, 95, 99, 99.9, 99.99)
LatencyKind = Literal["total", "completion"]
Number = TypeVar("Number", int, float)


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


@dataclass(frozen=True)
class Measurement:
    total: Figures | None = None
    read: Figures | None = None
    write: Figures | None = None


@dataclass
class Tally:
    ios: int = 0
    iops: float = 0.0
    bytes_per_s: float = 0.0
    latency_ns: float = 0.0
    counts: histograms.Counts = field(default_factory=histograms.empty)

    def figures(self) -> Figures:
        latency = {"mean": self.latency_ns / self.ios / 1000 if self.ios else None}
        latency |= {f"p{p}": histograms.percentile_us(self.counts, p) for p in PERCENTILES}
        latency["max"] = histograms.percentile_us(self.counts, 100)
        return Figures(self.ios, self.iops, self.bytes_per_s, latency)


@dataclass(frozen=True)
class Tallies:
    read: Tally
    write: Tally
    # Reads and writes that the generator counted together.
    undirected: Tally = field(default_factory=Tally)

    @property
    def total(self) -> Tally:
        return _merged([self.read, self.write, self.undirected])

    def measurement(self) -> Measurement:
        return Measurement(
            self.total.figures(),
            self.read.figures() if self.read.ios else None,
            self.write.figures() if self.write.ios else None,
        )


def known_sum(values: Iterable[Number | None]) -> Number | None:
    """A sum that lacks a term is unknown, not smaller."""
    terms = list(values)
    known = [term for term in terms if term is not None]
    return sum(known[1:], known[0]) if known and len(known) == len(terms) else None


def known_max(values: Iterable[float | None]) -> float | None:
    terms = list(values)
    return None if None in terms else max((t for t in terms if t is not None), default=None)


def weighted_mean(means: Sequence[float | None], weights: Sequence[float]) -> float | None:
    if len(means) == 1:
        return means[0]
    total = known_sum(m if m is None else m * w for m, w in zip(means, weights, strict=True))
    weight = sum(weights)
    return total / weight if total is not None and weight else None


def of_worker(intervals: Sequence[Interval]) -> Tallies:
    """Stalled time stays in the denominator."""
    seconds = sum(interval.length_s for interval in intervals)
    return Tallies(
        _tally([interval.read for interval in intervals], seconds),
        _tally([interval.write for interval in intervals], seconds),
    )


def merge(workers: Iterable[Tallies]) -> Tallies:
    """Rates add up, and so do histograms; no percentile is ever averaged."""
    workers = list(workers)
    return Tallies(
        _merged([w.read for w in workers]),
        _merged([w.write for w in workers]),
        _merged([w.undirected for w in workers]),
    )


def _tally(traffic: Sequence[Traffic], seconds: float) -> Tally:
    tally = Tally(sum(each.ios for each in traffic))
    if tally.ios and seconds > 0:
        tally.iops = tally.ios / seconds
        tally.bytes_per_s = sum(each.bytes for each in traffic) / seconds
        tally.latency_ns = sum(each.latency_ns for each in traffic)
        for each in traffic:
            for packed in each.histograms:
                histograms.add(tally.counts, packed)
    return tally


def _merged(tallies: Sequence[Tally]) -> Tally:
    return Tally(
        sum(tally.ios for tally in tallies),
        sum(tally.iops for tally in tallies),
        sum(tally.bytes_per_s for tally in tallies),
        sum(tally.latency_ns for tally in tallies),
        sum((tally.counts for tally in tallies), histograms.empty()),
    )
