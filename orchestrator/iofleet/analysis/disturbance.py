"""How deep a load dipped after a fault, and when it was not as it had been before.

Each is judged against the scatter of the seconds before the fault, so that noise is no finding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from iofleet.analysis.conclusion import WorkerRun
from iofleet.analysis.events import RECOVERED_FOR_S, RECOVERED_PCT
from iofleet.analysis.intervals import pauses_apart, touching
from iofleet.analysis.series import series_of
from iofleet.analysis.table import END_AT, START_AT, Intervals, Numbers
from iofleet.model.grouping import grouped
from iofleet.model.step import Window

# In seconds from the fault's start.
Stretch = tuple[float, float]

# A count may be off by this many seconds of its load, however long it is: a throttle hands out I/O
# in slices of 0.1 s, and a snapshot may fall on either side of one at each end.
_COUNT_ERROR_S = 0.25
_SIGMAS = 4
_LONGEST_DIP_S = 10
# The mean latency is raised if it is up by this share, and by this much.
_LATENCY_RISE, _LEAST_RISE_US = 0.5, 100
# One slow I/O lifts a sample's mean, and a sample spans two seconds. So a rise has to last for
# longer than that, or be this large.
_BRIEF_S, _BRIEF_RISE_US = 2, 5000
# Shorter pauses and backlogs come and go on a healthy system.
_HICCUP_S = 0.5


@dataclass(frozen=True)
class Usual:
    """A figure's level in the seconds before the fault, and one second's scatter around that."""

    level: float
    scatter: float
    seconds: int

    @classmethod
    def of(cls, values: Numbers) -> Usual:
        """A stall among them must not make the same after the fault look usual."""
        level = _middle(values)
        errors = np.sort(np.abs(values - level))[: len(values) - (len(values) + 5) // 10]
        return cls(level, math.sqrt((errors**2).sum() / max(len(errors) - 1, 1)), len(values))

    def chance(self, seconds: int) -> float:
        """How far the sum of that many seconds may stray from the level, which is unsure too."""
        return _SIGMAS * self.scatter * math.sqrt(seconds + seconds**2 / self.seconds)


def _middle(values: Numbers) -> float:
    """Their mean, without the highest and the lowest quarter."""
    trim = (len(values) + 1) // 4
    return float(np.sort(values)[trim : len(values) - trim].mean())


@dataclass(frozen=True)
class Dip:
    baseline_iops: float
    lowest_iops: float


def dip_of(runs: Sequence[WorkerRun], calm: Window, span: Window) -> Dip:
    """The level of the stretch of up to 10 s that is most surely low.

    The lowest of many seconds is low by chance, and a fault's first and last are partly normal.
    """
    usual, iops = _usual_iops(runs, calm), _iops(runs, span)
    if not (usual.level and iops.all()):
        return Dip(usual.level, 0.0)
    lengths = range(1, min(len(iops), _LONGEST_DIP_S) + 1)
    stretches = (sliding_window_view(iops, seconds) for seconds in lengths)
    lowest = [each[each.sum(axis=1).argmin()] for each in stretches]

    def at_most(stretch: Numbers) -> float:
        """A slower load scatters less."""
        slower = replace(usual, scatter=usual.scatter * min(stretch.mean() / usual.level, 1))
        return float(stretch.sum() + _doubt(slower, len(stretch))) / len(stretch)

    surest = min(lowest, key=at_most)
    if (usual.level - surest).sum() <= _doubt(usual, len(surest)):
        return Dip(usual.level, float(iops.mean()))
    inner = surest[1:-1] if len(surest) > 2 else surest
    return Dip(usual.level, min(_middle(inner), _middle(surest)))


def disturbances(runs: Sequence[WorkerRun], calm: Window, span: Window) -> list[Stretch]:
    """`span` begins with the fault. Each group of a mixed load is held to its own past."""
    found: list[Stretch] = []
    for own in grouped(runs, lambda run: run.group).values():
        found += [*_low_iops(own, calm, span), *_high_latency(own, calm, span)]
    for run in runs:
        erring = run.intervals.where(run.intervals.errors > 0)
        for at, until in (*_times(erring), *_pauses(run, calm), *_backlogs(run, calm)):
            found.append((at - span.start_at, until - span.start_at))
    return _joined(found, span.length_s)


def _joined(stretches: Iterable[Stretch], length_s: float) -> list[Stretch]:
    """A load is back only if it stays so for a while."""
    joined: list[Stretch] = []
    for from_s, to_s in sorted(each for each in stretches if each[1] > 0 and each[0] < length_s):
        if joined and from_s - joined[-1][1] < RECOVERED_FOR_S:
            from_s, to_s = joined[-1][0], max(joined.pop()[1], to_s)
        joined.append((round(max(from_s, 0.0), 1), round(min(to_s, length_s), 1)))
    return joined


def _from(intervals: Intervals, at: float) -> Intervals:
    """Timed from then on, so that the series' seconds are counted from there."""
    table = intervals.table.copy()
    table[:, [START_AT, END_AT]] -= at
    return Intervals(table)


def _seconds(span: Window) -> range:
    return range(math.floor(span.length_s))


