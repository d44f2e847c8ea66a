"""The few figures at the top of a result. Each is that of a whole point, never of one repeat."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from iofleet.analysis.repeats import interval_95
from iofleet.model import wording
from iofleet.model.figures import Figures, due_differs
from iofleet.model.result import CampaignDocument, StepDocument
from iofleet.model.summary import Scope, narrowest_scope
from iofleet.render import phrases

_MOST = 4
_FIGURES = (
    ("iops", "IOPS", "Most IOPS", max),
    ("bytes_per_s", "Bandwidth", "Most bandwidth", max),
    ("mean", "Mean latency", "Least mean latency", min),
    ("p99", "p99 latency", "Least p99 latency", min),
)


@dataclass(frozen=True)
class Highlight:
    title: str
    value: str
    remarks: list[str]
    verdict: str | None
    steps: list[StepDocument]
    # Which figure it is; None for the answer of a search.
    metric: str | None = None

    @property
    def scope(self) -> Scope | None:
        return narrowest_scope(step.scope for step in self.steps)


@dataclass(frozen=True)
class _MeasuredLoad:
    figures: Figures
    verdict: str | None
    steps: list[StepDocument]
    flush: Figures | None = None


def highlights(campaign: CampaignDocument) -> list[Highlight]:
    """No headline comes from an invalid step, nor from any point of a search but its answer."""
    loads = [load for load in _loads(campaign) if load.verdict != "invalid"]
    found = list(_answers(campaign))[:1]
    answered = {step.id for each in found for step in each.steps}
    for name, title, superlative, pick in _FIGURES:
        known = [load for load in loads if _figure(load.figures, name) is not None]
        if known:
            best = pick(known, key=lambda load: _figure(load.figures, name) or 0.0)
            if name != "iops" or best.steps[0].id not in answered:
                found.append(_highlight(superlative if loads[1:] else title, name, best))
    flush = list(_flush(loads))
    return found[: _MOST - len(flush)] + flush


def _flush(loads: Sequence[_MeasuredLoad]) -> Iterator[Highlight]:
    """A log's writes look fast by themselves. Its commits wait for the flushes."""
    timed = [(p99, load) for load in loads if load.flush and (p99 := load.flush.latency_us["p99"])]
    if timed:
        p99_us, load = min(timed, key=lambda each: each[0])
        title = "Least flush p99" if timed[1:] else "Flush p99"
        yield Highlight(title, wording.latency(p99_us), [], load.verdict, load.steps, "flush.p99")


def _loads(campaign: CampaignDocument) -> Iterator[_MeasuredLoad]:
    for step in campaign.singles:
        if step.kind == "measure" and step.status == "completed" and step.main:
            yield _MeasuredLoad(step.main, step.verdict, [step], step.flush)
    for curve in campaign.curves:
        for point in curve.points:
            if curve.latency_limit is None or point == curve.best:
                yield _MeasuredLoad(point.total, point.verdict, campaign.runs(point), point.flush)


def _answers(campaign: CampaignDocument) -> Iterator[Highlight]:
    title = "IOPS within the limit"
    for curve in campaign.curves:
        point = curve.best or curve.points[0]
        if curve.answer and point.verdict != "invalid":
            load = _MeasuredLoad(point.total, point.verdict, campaign.runs(point))
            none = Highlight(title, "none", [], load.verdict, load.steps)
            yield replace(_highlight(title, "iops", load), metric=None) if curve.best else none


def _figure(figures: Figures, name: str, *, due: bool | None = None) -> float | None:
    """Unless told which, a latency is from when each I/O was due wherever that is another one."""
    due = due_differs(figures, name) if due is None else due
    latencies = (figures.due_latency_us or {}) if due else figures.latency_us
    return {"iops": figures.iops, "bytes_per_s": figures.bytes_per_s, **latencies}.get(name)


def _highlight(title: str, name: str, load: _MeasuredLoad) -> Highlight:
    due = due_differs(load.figures, name)
    remarks = []
    if due:
        own = wording.latency(load.figures.latency_us[name])
        remarks.append(f"{wording.DUE}; fio's own is {own}")
    if name == "iops" and (missed := phrases.missed_rate(load.steps)):
        remarks.append(missed)
    runs = [_figure(step.main, name, due=due) for step in load.steps if step.main]
    if interval := interval_95([run for run in runs if run is not None]):
        ends = " to ".join(wording.metric(name, end) if end else "0" for end in interval)
        remarks.append(f"{len(runs)} repeats, 95% interval {ends}")
    value = wording.metric(name, _figure(load.figures, name))
    return Highlight(title, value, remarks, load.verdict, load.steps, name)
