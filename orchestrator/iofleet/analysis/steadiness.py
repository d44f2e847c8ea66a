"""SNIA's rule for a steady state, over the last five rounds."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from iofleet.model.summary import ROUNDS, Steadiness

RANGE_PCT = 20
DRIFT_PCT = 10


def judge(rounds: Sequence[float]) -> Steadiness:
    last = rounds[-ROUNDS:]
    if len(last) < ROUNDS or not any(last):
        return Steadiness(False)
    mean = statistics.fmean(last)
    range_pct = 100 * (max(last) - min(last)) / mean
    drift_pct = 100 * statistics.linear_regression(range(ROUNDS), last).slope * (ROUNDS - 1) / mean
    return Steadiness(range_pct <= RANGE_PCT and abs(drift_pct) <= DRIFT_PCT, range_pct, drift_pct)