def _iops(runs: Sequence[WorkerRun], span: Window) -> Numbers:
    """A worker that is gone does none."""
    own = [_from(run.intervals, span.start_at) for run in runs]
    series = series_of(own, _seconds(span))
    return np.array([iops or 0.0 for iops in series.iops])


def _usual_iops(runs: Sequence[WorkerRun], calm: Window) -> Usual:
    """A load that was repaying a debt from its warm-up ran faster than it ever has to again."""
    usual = Usual.of(_iops(runs, calm))
    asked = sum((run.stalls and run.stalls.demand.iops) or math.inf for run in runs)
    return replace(usual, level=min(usual.level, asked))


def _doubt(usual: Usual, seconds: int) -> float:
    """How many I/Os a count over that time may be short by chance."""
    return _COUNT_ERROR_S * usual.level + usual.chance(seconds)


def _low_iops(runs: Sequence[WorkerRun], calm: Window, span: Window) -> Iterator[Stretch]:
    usual = _usual_iops(runs, calm)
    return _episodes(
        usual.level - _iops(runs, span),
        max(usual.level * (1 - RECOVERED_PCT / 100), usual.scatter),
        lambda short: short.sum() > min(_doubt(usual, len(short)), 0.99 * usual.level * len(short)),
    )


def _high_latency(runs: Sequence[WorkerRun], calm: Window, span: Window) -> Iterator[Stretch]:
    flowing = [run.intervals.where(~_after_pause(run, calm)) for run in runs]

    def means_us(within: Window) -> Numbers:
        own = [_from(each, within.start_at) for each in flowing]
        return np.array(series_of(own, _seconds(within)).mean_us, float)

    before_us = means_us(calm)
    if np.isnan(before_us).all():
        return iter(())
    usual = Usual.of(before_us[~np.isnan(before_us)])

    def clear(rise_us: Numbers) -> bool:
        large = len(rise_us) > _BRIEF_S or rise_us.max() > max(_BRIEF_RISE_US, usual.level)
        return bool(large and rise_us.sum() > usual.chance(len(rise_us)))

    allowed_us = max(_LATENCY_RISE * usual.level, _LEAST_RISE_US, usual.scatter)
    return _episodes(np.nan_to_num(means_us(span) - usual.level), allowed_us, clear)


def _episodes(
    excess: Numbers, allowed: float, clear: Callable[[Numbers], bool]
) -> Iterator[Stretch]:
    """Runs of seconds beyond what is allowed: clear ones, and marked ones that follow soon."""
    last_s = -math.inf
    for first, stop in _runs_of(excess > allowed):
        own = excess[first:stop]
        if clear(own) or (first - last_s < RECOVERED_FOR_S and own.max() > 2 * allowed):
            last_s = stop
            yield float(first), float(stop)


def _runs_of(marked: NDArray[np.bool_]) -> list[list[int]]:
    """The first index of each, and the one after its last."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def _times(intervals: Intervals) -> Iterator[Stretch]:
    return zip(intervals.start_at.tolist(), intervals.end_at.tolist(), strict=True)


def _notable_pause_s(run: WorkerRun, calm: Window) -> float:
    """A pause that it had in most seconds before the fault is part of its load."""
    if run.stalls is None:
        return _HICCUP_S
    usual_s = run.stalls.stall_s[run.stalls.rows(calm)]
    gap_s = run.stalls.demand.longest_gap_s
    return max(_HICCUP_S, gap_s, 2 * float(np.median(usual_s)) if len(usual_s) else 0.0)


def _paused(run: WorkerRun, calm: Window) -> NDArray[np.bool_]:
    """The intervals in which a job was stuck."""
    paused = np.zeros(len(run.intervals), np.bool_)
    if run.stalls:
        stuck_at = run.stalls.start_at[run.stalls.stall_s > _notable_pause_s(run, calm)]
        paused[run.intervals.start_at.searchsorted(stuck_at, "right") - 1] = True
    return paused


def _after_pause(run: WorkerRun, calm: Window) -> NDArray[np.bool_]:
    """The I/Os that were stuck are in these. They tell of the pause, and not of what followed."""
    paused = _paused(run, calm)
    paused[1:] |= paused[:-1].copy()
    return paused


def _pauses(run: WorkerRun, calm: Window) -> Iterator[Stretch]:
    """One worker that stands still hardly shows in the sum of many."""
    yield from _times(run.intervals.where(_paused(run, calm)))
    parts = pauses_apart(run.intervals, run.intervals)
    if touching(parts, calm).ios.any():
        idle = (parts.ios == 0) & (parts.length_s > _notable_pause_s(run, calm))
        yield from _times(parts.where(idle))


def _backlogs(run: WorkerRun, calm: Window) -> Iterator[Stretch]:
    """Each lasts to the end of the sample in which the load had caught up with its rate."""
    stalls = run.stalls
    if stalls is None:
        return
    before_s = stalls.lag_s[stalls.rows(calm)]
    # A load that never kept up has nothing to get back to.
    if len(before_s) and before_s.min() > 0 and before_s[-1] >= before_s[0]:
        return
    end_at = np.append(stalls.start_at[1:], run.intervals.span.end_at)
    for first, stop in _runs_of(stalls.lag_s > 0):
        if stalls.lag_s[first:stop].max() > _HICCUP_S:
            yield float(stalls.start_at[first]), float(end_at[min(stop, len(end_at) - 1)])
