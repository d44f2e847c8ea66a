"""The cases of an outcome in words, for JUnit and the page's banner."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from iofleet.compare.outcome import Case
from iofleet.model import wording
from iofleet.model.comparison import Comparison, StepComparison
from iofleet.model.result import CampaignDocument, Expectation, Gate, StepDocument
from iofleet.render import comparisons
from iofleet.render.phrases import step_label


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
            return WordedCase("expect", name, outcome, comparisons.expectation(it))
        case Gate():
            return WordedCase("baseline", "compared", outcome, "There was no comparison.")
        case StepComparison():
            return WordedCase("baseline", it.label, outcome, it.detail)


def _said_of(step: StepDocument) -> str:
    iops = wording.iops(step.total.iops if step.total else None)
    reasons = [check.detail for check in step.checks if check.notable and not check.waived]
    figures = f"{iops} IOPS; {step.verdict or step.status}."
    return " ".join([figures, *(reasons or filter(None, [step.error]))])
