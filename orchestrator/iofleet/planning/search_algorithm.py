"""The search for the most IOPS within a latency limit.

Every decision is a function of the trials so far, so an interrupted campaign can resume.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from iofleet.model.plan import Level

MAX_TRIALS = 60  # probes plus failed confirmations
_MAX_EXPLORING = 48  # the rest is kept for confirmations that fail

# Stopping short by _GAIN and then giving up _EQUAL for margin together cost less than 5%.
_GAIN = 1.025  # a smaller ratio of IOPS is not worth a probe
_EQUAL = 0.98  # this share of the most IOPS is practically the same
_NEAR_MISS = 1.15  # a strain up to this may be noise
_DRIFT = 0.04  # IOPS at full duration that differ by more replace the probe's
_COLLAPSE = 0.5  # of the peak
_LIGHT_LOADS = (0.5, 0.25, 0.05, 0.01)  # shares of the IOPS without a rate limit


@dataclass(frozen=True)
class Trial:
    level: Level
    full: bool  # ran at full duration, not as a short probe
    iops: float
    strain: float  # latency / limit, the worst of several limits; inf if nothing completed


@dataclass(frozen=True)
class Bounds:
    max_depth: int
    min_total_iops: int  # the lowest rate limit that can be set
    repeats: int  # full trials that confirm a level


@dataclass(frozen=True)
class _Point:
    """What all the trials at one level say together."""

    level: Level
    iops: float
    strain: float
    probes: int
    fulls: int

    @property
    def within(self) -> bool:
        return self.strain <= 1


def next_trial(trials: Sequence[Trial], bounds: Bounds) -> tuple[Level, bool] | None:
    """The level to run next and whether at full duration, or None when the search is over."""
    points = _points(trials)
    failed = sum(p.fulls > 0 and not p.within for p in points)
    # A level that was only ever run at full duration counts as one probe.
    spent = failed + sum(p.probes or p.within for p in points)
    if spent >= MAX_TRIALS:
        return None
    best = _best(points)
    # Short probes can flatter a device (a cache, burst credit). Refining with them would then
    # creep down one failed confirmation at a time, so full trials take over.
    wary = failed >= 2
    if wary and best and not best.fulls:
        return best.level, True
    if spent < _MAX_EXPLORING and (level := _explore(points, bounds)):
        return level, wary
    return (best.level, True) if best and best.fulls < bounds.repeats else None


def answer(trials: Sequence[Trial], bounds: Bounds) -> Level | None:
    """The best level whose `repeats` full trials were all within the limit, if there is one."""
    points = _points(trials)
    best = _best(points)
    if best and best.fulls < bounds.repeats:
        best = _best([p for p in points if p.fulls >= bounds.repeats])
    return best.level if best else None


def trials_left(trials: Sequence[Trial], bounds: Bounds) -> tuple[int, int]:
    """A guess at the probes and full trials to come; (0, 0) exactly when the search is over."""
    if (upcoming := next_trial(trials, bounds)) is None:
        return 0, 0
    level, full = upcoming
    if full:
        return 0, max(1, bounds.repeats - sum(t.full and t.level == level for t in trials))
    points = _points(trials)
    curve = _curve(points)
    if _double(curve, bounds):
        # The limit is as likely to be met early as late; refining takes about four probes.
        return 5 + int(math.log2(bounds.max_depth / level.depth) / 2), bounds.repeats
    refined = len(points) - curve[-1].level.depth.bit_length()
    return max(1, 4 - refined), bounds.repeats


def _points(trials: Sequence[Trial]) -> list[_Point]:
    points = []
    for level in dict.fromkeys(t.level for t in trials):
        probes = [t for t in trials if t.level == level and not t.full]
        fulls = [t for t in trials if t.level == level and t.full]
        # A confirmation that agrees leaves the figures alone, or noise would keep changing
        # which of several equal levels is being confirmed.
        first = probes or fulls[:1]
        iops, strain = fmean(t.iops for t in first), fmean(t.strain for t in first)
        if fulls:
            sustained = fmean(t.iops for t in fulls)
            if abs(sustained - iops) > _DRIFT * iops:
                iops = sustained
            if missed := [t.strain for t in fulls if not t.strain <= 1]:
                strain = max(missed)
            elif not strain <= 1:
                strain = max(t.strain for t in fulls)
        points.append(_Point(level, iops, strain, len(probes), len(fulls)))
    return points


def _curve(points: Sequence[_Point]) -> list[_Point]:
    """The points without a rate limit, by depth."""
    return sorted((p for p in points if p.level.total_iops is None), key=lambda p: p.level.depth)


def _most_iops(points: Sequence[_Point]) -> float:
    return max((p.iops for p in points if p.within), default=0.0)


def _best(points: Sequence[_Point]) -> _Point | None:
    enough = _most_iops(points) * _EQUAL
    equals = [p for p in points if p.within and p.iops >= enough]
    return min(equals, key=lambda p: p.strain, default=None)


def _explore(points: Sequence[_Point], bounds: Bounds) -> Level | None:
    curve = _curve(points)
    return (
        _double(curve, bounds)
        or _retry_near_miss(points)
        or _split_depths(curve, _most_iops(points))
        or _split_rates(points, bounds)
    )


def _double(curve: Sequence[_Point], bounds: Bounds) -> Level | None:
    if not curve:
        return Level(1)
    last = curve[-1]
    collapsed = last.iops < _COLLAPSE * max(p.iops for p in curve)
    if last.strain <= _NEAR_MISS and not collapsed and last.level.depth < bounds.max_depth:
        return Level(min(2 * last.level.depth, bounds.max_depth))
    return None


def _retry_near_miss(points: Sequence[_Point]) -> Level | None:
    """A second probe where a single one, just over the limit, stands in the way of a gain."""
    worthwhile = _most_iops(points) * _GAIN
    for p in points:
        if p.probes == 1 and not p.fulls and 1 < p.strain <= _NEAR_MISS and p.iops > worthwhile:
            return p.level
    return None


def _split_depths(curve: Sequence[_Point], most_iops: float) -> Level | None:
    """The middle of the gap that could hold the most IOPS, if that would be a real gain."""
    gaps = [
        (_ceiling(curve, low, high), round(math.sqrt(low.level.depth * high.level.depth)))
        for low, high in pairwise(curve)
        if high.level.depth - low.level.depth > 1 and (low.within or high.within)
    ]
    ceiling, depth = max(gaps, default=(0.0, 0))
    return Level(depth) if ceiling > most_iops * _GAIN else None


def _ceiling(curve: Sequence[_Point], low: _Point, high: _Point) -> float:
    """The most IOPS between two depths, given that returns on depth only diminish."""
    width = high.level.depth / low.level.depth
    # Growth is taken over a span as wide as the gap, as a narrower one would magnify noise.
    before = [p for p in curve if low.level.depth / p.level.depth >= width]
    growth = 1.0
    if before and min(before[-1].iops, low.iops) > 0:
        span = low.level.depth / before[-1].level.depth
        growth = (math.log(low.iops) - math.log(before[-1].iops)) / math.log(span)
    reach = math.pow((high.level.depth - 1) / low.level.depth, min(max(growth, 0), 1))
    return max(low.iops * reach, high.iops)


def _split_rates(points: Sequence[_Point], bounds: Bounds) -> Level | None:
    """A rate limit at the first depth that misses, beyond the best depth that doesn't."""
    curve = _curve(points)
    peak = max((p for p in curve if p.within), key=lambda p: p.iops, default=None)
    beyond = [p for p in curve if not p.within and (not peak or p.level.depth > peak.level.depth)]
    if not beyond:
        return None
    depth, unlimited = beyond[0].level.depth, beyond[0].iops
    tried = {r: p.within for p in points if p.level.depth == depth and (r := p.level.total_iops)}
    low = max([_most_iops(curve), *(r for r, within in tried.items() if within)])
    high = min([unlimited, *(r for r in tried if r > low)])
    if not low:
        wanted = [round(unlimited * share) for share in _LIGHT_LOADS]
    elif high > low * _GAIN:
        wanted = [round(math.sqrt(low * high))]
    else:
        return None
    rates = (max(rate, bounds.min_total_iops, int(low) + 1) for rate in wanted)
    return next((Level(depth, rate) for rate in rates if rate < high), None)
