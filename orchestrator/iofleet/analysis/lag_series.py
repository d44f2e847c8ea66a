"""How far a load with a set rate was behind that rate, second by second."""

from __future__ import annotations

import numpy as np

from iofleet.analysis.demand import SHORTEST_PAUSE_S
from iofleet.analysis.second_counts import pieces_of
from iofleet.analysis.stalls import Stalls, lag_before_s
from iofleet.analysis.table import Intervals, Numbers


def lag_by_second(samples: Intervals, stalls: Stalls, grid: range) -> Numbers:
    """The most in each second: 0 if that is no more than a slow I/O, and NaN without a sample.

    A stall that is made up for within its sample leaves no backlog, yet was one while it lasted.
    """
    rows, seconds, _ = pieces_of(samples.start_at, samples.end_at, grid)
    start_at, end_at = samples.start_at[rows], samples.end_at[rows]
    edges_at = np.clip(grid.start + seconds + np.array([[0], [1]]), start_at, end_at)
    passed = (edges_at - start_at) / np.maximum(end_at - start_at, 1e-9)
    before_s, after_s = lag_before_s(stalls.lag_s)[rows], stalls.lag_s[rows]
    backlog_s = (before_s + (after_s - before_s) * passed).max(axis=0)
    # A stall holds the snapshot up, so it ends with its sample.
    stalled_s = stalls.stall_s[rows] - (end_at - edges_at[1])
    most_s = np.maximum(backlog_s, stalled_s)
    lag_s = np.full(len(grid), np.nan)
    np.fmax.at(lag_s, seconds, np.where(most_s < SHORTEST_PAUSE_S, 0.0, most_s))
    return lag_s
