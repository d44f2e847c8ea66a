"""What the charts draw, as JSON for static/charts.js. No I/O."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from iofleet.analysis import histograms
from iofleet.analysis.back_end_series import FIGURES
from iofleet.analysis.series import Column
from iofleet.engine.series import StepSeries, columns, spans
from iofleet.model import wording
from iofleet.model.actions import ActionRun
from iofleet.model.figures import due_differs
from iofleet.model.result import CampaignDocument, Curve
from iofleet.model.spec import plain
from iofleet.model.step import Step
from iofleet.model.values import JsonObject
from iofleet.render import phrases
from iofleet.render.fault_bands import bands_of

# Evenly spaced in nines, which is how the chart's axis runs.
_PERCENTS = sorted(
    {round(100 * (1 - 10 ** (-tenth / 10)), 4) for tenth in range(1, 41)} | {1.0, 50.0, 95.0}
)
_LINES = {"read": "reads", "write": "writes", "undirected": "all I/Os"}
# These are no part of the total, so each has a line of its own.
_APART = {"flush": "flushes", "trim": "trims"}
_HEAT_COLUMNS = 300
# The share of a worker's second that may go unmeasured through rounding.
_WHOLE = 0.01
# Healing may take far longer than the load. It gets at most this share of the load's width more.
_OVERHANG = 0.5


def distributions(name: str, own: Iterable[str], due: Iterable[str]) -> list[JsonObject]:
    """The latency at each percentile of the merged histograms: a line for each kind with any."""
    lines = []
    for packed, is_due in ((own, False), (due, True)):
        counts = histograms.from_texts(packed)
        if counts.any():
            latency_us = histograms.percentiles_us(counts, _PERCENTS)
            line = {"name": name, "due": is_due, "percents": _PERCENTS, "latency_us": latency_us}
            lines.append(line)
    return lines


def load_distributions(
    name: str, own: Mapping[str, str], due: Mapping[str, str]
) -> list[JsonObject]:
    """From a load's histograms by direction."""
    total, total_due = ([t for way, t in each.items() if way not in _APART] for each in (own, due))
    lines = distributions(name, total, total_due)
    for way, words in _APART.items():
        lines += distributions(f"{name} {words}", [own.get(way, "")], [due.get(way, "")])
    return lines


def step_distributions(step: Step) -> list[JsonObject]:
    """A line for each group of a mixed load, or else for each direction."""
    summary, lines = step.summary, []
    if summary is None:
        return []
    for name, group in (summary.groups or {}).items():
        due = group.due_histograms if due_differs(group.total) else {}
        lines += load_distributions(name, group.histograms, due)
    if not summary.groups:
        due = summary.due_histograms if due_differs(summary.measurement.total) else {}
        for way, text in summary.histograms.items():
            lines += distributions((_LINES | _APART)[way], [text], [due.get(way, "")])
    return lines


def curve(found: Curve, campaign: CampaignDocument) -> JsonObject:
    points = [
        point.model_dump(
            include={"x", "iops", "bytes_per_s", "latency_us", "linear_pct", "verdict"}
        )
        | {
            "tick": wording.option(plain(found.axis), point.x),
            "label": phrases.point_load(found, point),
            "margin": point.iops_margin,
            "due_latency_us": point.total.differing_due_us(),
            "probe": campaign.runs(point)[0].kind == "probe",
            "repeats": point.repeats,
            "step": campaign.runs(point)[0].number,
            "held": point.total_iops is not None,
            "marks": [mark for mark in phrases.marks(found, point) if mark != "over the limit"],
        }
        for point in found.points
    ]
    return {"axis": found.axis, "limit": found.latency_limit or {}, "points": points}


