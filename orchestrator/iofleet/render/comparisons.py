"""A gate, a comparison and an outcome's cases in words, for terminals, pages and files alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from iofleet.compare.outcome import Case
from iofleet.model import wording
from iofleet.model.comparison import Change, Comparison, Difference, StepComparison
from iofleet.model.result import CampaignDocument, Expectation, Gate, StepDocument
from iofleet.render import faults, findings, scopes, speeds
from iofleet.render.phrases import DUE_NOTE, step_label

CHANGE_HEADINGS = (
    *("load", "figure", ">baseline", ">new", ">change", ">interval", ">tolerance", "outcome"),
)
_OF_REPEATS = (
    "A comparison counts each run once: its figures are the geometric means of the repeats, where "
    "a result pools their I/Os."
)
_OF_FAULTS = (
    "A pause, a recovery or a time to heal is the plain mean of each run's worst fault. Its "
    "tolerance is a share of the baseline's, plus the figure's resolution."
)


def change_rows(steps: Sequence[StepComparison]) -> list[list[str]]:
    """The outcome of a figure that doesn't decide stands in brackets."""
    rows = []
    for step in steps:
        own = [
            [
                each.figure_name,
                *(wording.metric(each.metric, value) for value in (each.base, each.new)),
                each.change_text,
                each.interval_text,
                each.tolerance_text,
                each.outcome if each.decides else f"({each.outcome})",
            ]
            for each in step.changes
        ] or [[wording.NOTHING] * 6 + [step.outcome]]
        rows += [["" if index else step.label, *row] for index, row in enumerate(own)]
    return rows


def difference_rows(differences: Sequence[Difference]) -> list[list[str]]:
    return [[cell or wording.NOTHING for cell in (d.what, d.base, d.new)] for d in differences]


def pooled_latency(
    change: Change, step_ids: Sequence[str], campaign: CampaignDocument | None, value: float
) -> str | None:
    """The latency that a result has for these runs, unless it reads like `value`, their mean."""
    if campaign is None or not step_ids[1:] or (change.group, change.direction) != (None, "total"):
        return None
    points = (point for curve in campaign.curves for point in curve.points)
    point = next((each for each in points if step_ids[0] in each.step_ids), None)
    pooled_us = point and (point.due_latency_us or point.latency_us).get(change.metric)
    if not pooled_us or wording.latency(pooled_us) == wording.latency(value):
        return None
    return wording.latency(pooled_us)


def notes(comparison: Comparison) -> list[str]:
    """What a reader needs to know of the figures in its table."""
    steps = comparison.steps
    repeated = any(step.base_step_ids[1:] or step.new_step_ids[1:] for step in steps)
    due = any(each.from_due for step in steps for each in step.changes)
    timed = any(each.seconds for step in steps for each in step.changes)
    return [_OF_REPEATS] * repeated + [_OF_FAULTS] * timed + [DUE_NOTE] * due


def measured(found: Expectation) -> str:
    lost = f", without {wording.count(found.lost_workers, 'lost worker')}"
    return _measured(found) + lost * bool(found.lost_workers)


def _measured(found: Expectation) -> str:
    if (found.metric, found.measured) == ("longest_pause", None):
        return "none seen" + (", but not ruled out" if found.outcome == "inconclusive" else "")
    if found.at_least is not None:
        return f"at least {wording.metric(found.metric, found.at_least)}, with no end seen"
    value = wording.metric(found.metric, found.measured)
    return f"{value} {wording.DUE}" if found.from_due else value


def expectation(found: Expectation) -> str:
    result = measured(found)
    if found.measured is not None:
        result = f"measured {result}"
    return f"expected {found.bound}, {'found none' if result == wording.NOTHING else result}"


@dataclass(frozen=True)
class WordedCase:
    kind: str
    name: str
    outcome: str
    message: str
    seconds: float = 0.0


def worded(case: Case, steps: Mapping[str, StepDocument]) -> WordedCase:
    it, outcome = case.subject, case.outcome
    match it:
        case CampaignDocument():
            status = it.error or f"The campaign is {it.status}."
            return WordedCase("campaign", "completed", outcome, status)
        case Comparison():
            return WordedCase("campaign", "completed", outcome, it.detail)
        case StepDocument():
            return WordedCase("steps", step_label(it), outcome, _said_of(it), it.window_s or 0.0)
        case Expectation():
            name = f"{step_label(steps[it.step_id])}: {it.bound}"
            return WordedCase("expect", name, outcome, expectation(it))
        case Gate():
            return WordedCase("baseline", "compared", outcome, "There was no comparison.")
        case StepComparison():
            return WordedCase("baseline", it.label, outcome, it.detail + _runs_behind(it))


def _runs_behind(step: StepComparison) -> str:
    """Only where they are other than valid, down to the drives."""
    base, new = speeds.runs(step.base_runs), speeds.runs(step.new_runs)
    plain = step.speed is None or base == new == "valid"
    return "" if plain else f" The baseline's runs: {base}. The new ones: {new}."


def _said_of(step: StepDocument) -> str:
    iops = wording.iops(step.main.iops if step.main else None)
    reasons = [check.detail for check in findings.causes(step.checks)]
    flushes = step.flush and f", flush p99 {wording.latency(step.flush.latency_us.get('p99'))}"
    figures = (
        f"{iops} IOPS{flushes or ''}; {scopes.judged(step.verdict, step.scope) or step.status}."
    )
    felt = [f"{faults.sentence(fault)}." for fault in step.faults]
    return " ".join([figures, *felt, *(reasons or filter(None, [step.error]))])
