"""The longest time for which a worker completed nothing."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from iofleet.analysis.demand import SHORTEST_PAUSE_S
from iofleet.analysis.intervals import pauses_apart, touching, usual_iops
from iofleet.analysis.stalls import Stalls
from iofleet.analysis.table import Intervals, Numbers
from iofleet.model.step import Window


def longest_pause_s(intervals: Intervals, stalls: Stalls | None, span: Window) -> float | None:
    """The longest time, reaching into the span, for which one of the jobs completed nothing.

    None if no pause was seen, as a short one can't be.
    """
    own = touching(intervals, span)
    parts = touching(pauses_apart(own, intervals), span)
    busy = parts.ios > 0
    spells_s = np.bincount(busy.cumsum(), parts.length_s * ~busy).astype(np.float64)
    if parts.errors.any() and (usual := usual_iops(intervals)):
        spells_s += _failing_edges_s(parts, usual, len(spells_s))
    idle_s = spells_s.max(initial=0)
    if stalls is not None and len(own):
        # At a low rate, a job sleeps through its snapshots.
        idle_s *= idle_s > stalls.demand.longest_gap_s
        rows = stalls.rows(own.span)
        # A long stall ends with its sample, so it may have begun after the span.
        end_at = np.append(stalls.start_at[1:], intervals.end_at[-1])[rows]
        stall_s = stalls.stall_s[rows]
        idle_s = stall_s[end_at - stall_s < span.end_at].max(initial=idle_s)
    return float(idle_s) if idle_s >= SHORTEST_PAUSE_S else None


def _failing_edges_s(parts: Intervals, usual: float, spells: int) -> Numbers:
    """For each run of idle intervals, how far a spell of errors reached into the busy ones by it.

    That is the time which their I/Os would not have taken at the usual rate.
    """
    busy, added_s = parts.ios > 0, np.zeros(spells)
    failing = np.pad(~busy & (parts.errors > 0), 1)
    spell = busy.cumsum()
    spare_s = np.maximum(parts.length_s - parts.ios / usual, 0) * busy * (parts.errors > 0)
    ends, begins = failing[:-2], failing[2:]
    spare_s /= 1 + (ends & begins)
    np.add.at(added_s, spell[ends] - 1, spare_s[ends])
    np.add.at(added_s, spell[begins], spare_s[begins])
    return added_s


def longest_of(pauses_s: Iterable[float | None]) -> float | None:
    return max(filter(None, pauses_s), default=None)
