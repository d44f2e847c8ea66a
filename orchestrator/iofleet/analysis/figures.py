"""IOPS, bandwidth and latency: tallies that merge, and the figures derived from them last."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from iofleet.analysis import histograms
from iofleet.analysis.table import FLOW_COLUMNS, Intervals, Latencies, Numbers
from iofleet.model.figures import PERCENTILES, Figures, Measurement
from iofleet_agent.contract.messages import ProcessTotals
from iofleet_agent.contract.options import READ_PATTERNS, WRITE_PATTERNS, Value

Number = TypeVar("Number", int, float)
_LATENCIES = ("mean", *(f"p{percent}" for percent in PERCENTILES), "max")
# Shared by the thousands of tallies that have no I/O.
_NO_COUNTS = histograms.empty()
_NO_COUNTS.flags.writeable = False


@dataclass(frozen=True, slots=True)
class Tally:
    ios: int = 0
    iops: float = 0.0
    bytes_per_s: float = 0.0
    latency_ns: float = 0.0
    counts: histograms.Counts = field(default_factory=lambda: _NO_COUNTS)
    # The latencies from when each I/O was due, with those that were still owed at the end.
    # Its rates are 0, and mean nothing.
    due: Tally | None = None

    def figures(self) -> Figures:
        due = self.due.latency_us() if self.due else None
        return Figures(self.ios, self.iops, self.bytes_per_s, self.latency_us(), due_latency_us=due)

    def latency_us(self) -> dict[str, float | None]:
        return latency_us(self.latency_ns / self.ios / 1000 if self.ios else None, self.counts)

    def as_due(self) -> Tally:
        """Without a rate limit, an I/O is due when it is issued."""
        return self.due or Tally(
            self.ios, 0, 0, self.latency_ns, histograms.lengthened(self.counts)
        )


_NO_IO = Tally()


def latency_us(mean_us: float | None, counts: histograms.Counts) -> dict[str, float | None]:
    values = histograms.percentiles_us(counts, [*PERCENTILES, 100])
    return dict(zip(_LATENCIES, [mean_us, *values], strict=True))


@dataclass(frozen=True)
class Tallies:
    read: Tally = _NO_IO
    write: Tally = _NO_IO
    # Reads and writes that the generator counted together.
    undirected: Tally = _NO_IO
    # These two are no part of the total.
    trim: Tally = _NO_IO
    flush: Tally = _NO_IO

    @property
    def total(self) -> Tally:
        return _merged([self.read, self.write, self.undirected])

    @property
    def main(self) -> Tally:
        """The total, unless the load only trims."""
        total = self.total
        return self.trim if self.trim.ios and not total.ios else total

    def without_counts(self) -> Tallies:
        each = vars(self).values()
        return Tallies(*(own if own is _NO_IO else replace(own, counts=_NO_COUNTS) for own in each))

    def thinned(self, share: float) -> Tallies:
        """The same I/Os, as the work of a longer time of which they took that share."""
        return Tallies(
            *(
                replace(each, iops=each.iops * share, bytes_per_s=each.bytes_per_s * share)
                for each in vars(self).values()
            )
        )

    def measurement(self) -> Measurement:
        return Measurement(
            self.total.figures(),
            self.read.figures() if self.read.ios or self.read.due else None,
            self.write.figures() if self.write.ios or self.write.due else None,
            flush=replace(self.flush.figures(), bytes_per_s=None) if self.flush.ios else None,
            trim=self.trim.figures() if self.trim.ios else None,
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


def of_worker(whole: Intervals, seconds: float | None = None) -> Tallies:
    """Stalled time stays in the denominator. That is their length, unless it is given."""
    sums, seconds = whole.table.sum(axis=0), whole.whole_s if seconds is None else seconds
    read, write, trim, flush = (
        _tally(sums[flow], latencies, seconds)
        for flow, latencies in zip(FLOW_COLUMNS, whole.latencies, strict=True)
    )
    return Tallies(read, write, trim=trim, flush=flush)


def of_processes(totals: Iterable[ProcessTotals], pattern: Value) -> Tallies:
    """Those of a self-timed driver. It doesn't tell reads from writes, but the load's `rw` may."""
    tally = _merged([_of_process(each) for each in totals])
    if pattern in READ_PATTERNS:
        return Tallies(read=tally)
    return Tallies(write=tally) if pattern in WRITE_PATTERNS else Tallies(undirected=tally)


def _of_process(totals: ProcessTotals) -> Tally:
    flow, seconds = totals.flow, totals.seconds
    counts = histograms.from_text(flow.histogram)
    return Tally(flow.ios, flow.ios / seconds, flow.bytes / seconds, flow.latency_sum_ns, counts)


def merge(workers: Iterable[Tallies]) -> Tallies:
    """Rates add up, and so do histograms; no percentile is ever averaged."""
    each = zip(*(vars(own).values() for own in workers), strict=True)
    return Tallies(*map(_merged, each))


def _tally(sums: Numbers, latencies: Latencies, seconds: float) -> Tally:
    ios, moved, latency_ns = sums.tolist()
    if not ios or seconds <= 0:
        return Tally(int(ios)) if ios else _NO_IO
    counts = histograms.merged(latencies.packed)
    return Tally(int(ios), ios / seconds, moved / seconds, latency_ns, counts)


def _merged(tallies: Sequence[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    if not any(tally.ios or tally.due for tally in tallies):
        return _NO_IO
    filled = [tally.counts for tally in tallies if tally.counts is not _NO_COUNTS] or [_NO_COUNTS]
    any_due = any(tally.due for tally in tallies)
    return Tally(
        sum(tally.ios for tally in tallies),
        sum(tally.iops for tally in tallies),
        sum(tally.bytes_per_s for tally in tallies),
        sum(tally.latency_ns for tally in tallies),
        sum(filled[1:], filled[0]),
        _merged([t.as_due() for t in tallies if t.ios or t.due]) if any_due else None,
    )
