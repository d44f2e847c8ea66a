"""The figures of a driver whose processes each time a window of their own."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from iofleet.analysis import figures, histograms
from iofleet.analysis.figures import Tallies, Tally
from iofleet.analysis.table import Intervals
from iofleet_agent.contract.messages import ProcessTotals
from iofleet_agent.contract.options import READ_PATTERNS, WRITE_PATTERNS, Value


def tallies_of(totals: Iterable[ProcessTotals], pattern: Value) -> Tallies:
    """`pattern` is the load's `rw`: perf itself doesn't tell reads from writes."""
    return figures.merge(_tallies(each, pattern) for each in totals)


def _tallies(totals: ProcessTotals, pattern: Value) -> Tallies:
    flow, seconds = totals.flow, totals.seconds
    counts = histograms.from_text(flow.histogram)
    tally = Tally(flow.ios, flow.ios / seconds, flow.bytes / seconds, flow.latency_sum_ns, counts)
    if pattern in READ_PATTERNS:
        return Tallies(tally, Tally())
    if pattern in WRITE_PATTERNS:
        return Tallies(Tally(), tally)
    return Tallies(Tally(), Tally(), tally)


def measured(intervals: Intervals, warmup_s: float) -> Intervals:
    """A worker's progress through its own window, which has one interval for each second."""
    return intervals.where(np.arange(len(intervals)) >= round(warmup_s)) or intervals


def start_skew_s(totals: Iterable[ProcessTotals]) -> float:
    starts = [each.start_at for each in totals]
    return round(max(starts) - min(starts), 3)
