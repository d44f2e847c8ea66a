"""The longest time for which one of a worker's jobs completed nothing."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from iofleet.analysis.intervals import LATE_S, longest_idle_s, pauses_apart, touching
from iofleet.analysis.stalls import SHORTEST_PAUSE_S, Stalls
from iofleet.analysis.table import Intervals
from iofleet.model.step import Window


def longest_pause_s(intervals: Intervals, stalls: Stalls | None, span: Window) -> float | None:
    """Of those that reach into the span. None if none was seen, as a short one can't be."""
    own = touching(intervals, span)
    idle_s = longest_idle_s(touching(pauses_apart(own, intervals), span))
    if stalls is not None and len(own):
        # At a low rate, a job sleeps through its snapshots.
        idle_s *= idle_s > stalls.demand.longest_gap_s
        rows = stalls.rows(own.span)
        # A long stall ends with its sample, so it may have begun after the span.
        end_at = np.append(stalls.start_at[1:], intervals.end_at[-1])[rows]
        stall_s = stalls.stall_s[rows]
        idle_s = stall_s[end_at - stall_s < span.end_at].max(initial=idle_s)
    return float(idle_s) if idle_s >= SHORTEST_PAUSE_S else None


def longest_of(pauses_s: Iterable[float | None]) -> float | None:
    return max(filter(None, pauses_s), default=None)


def visible_s(stalls: Iterable[Stalls | None]) -> float:
    """The shortest pause that can't have gone unseen on any of the workers."""
    return max(each.visible_s if each else LATE_S for each in stalls)
