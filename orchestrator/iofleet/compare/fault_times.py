"""Holds the pause, the recovery and the healing after a step's faults to a baseline's.

They are compared in seconds, not as ratios: they may be 0, and are only so exact.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean

from iofleet.analysis.expectations import fault_range, unspoken_for
from iofleet.compare.statistics import RISK, Noise, margin_of, noise_of
from iofleet.compare.subjects import Subject
from iofleet.model.comparison import Change, Outcome, Seconds

# Samples come each second, and a back end's readings every other.
_RESOLUTION_S = {"longest_pause": 0.3, "recovery": 1.0, "healed": 2.0}


def time_change(
    metric: str,
    base: Subject,
    new: Subject,
    history: Sequence[Subject],
    tolerance_pct: float,
    comparisons: int,
) -> Change | None:
    """None if the baseline lacks the figure, or the new one is unknown or of fewer workers.

    A time whose end was not seen counts with the least that it was: that can fail, but not pass.
    """
    (before, base_ended), (after, new_ended) = _times(base, metric), _times(new, metric)
    if not base_ended or not (new_ended or any(after)) or _lost(new, metric) > _lost(base, metric):
        return None
    past = [
        s for times, ended in (_times(each, metric) for each in history) if ended for s in times
    ]
    resolution_s = _resolution_s(metric, base, new)
    base_s, change_s = fmean(before), fmean(after) - fmean(before)
    tolerance_s = base_s * tolerance_pct / 100 + resolution_s
    noise = _noise(before, after, past, tolerance_s, resolution_s)
    outcome: Outcome = "inconclusive"
    interval_s = interval_pct = None
    pct = 100 / max(base_s, resolution_s)
    if noise:
        best_s = change_s - margin_of(noise, RISK / comparisons)
        worst_s = change_s + margin_of(noise, RISK)
        interval_s, interval_pct = (best_s, worst_s), (best_s * pct, worst_s * pct)
        if best_s > tolerance_s:
            outcome = "fail"
        elif worst_s <= tolerance_s and new_ended:
            outcome = "pass"
    return Change(
        metric=metric,
        group=None,
        base=base_s,
        new=fmean(after),
        change_pct=change_s * pct,
        interval_pct=interval_pct,
        noise_from=noise.source if noise else None,
        tolerance_pct=tolerance_pct,
        decides=False,
        outcome=outcome,
        seconds=Seconds(
            change=change_s, interval=interval_s, tolerance=tolerance_s, at_least=not new_ended
        ),
    )


def _times(subject: Subject, metric: str) -> tuple[list[float], bool]:
    """For each run the least that it was, and whether all of them are known to have ended."""
    ranges = [fault_range(step.summary, metric) for step in subject.steps if step.summary]
    return [least for least, _ in ranges], all(least == most for least, most in ranges)


def _lost(subject: Subject, metric: str) -> int:
    return max((unspoken_for(s.summary, metric) for s in subject.steps if s.summary), default=0)


def _resolution_s(metric: str, *sides: Subject) -> float:
    summaries = (step.summary for side in sides for step in side.steps if step.summary)
    unseen_s = [each.visible_pause_s or 0 for each in summaries if metric == "longest_pause"]
    return max([_RESOLUTION_S[metric], *unseen_s])


def _noise(
    before: Sequence[float],
    after: Sequence[float],
    past: Sequence[float],
    tolerance_s: float,
    resolution_s: float,
) -> Noise | None:
    """In seconds. `noise_of` takes logarithms, so it is given the times as exponents."""
    unit_s = max(*before, *after, *past, tolerance_s)
    base, new, earlier = ([math.exp(s / unit_s) for s in own] for own in (before, after, past))
    noise = noise_of("", base, new, earlier, 100 * math.expm1(tolerance_s / unit_s))
    if noise is None:
        return None
    # Runs that agree exactly were only rounded alike.
    rounding_s = resolution_s * math.sqrt((1 / len(before) + 1 / len(after)) / 12)
    return Noise(noise.source, max(noise.error * unit_s, rounding_s), noise.freedom)
