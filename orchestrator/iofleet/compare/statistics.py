"""Whether a figure got worse by more than a tolerance, given how much runs differ among themselves.

All of it is done on logarithms, so that noise and change are both relative.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from iofleet.model.comparison import Outcome, Source

RISK = 0.05
# Earlier runs say something about the noise from this many on.
FEWEST_EARLIER = 3
# A search may stop this far short of the most IOPS. Repeats of its answer don't show that, least of
# all when a rate limit holds them.
SEARCH_SHORTFALL = 0.05
# A move from one run to the next is a change of the system if it exceeds the tolerance and is this
# many times the median move. A system that changes more often than this is a noisy one.
_SHIFT = 8
_MOST_SHIFTS = 3
# Runs that agree exactly were lucky. A percentile is rounded to a bucket 1.6% wide.
_LEAST_NOISE = 0.001
_BUCKET_NOISE = 0.016 / math.sqrt(12)


@dataclass(frozen=True)
class Noise:
    source: Source
    # The standard error of the difference between the two sides, and its degrees of freedom.
    error: float
    freedom: int


@dataclass(frozen=True)
class Judgement:
    change_pct: float
    interval_pct: tuple[float, float] | None
    outcome: Outcome


def noise_of(
    metric: str,
    base: Sequence[float],
    new: Sequence[float],
    earlier: Sequence[float],
    tolerance_pct: float,
) -> Noise | None:
    """Each value is one whole run. The seconds within a run would show far too little.

    `earlier` is in order of time.
    """
    least = (_BUCKET_NOISE if metric.startswith("p") else _LEAST_NOISE) ** 2
    weight = 1 / len(base) + 1 / len(new)
    freedom = len(base) + len(new) - 2
    if freedom < 2 and len(earlier) >= FEWEST_EARLIER:
        levels = _levels(earlier, tolerance_pct)
        error = math.sqrt(max(least, _pooled_variance(levels)) * weight)
        return Noise("history", error, len(earlier) - len(levels))
    if not freedom:
        return None
    pooled = _pooled_variance([base, new])
    # Pooling would hide a noisy side that has the fewer runs.
    apart = sum(_variance(side) / len(side) for side in (base, new))
    return Noise("repeats", math.sqrt(max(apart, max(least, pooled) * weight)), freedom)


def judge(
    metric: str,
    base: Sequence[float],
    new: Sequence[float],
    noise: Noise | None,
    tolerance_pct: float,
    comparisons: int,
    shortfall: float = 0.0,
) -> Judgement:
    """It passes if all of the interval is within the tolerance, and fails if all is beyond.

    One failure fails the gate, so the chances of a false one add up: the interval's better end is
    widened for the number of comparisons. A pass needs them all to pass, so its worse end is not.
    It is also widened by `shortfall`, the share by which the new figure may understate the system.
    """
    change = statistics.fmean(map(math.log, new)) - statistics.fmean(map(math.log, base))
    if noise is None:
        return Judgement(_pct(change), None, "inconclusive")
    gain = 1 if metric in ("iops", "bytes_per_s") else -1
    worst, best = (
        _pct(change + side * (margin_of(noise, risk) + slack))
        for side, risk, slack in (
            (-gain, RISK, 0.0),
            (gain, RISK / comparisons, -math.log1p(-shortfall)),
        )
    )
    outcome: Outcome = "inconclusive"
    if gain * worst >= -tolerance_pct:
        outcome = "pass"
    elif gain * best < -tolerance_pct:
        outcome = "fail"
    return Judgement(_pct(change), (min(worst, best), max(worst, best)), outcome)


def range_pct(
    change_pct: float, noise: Noise | None, comparisons: int, shortfall: float
) -> tuple[float, float] | None:
    """Where the true change lies. Both ends are widened, since either may lead to a claim."""
    if noise is None:
        return None
    change = math.log1p(change_pct / 100)
    margin = margin_of(noise, RISK / comparisons) - math.log1p(-shortfall)
    return _pct(change - margin), _pct(change + margin)


def margin_of(noise: Noise, risk: float) -> float:
    # Imported here: it takes longer to load than a warm start does.
    from scipy.special import stdtrit

    return noise.error * float(stdtrit(noise.freedom, 1 - risk))


def _levels(runs: Sequence[float], tolerance_pct: float) -> list[Sequence[float]]:
    """The runs, cut where the system changed: a regression or its cure is no noise."""
    moves = [abs(math.log(after / before)) for before, after in pairwise(runs)]
    least = max(math.log1p(tolerance_pct / 100), _SHIFT * statistics.median(moves))
    cuts = [index for index, move in enumerate(moves, 1) if move > least]
    if len(cuts) > _MOST_SHIFTS or len(runs) - len(cuts) < FEWEST_EARLIER:
        return [runs]
    return [runs[start:stop] for start, stop in pairwise([0, *cuts, len(runs)])]


def _pooled_variance(sets: Sequence[Sequence[float]]) -> float:
    freedom = sum(len(each) - 1 for each in sets)
    return sum(_variance(each) * (len(each) - 1) for each in sets) / freedom


def _variance(values: Sequence[float]) -> float:
    return statistics.variance(map(math.log, values)) if len(values) > 1 else 0.0


def _pct(logarithm: float) -> float:
    # With one degree of freedom the interval can be wider than a float.
    return 100 * math.expm1(min(logarithm, 20.0))
