"""Which of a worker's intervals a window counts, and where it stalled."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from iofleet.analysis import histograms
from iofleet.analysis.table import (
    END_AT,
    ERRORS,
    OWN_S,
    START_AT,
    Intervals,
    Latencies,
    Rows,
)
from iofleet.model.step import Window

# Snapshots come each second. An interval longer than this holds a stall.
LATE_S = 1.5
# A snapshot that follows its predecessor this much sooner than fio took them was queued behind it.
BUNCHED_S = 0.3
# Fewer histograms than this are not worth merging.
_FEW = 8
# Counts differ by this many by chance.
FEW_IOS = 20


def regular(intervals: Intervals) -> NDArray[np.bool_]:
    """Those that are neither late nor of a bunch, and so can be read without their neighbours."""
    length_s = intervals.length_s
    early_s = intervals.table[:, OWN_S] - length_s
    return (length_s <= LATE_S) & (early_s <= BUNCHED_S) & (-early_s <= BUNCHED_S / 2)


def join_bunched(whole: Intervals) -> Intervals:
    """Joins snapshots that arrived in a bunch to the late one that held them up.

    Apart, the late one would show a dip and the others a burst, neither of which happened.
    """
    own_s, ios = whole.table[1:, OWN_S], whole.ios
    # A stall holds a snapshot up too. Then fio skips the next or catches up in it: the dip is real.
    stalled = (own_s > LATE_S) | (ios[1:] > 2 * ios[:-1] + FEW_IOS)
    early = np.flatnonzero((own_s - whole.length_s[1:] > BUNCHED_S) & ~stalled) + 1
    if not len(early):
        return whole
    table, stands = whole.table.copy(), np.ones(len(whole), np.bool_)
    head = 0
    for row in early.tolist():
        head = row - 1 if stands[row - 1] else head
        late = table[head]
        if late[END_AT] - late[START_AT] - late[OWN_S] > BUNCHED_S / 2:
            late[END_AT] = table[row, END_AT]
            late[OWN_S:] += table[row, OWN_S:]
            stands[row] = False
    return whole.rearranged(table[stands], stands.cumsum() - 1)


def touching(intervals: Intervals, span: Window) -> Intervals:
    return intervals.where((intervals.end_at > span.start_at) & (intervals.start_at < span.end_at))


def counted(intervals: Intervals, window: Window) -> Intervals:
    """The intervals that begin in the window, and a stall that reaches into it."""
    near = touching(intervals, window)
    chosen = (near.start_at >= window.start_at) | (near.length_s > LATE_S)
    return near.where(chosen) if chosen.any() else near


def condensed(intervals: Intervals, edges: Sequence[float]) -> Intervals:
    """With the histograms merged from one of the sorted `edges` to the next, to save memory.

    Latencies stay exact for any window that begins and ends at an edge, and for no other.
    """
    stretch = stretches(intervals, edges)
    return Intervals(intervals.table, *(_merged(each, stretch) for each in intervals.latencies))


def stretches(intervals: Intervals, edges: Sequence[float]) -> Rows:
    """A rising number for each interval, which only those between the same two edges share."""
    passed, sorted_at = np.zeros(len(intervals), np.intp), np.array(edges, np.float64)
    for times in (intervals.start_at, intervals.end_at):
        passed += sorted_at.searchsorted(times) + sorted_at.searchsorted(times, "right")
    return passed


def _merged(latencies: Latencies, stretch: Rows) -> Latencies:
    if len(latencies.packed) < _FEW:
        return latencies
    cuts = np.flatnonzero(np.diff(stretch[latencies.rows])) + 1
    packed: list[bytes] = []
    rows: list[int] = []
    for first, stop in pairwise([0, *cuts.tolist(), len(latencies.packed)]):
        own = latencies.packed[first:stop]
        if len(own) >= _FEW:
            own = [histograms.pack(histograms.merged(own))]
        packed += own
        rows += latencies.rows[first : first + len(own)].tolist()
    return Latencies(packed, np.array(rows, np.intp))


def pauses_apart(whole: Intervals, around: Intervals) -> Intervals:
    """Splits each late interval into the time that its I/Os take at the usual rate, and a pause.

    The I/Os come first: had the stall begun later than a second in, the snapshot was on time.
    """
    late = whole.length_s > LATE_S
    if not late.any():
        return whole
    usual = usual_iops(around)
    busy_s = whole.ios / usual if usual else np.ones(len(whole))
    split = late & (whole.ios > 0) & (whole.length_s - busy_s > LATE_S - 1)
    table = whole.table.repeat(1 + split, axis=0)
    places = np.arange(len(whole)) + split.cumsum() - split
    stalled_at, busy = (whole.start_at + busy_s)[split], places[split]
    table[busy, END_AT] = table[busy + 1, START_AT] = stalled_at
    table[busy + 1, OWN_S:ERRORS] = table[busy + 1, ERRORS + 1 :] = 0
    # What was stuck and then timed out failed in the pause.
    table[busy, ERRORS] = 0
    return whole.rearranged(table, places)


def usual_iops(intervals: Intervals) -> float | None:
    ios, length_s = intervals.ios, intervals.length_s
    usual = (ios > 0) & (intervals.errors == 0) & (length_s > 0.5) & (length_s <= LATE_S)
    return float(np.median(ios[usual] / length_s[usual])) if usual.any() else None
