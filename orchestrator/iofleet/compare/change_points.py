"""Where a series of runs moved to another level and stayed there.

Tonight's noise resembles last night's, so a test that takes runs for independent finds steps in
every slow swell. The libraries for change points do that, or leave the threshold to their caller.
Here each way to cut the series is scored by its likelihood under noise that carries over from one
run to the next (AR(1)), and each cut has a price.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from iofleet.analysis.table import Numbers

# A level has at least this many runs.
SHORTEST_LEVEL = 3
SMALLEST_PCT = 5
_MOST_CUTS = 6
# In twice the log-likelihood. Set by simulation: see tests/compare/test_change_points.py.
_PRICE = 11.5
# How much of one run's noise may carry over into the next.
_CARRY_OVERS = np.linspace(0, 0.7, 8)
# Runs that agree more closely than this, as under a rate limit, only do so by rounding.
_LEAST_NOISE = 0.002
# In typical differences between neighbours.
_SPIKE = 5


@dataclass(frozen=True)
class Step:
    # Of the first run at the new level.
    index: int
    before: float
    after: float

    @property
    def change_pct(self) -> float:
        return 100 * (self.after / self.before - 1)


def steps_in(values: Sequence[float]) -> list[Step]:
    """`values` are positive, and the oldest comes first."""
    if len(values) < 2 * SHORTEST_LEVEL:
        return []
    logs = _without_spikes(np.log(values))
    edges = min(_cuts(logs), key=lambda edges: _misfit(logs, edges) + _PRICE * len(edges))
    levels = [math.exp(logs[first:stop].mean()) for first, stop in pairwise(edges)]
    steps = (Step(at, *pair) for at, pair in zip(edges[1:], pairwise(levels), strict=False))
    return [step for step in steps if abs(step.change_pct) >= SMALLEST_PCT]


def _without_spikes(logs: Numbers) -> Numbers:
    """One or two bad nights are no level, and would pass for noise that hides a real step."""
    usual = np.median(sliding_window_view(np.pad(logs, 2, "reflect"), 5), axis=1)
    typical = max(float(np.median(np.abs(np.diff(logs)))), _LEAST_NOISE)
    return np.where(np.abs(logs - usual) > _SPIKE * typical, usual, logs)


def _cuts(logs: Numbers) -> Iterator[list[int]]:
    """The edges of the levels that fit best, with no cut, one cut, and so on."""
    places, sums = np.arange(len(logs) + 1), np.append(0, (logs - logs.mean()).cumsum())
    lengths = places - places[:, None]
    # What a level from one place (row) to another (column) takes off the squared error.
    gain = (sums - sums[:, None]) ** 2 / np.maximum(lengths, 1)
    gain[lengths < SHORTEST_LEVEL] = -np.inf
    best, edges = gain[0], [[0, stop] for stop in range(len(places))]
    for _ in range(min(_MOST_CUTS + 1, len(logs) // SHORTEST_LEVEL)):
        yield edges[-1]
        totals = best[:, None] + gain
        best = totals.max(axis=0)
        edges = [[*edges[last], stop] for stop, last in enumerate(totals.argmax(axis=0))]


def _misfit(logs: Numbers, edges: Sequence[int]) -> float:
    """Minus twice the log-likelihood, at the carry-over that suits these levels best."""
    noise = np.concatenate([own - own.mean() for own in np.split(logs, edges[1:-1])])
    kept = 1 - _CARRY_OVERS**2
    fresh = noise[1:] - _CARRY_OVERS[:, None] * noise[:-1]
    # Each level uses up a run for its mean and one for its place.
    free = len(logs) - 2 * (len(edges) - 2) - 1
    variance = ((fresh**2).sum(axis=1) + kept * noise[0] ** 2) / free
    return float((len(logs) * np.log(variance + _LEAST_NOISE**2) - np.log(kept)).min())
