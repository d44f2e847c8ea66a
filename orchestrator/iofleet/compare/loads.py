"""Compares two campaigns' loads one by one. It does no I/O."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence

from iofleet.compare.fault_times import time_change
from iofleet.compare.speed import TELLING, speed_of
from iofleet.compare.statistics import FEWEST_EARLIER, SEARCH_SHORTFALL, judge, noise_of, range_pct
from iofleet.compare.subjects import Subject, counterpart, differences_from_import, unlikeness
from iofleet.model import wording
from iofleet.model.comparison import Change, Obstacle, Outcome, Runs, StepComparison
from iofleet.model.spec import Direction
from iofleet.specs.tolerances import DECIDING, FAULT_TIMES, tolerance_of

_SHOWN = ("iops", "bytes_per_s", "mean", "p50", "p95", "p99", "p99.9")
# Flushes move no bytes, and their number follows from that of the writes.
_OF_THE_WRITES = ("iops", "bytes_per_s")


def compare_subjects(
    base: Sequence[Subject],
    new: Sequence[Subject],
    earlier: Sequence[Sequence[Subject]],
    tolerances: Mapping[str, float],
) -> list[StepComparison]:
    """`earlier` holds other campaigns, which show the noise where there are no repeats."""
    pairs = [(counterpart(subject, base), subject) for subject in new]
    faulty = any(subject.has_faults for subject in new)
    count = sum(
        sum(len(_deciding(n, tolerances, way)) for _, way in _parts(b, n))
        + len(_deciding_times(n, tolerances, faulty))
        for b, n in pairs
        if b is not None
    )
    telling = len(TELLING) * sum(len(_parts(b, n)) for b, n in pairs if b is not None)
    left = [subject for subject in base if not any(subject is old for old, _ in pairs)]
    steps = [
        _compared(old, subject, earlier, tolerances, count, telling, faulty)
        if old
        else _step(None, subject, "unmatched", _unmatched(subject, left))
        for old, subject in pairs
    ]
    lacking = "The new campaign lacks this load; run the baseline's spec, or name a new baseline."
    return steps + [_step(subject, None, "unmatched", lacking) for subject in left]


def _parts(base: Subject, new: Subject) -> list[tuple[str | None, Direction]]:
    """By group, the load itself, and its flushes and trims if the baseline has their figures."""
    return [
        (group, way)
        for group in new.groups
        for index, way in enumerate(new.directions(group))
        if not index or way in base.directions(group)
    ]


def _deciding(subject: Subject, tolerances: Mapping[str, float], way: Direction) -> list[str]:
    """A search holds its latency at the limit, so only its IOPS can tell."""
    named = [metric for metric in tolerances if metric not in ("all", *FAULT_TIMES)]
    metrics = ["iops"] if subject.searched else list(dict.fromkeys([*DECIDING, *named]))
    return [metric for metric in metrics if way != "flush" or metric not in _OF_THE_WRITES]


def _deciding_times(subject: Subject, tolerances: Mapping[str, float], faulty: bool) -> list[str]:
    """They are for the loads with faults. If there are none, a tolerance must not go unheeded."""
    return [m for m in FAULT_TIMES if m in tolerances] if subject.has_faults or not faulty else []


def _unmatched(subject: Subject, left: Sequence[Subject]) -> str:
    def differing(other: Subject) -> list[str]:
        if (found := differences_from_import(other, subject)) is not None:
            return [f"{d.what} was {d.base}, and is {d.new}" for d in found if d.decisive]
        return [
            f"{name} was {other.params.get(name, 'unset')}, and is "
            f"{subject.params.get(name, 'unset')}"
            for name in other.params | subject.params
            if other.params.get(name) != subject.params.get(name)
        ]

    near = [
        each
        for each in left
        if each.test == subject.test or differences_from_import(each, subject) is not None
    ]
    nearest = min(map(differing, near), key=len, default=[])
    if near and not nearest:
        return (
            f"The baseline has several tests of this load ({wording.some([n.test for n in near])})."
            " Give this test the name of one, or import that one alone."
        )
    why = f": {'; '.join(nearest)}" if nearest else ""
    return (
        f"The baseline has no step with this load{why}. Run the same spec, or name a new baseline."
    )


def _compared(
    base: Subject,
    new: Subject,
    earlier: Sequence[Sequence[Subject]],
    tolerances: Mapping[str, float],
    count: int,
    telling: int,
    faulty: bool,
) -> StepComparison:
    """Over all loads, `count` figures decide the gate, and `telling` ones the speeds.

    `faulty` says whether any of them has faults.
    """
    for side, subject in (("baseline", base), ("new campaign", new)):
        if subject.fault:
            detail = f"In the {side}, {subject.fault}; mend that, and run it again."
            return _step(base, new, "invalid", detail)
    found = (counterpart(new, campaign) for campaign in earlier)
    history = [each for each in found if each and not each.fault and not unlikeness(each, new)]
    shortfall = SEARCH_SHORTFALL if new.searched else 0.0
    changes, unmeasured = [], []
    for group, way in _parts(base, new):
        deciding = _deciding(new, tolerances, way)
        shown = (metric for metric in _SHOWN if way != "flush" or metric not in _OF_THE_WRITES)
        for metric in dict.fromkeys([*shown, *deciding]):
            before, after = base.values(metric, group, way), new.values(metric, group, way)
            # Completion latency leaves out the time to submit.
            mixed = metric.startswith("p") and len(base.percentiles_of | new.percentiles_of) > 1
            incomparable = way != "flush" and (mixed or _hides_waits(base, new, metric, group))
            if incomparable or not (before and after):
                name = wording.metric_name(metric, group, way)
                unmeasured += [name] if metric in deciding else []
                continue
            past = [value for subject in history for value in subject.values(metric, group, way)]
            tolerance = tolerance_of(metric, tolerances)
            noise = noise_of(metric, before, after, past, tolerance)
            judged = judge(metric, before, after, noise, tolerance, count, shortfall)
            changes.append(
                Change(
                    **vars(judged),
                    range_pct=range_pct(judged.change_pct, noise, telling, shortfall),
                    metric=metric,
                    group=group,
                    direction=way,
                    from_due=new.from_due(metric, group, way),
                    base=statistics.geometric_mean(before),
                    new=statistics.geometric_mean(after),
                    noise_from=noise.source if noise else None,
                    tolerance_pct=tolerance,
                    decides=metric in deciding,
                )
            )
    for metric in FAULT_TIMES:
        tolerance = tolerance_of(metric, tolerances)
        decides = metric in _deciding_times(new, tolerances, faulty)
        if change := time_change(metric, base, new, history, tolerance, count):
            changes.append(change.model_copy(update={"decides": decides}))
        elif decides:
            unmeasured.append(wording.metric_name(metric, None))
    if unlike := unlikeness(base, new):
        unknown = {"outcome": "inconclusive", "interval_pct": None, "range_pct": None}
        unjudged = [each.model_copy(update=unknown) for each in changes]
        detail = f"The steps are unlike: {unlike}. Use the same fleet, or name a new baseline."
        if base.vague or new.vague:
            detail = f"The steps may be unlike: {unlike}. Import fio's JSON, or the command too."
        return _step(base, new, "unlike", detail, unjudged)
    outcome, detail = _conclusion([each for each in changes if each.decides], unmeasured)
    return _step(base, new, None, detail, changes, outcome)


def _hides_waits(base: Subject, new: Subject, metric: str, group: str | None) -> bool:
    """One side has only fio's own latency, as an import does, and the other's had waits on top."""
    timed = [side for side in (base, new) if side.from_due(metric, group)]
    return len(timed) == 1 and timed[0].waited(metric, group)


def _conclusion(deciding: Sequence[Change], unmeasured: Sequence[str]) -> tuple[Outcome, str]:
    def said(changes: Sequence[Change]) -> str:
        return "; ".join(
            f"{each.figure_name} {each.change_text} "
            f"({each.interval_text}, tolerance {each.tolerance_text})"
            for each in changes
        )

    if failed := [each for each in deciding if each.outcome == "fail"]:
        return "fail", f"Worse than the tolerance allows: {said(failed)}."
    if unmeasured:
        return "inconclusive", f"One of the two has no like figure for {', '.join(unmeasured)}."
    if unended := [each for each in deciding if each.seconds and each.seconds.at_least]:
        return "inconclusive", (
            f"A new run ended before this did: {said(unended)}. Leave more time after the fault."
        )
    if any(each.interval_pct is None for each in deciding):
        return "inconclusive", (
            "One run on each side shows nothing of the noise between runs; add `--repeats 3`, or "
            f"compare once there are {FEWEST_EARLIER} earlier campaigns of this name."
        )
    if unsure := [each for each in deciding if each.outcome == "inconclusive"]:
        return "inconclusive", (
            f"The noise leaves it open: {said(unsure)}. Add repeats on both sides, lengthen the "
            "duration, or widen the tolerance."
        )
    return "pass", f"Within the tolerance: {said(deciding)}."


def _step(
    base: Subject | None,
    new: Subject | None,
    obstacle: Obstacle | None,
    detail: str,
    changes: Sequence[Change] = (),
    outcome: Outcome = "inconclusive",
) -> StepComparison:
    subject = next(each for each in (new, base) if each)
    speed, speed_detail = (None, "") if obstacle else speed_of(changes)
    return StepComparison(
        test=subject.test,
        label=subject.label,
        params=subject.params,
        base_step_ids=[step.id for step in base.steps] if base else [],
        new_step_ids=[step.id for step in new.steps] if new else [],
        outcome=outcome,
        obstacle=obstacle,
        detail=detail,
        changes=list(changes),
        speed=speed,
        speed_detail=speed_detail,
        base_runs=Runs(verdict=base.verdict, scope=base.scope) if base else None,
        new_runs=Runs(verdict=new.verdict, scope=new.scope) if new else None,
    )