def timeline(
    step: Step, series: StepSeries, actions: Sequence[ActionRun] = ()
) -> JsonObject | None:
    """With faults, time counts from the end of the warm-up, as it does in their figures."""
    if series.start_at is None:
        return None
    part = _whole_seconds(step, series.start_at, series.cluster.workers)
    if part.start >= part.stop:
        return None
    width = math.ceil((part.stop - part.start) / _HEAT_COLUMNS)
    zero_s: float = part.start
    if step.plan.faults and step.warmed_at is not None:
        zero_s = step.warmed_at - series.start_at
    first, origin_at = part.start - zero_s, series.start_at + zero_s
    shaded: JsonObject = {}
    if step.plan.faults:
        shaded = _faults(step, actions, origin_at, first, part.stop - zero_s)
        shaded["lag_s"] = series.cluster.lag_s[part]
    return {
        **columns(series.cluster, part),
        **spans(step, origin_at),
        **shaded,
        "events": [[at - zero_s, text] for at, text in series.events if at >= part.start],
        "names": list(series.workers),
        "heat": [_binned(own.iops[part], width) for own in series.workers.values()],
        "heat_s": width,
        "back_end": _back_end(series, part, zero_s) if series.back_ends else None,
    }


def _faults(
    step: Step, actions: Sequence[ActionRun], origin_at: float, first: float, last: float
) -> JsonObject:
    impacts = step.summary.faults if step.summary else []
    lacking_at = [origin_at + f.offset_s + f.unhealed_s for f in impacts if f.unhealed_s]
    bands = bands_of(actions, origin_at, lacking_at)
    # If a fault took every worker, the seconds end before the window does.
    if step.window:
        last = max(last, min(step.window.end_at, step.stopped_at or math.inf) - origin_at)
    needed = max([last, *(band["from_s"] + 1 for band in bands)])
    wanted = max([needed, *(band["to_s"] + 1 for band in bands if band["to_s"] is not None)])
    return {
        "first": first,
        "until": min(wanted, needed + _OVERHANG * (needed - first)),
        "warmup": [first, 0],
        "faults": bands,
    }


def _back_end(series: StepSeries, part: slice, zero_s: float) -> JsonObject:
    """Several systems, such as an array on each host, are added up."""
    systems, drives = series.back_ends, series.drives
    figures = {name: _sum([getattr(each, name)[part] for each in systems]) for name in FIGURES}
    answers = zip(*(each.answered[part] for each in systems), strict=True)
    conditions = [
        {
            "name": span.condition,
            "from_s": round(max(span.from_s, part.start) - zero_s),
            "to_s": round(min(span.to_s, part.stop) - zero_s),
            "detail": span.detail,
            "where": wording.some(each.hosts) if len(systems) > 1 else None,
        }
        for each in systems
        for span in each.conditions
        if span.to_s > part.start and span.from_s < part.stop
    ]
    return {
        "conditions": conditions,
        "unanswered_s": sum(not all(own) for own in answers),
        "iops": _sum([figures.pop("read_iops"), figures.pop("write_iops")]),
        "drive_iops": _sum([drives.read_iops[part], drives.write_iops[part]] if drives else []),
        **figures,
    }


def _sum(columns: Sequence[Column]) -> Column:
    """Null in a second that any of them lacks."""
    return [
        None if None in values else round(sum(filter(None, values)), 2)
        for values in zip(*columns, strict=True)
    ]


def _whole_seconds(step: Step, start_at: float, covered: Sequence[float]) -> slice:
    """A second in which the load was starting or stopping would show a dip that never was."""
    first, stop = 0, len(covered)
    if step.loaded_at is not None:
        first = max(first, math.ceil(step.loaded_at - start_at))
    for end_at in (step.stopped_at, step.window.end_at if step.window else None):
        if end_at is not None:
            stop = min(stop, math.ceil(end_at - start_at))

    def ragged(index: int) -> bool:
        return abs(covered[index] - max(1, round(covered[index]))) > _WHOLE

    while first < stop and ragged(first):
        first += 1
    while first < stop and ragged(stop - 1):
        stop -= 1
    return slice(first, stop)


def _binned(values: Column, width: int) -> Column:
    bins = (
        [value for value in values[start : start + width] if value is not None]
        for start in range(0, len(values), width)
    )
    return [round(sum(own) / len(own), 1) if own else None for own in bins]
