"""A test's steps along one swept axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from iofleet.analysis import marks, repeats
from iofleet.analysis.expectations import measured
from iofleet.model import wording
from iofleet.model.campaign import Campaign
from iofleet.model.figures import Figures
from iofleet.model.plan import Finished
from iofleet.model.result import Curve, Point
from iofleet.model.spec import SCALING_AXES, Search, Test, plain
from iofleet.model.step import Step
from iofleet.model.summary import Summary, narrowest_scope, worst_verdict
from iofleet.planning import search_algorithm
from iofleet.planning.search_steps import Searcher, depth_option, strain
from iofleet.planning.steps import points
from iofleet_agent.contract.options import Value


def curves_of(campaign: Campaign, steps: Sequence[Step]) -> list[Curve]:
    curves = []
    for test in campaign.spec.tests:
        own = [
            step
            for step in steps
            if step.plan.test == test.name and step.plan.kind != "prepare"
            if step.status == "completed"
        ]
        if test.search is not None:
            curves += _searches(campaign, test, test.search, own)
        elif test.sweeps or test.repeats > 1:
            curves += _sweeps(test, own)
    return curves


def _sweeps(test: Test, steps: Sequence[Step]) -> list[Curve]:
    axis = test.curve_axis
    matrix: dict[tuple[tuple[str, Value], ...], dict[Value, list[Step]]] = {}
    for step in steps:
        params = step.plan.params
        fixed = tuple((name, params[name]) for name in step.plan.swept if name != axis)
        # Only rwmixread can be missing: from a pure pattern that is swept beside a mix.
        x = params.get(axis, 100 if "read" in str(params.get("rw")) else 0)
        matrix.setdefault(fixed, {}).setdefault(x, []).append(step)
    return [
        _marked(test, axis, dict(fixed), [_point(x, own) for x, own in by_x.items()])
        for fixed, by_x in matrix.items()
    ]


def _searches(campaign: Campaign, test: Test, wanted: Search, steps: Sequence[Step]) -> list[Curve]:
    curves = []
    for base in points(test):
        own = [step for step in steps if step.plan.point == base.point]
        if not own:
            continue
        by_level = {}
        for level in dict.fromkeys(step.plan.level for step in own if step.plan.level):
            tried = [step for step in own if step.plan.level == level]
            # A confirmation at full duration outranks the probe before it.
            counted = [step for step in tried if step.plan.kind == "measure"] or tried
            by_level[level] = point = _point(level.depth, counted)
            point.step_ids = [step.id for step in tried]
            point.within_limit = all(strain(_summary(step), wanted) <= 1 for step in counted)
        fixed = {name: base.params[name] for name in base.swept}
        curve = _marked(test, depth_option(base.params), fixed, list(by_level.values()))
        curve.latency_limit = {bound.text.split()[0]: bound.limit for bound in wanted.limits}
        finished = [Finished(step.plan, step.summary) for step in own]
        searcher = Searcher(test, wanted, base, campaign.members, finished)
        trials, bounds = searcher.trials, searcher.bounds
        if search_algorithm.next_trial(trials, bounds) is None:
            answer = search_algorithm.answer(trials, bounds)
            curve.best = by_level[answer] if answer else None
            lightest = next(step for step in own if step.id == curve.points[0].step_ids[-1])
            curve.answer = _answer(curve, wanted, bounds.max_depth, _summary(lightest))
        curves.append(curve)
    return curves


def _answer(curve: Curve, wanted: Search, max_depth: int, lightest: Summary) -> str:
    limit = " and ".join(bound.text for bound in wanted.limits)
    point = curve.best or curve.points[0]
    load = f"{curve.axis} {point.x}"
    load += f", held to {point.total_iops:,} IOPS" if point.total_iops else ""
    if curve.best is None and any(each.within_limit for each in curve.points):
        return f"No load was confirmed to meet {limit}: some runs met it, but none reliably."
    if curve.best is None:
        found = " and ".join(wording.latency(measured(lightest, b)) for b in wanted.limits)
        return f"No load meets {limit}: the lightest one ({load}) misses it, with {found}."
    deepest = " That is the deepest allowed; raise max_depth." if point.x == max_depth else ""
    return f"{wording.iops(point.iops)} IOPS within {limit}, at {load}.{deepest}"


def _summary(step: Step) -> Summary:
    return cast(Summary, step.summary)


def _point(x: Value, steps: Sequence[Step]) -> Point:
    summaries = [_summary(step) for step in steps]
    pooled, shape = repeats.pooled(summaries), steps[0].shape
    total = cast(Figures, pooled.main)
    runs = [cast(Figures, each.measurement.main) for each in summaries]
    series: dict[str, list[float | None]] = {
        "iops": [run.iops for run in runs],
        "bytes_per_s": [run.bytes_per_s for run in runs],
        "mean_us": [run.latency_us["mean"] for run in runs],
        "p99_us": [run.latency_us["p99"] for run in runs],
    }
    if len({run.percentiles_of for run in runs}) > 1:
        series["p99_us"] = []
    ci95 = {
        name: repeats.interval_95([value for value in values if value is not None])
        for name, values in series.items()
    }
    level = steps[0].plan.level
    return Point(
        x=x,
        **vars(total),
        read=pooled.read,
        write=pooled.write,
        flush=pooled.flush,
        trim=pooled.trim,
        groups=_groups(summaries),
        iops_per_target=total.iops / shape.targets if shape.targets else None,
        iops_per_core=total.iops / shape.cores if shape.cores else None,
        repeats=len(steps),
        ci95=ci95 if len(steps) > 1 else None,
        faults=repeats.pooled_faults(summaries),
        total_iops=level.total_iops if level else None,
        verdict=worst_verdict(each.verdict for each in summaries) or "invalid",
        scope=narrowest_scope(each.scope for each in summaries),
        skipped_checks=max(sum(c.outcome == "skipped" for c in each.checks) for each in summaries),
        step_ids=[step.id for step in steps],
    )


def _groups(summaries: Sequence[Summary]) -> dict[str, Figures | None] | None:
    runs = [each.groups for each in summaries if each.groups]
    if not runs:
        return None
    return {name: repeats.pooled([run[name] for run in runs]).main for name in runs[0]}


def _marked(test: Test, axis: str, fixed: dict[str, Value], found: list[Point]) -> Curve:
    numeric = all(type(point.x) is int for point in found)
    if numeric:
        found.sort(key=lambda point: (int(point.x), point.total_iops or float("inf")))
    if not numeric or plain(axis) not in SCALING_AXES:
        return Curve(test=test.name, axis=axis, fixed=fixed, points=found)
    # A search's rate-limited probes share an x with another point, and lie off the curve proper.
    readings = [(point, _reading(point, axis)) for point in found if point.total_iops is None]
    if readings and readings[0][1].iops:
        for point, reading in readings:
            point.linear_pct = marks.linear_pct(reading, readings[0][1])
    marked = marks.marks_of([reading for _, reading in readings])
    if any(point.iops and point.latency_us["mean"] is None for point, _ in readings):
        marked = replace(marked, knee=None)
    return Curve(test=test.name, axis=axis, fixed=fixed, points=found, **vars(marked))


def _reading(point: Point, axis: str) -> marks.Reading:
    """Where the axis is one group's option, its marks are that group's."""
    figures = (point.groups or {}).get(axis.rpartition(".")[0]) or point
    return marks.Reading(int(point.x), figures.iops, figures.latency_us["mean"] or float("inf"))
