"""What a result or a comparison comes to: passed, failed, refused or no answer, and why.

The exit code, JUnit, the Markdown heading, the webhook and the page's banner all come from here.
"""

from __future__ import annotations

from dataclasses import dataclass

from iofleet.model.comparison import Comparison, StepComparison
from iofleet.model.exit_codes import FAILED, NO_ANSWER, PASSED, REFUSED
from iofleet.model.result import CampaignDocument, Expectation, Gate, StepDocument

_MEANINGS = {
    PASSED: "passed",
    FAILED: "failed its gate",
    REFUSED: "refused before any load",
    NO_ANSWER: "no trustworthy answer",
}


@dataclass(frozen=True)
class Case:
    subject: CampaignDocument | StepDocument | Expectation | Gate | Comparison | StepComparison
    # pass, fail or inconclusive; or open, for a load that noise leaves undecided beside a failure.
    outcome: str

    @property
    def exit_code(self) -> int:
        """An outcome that only a newer orchestrator knows is no answer."""
        return {"pass": PASSED, "open": PASSED, "fail": FAILED}.get(self.outcome, NO_ANSWER)


@dataclass(frozen=True)
class ResultOutcome:
    cases: list[Case]
    refused: bool = False

    @property
    def exit_code(self) -> int:
        return REFUSED if self.refused else max(case.exit_code for case in self.cases)

    @property
    def reasons(self) -> list[Case]:
        """The cases that keep it from passing. No answer outranks a failure."""
        worst = max(case.exit_code for case in self.cases)
        return [case for case in self.cases if case.exit_code == worst != PASSED]

    def __str__(self) -> str:
        return f"{_MEANINGS[self.exit_code]} (exit code {self.exit_code})"


def campaign_outcome(campaign: CampaignDocument, *, strict: bool = False) -> ResultOutcome:
    trusted = (None, "valid") if strict else (None, "valid", "suspect")
    cases = [Case(campaign, _trusted(campaign.status == "completed"))]
    for step in campaign.last_attempts:
        sound = step.status == "completed" and step.verdict in trusted
        # Probes differ from run to run, so a pipeline can't follow them as it does other steps.
        if step.kind == "measure" or not sound:
            cases.append(Case(step, _trusted(sound)))
    if gate := campaign.gate:
        cases += [Case(each, each.outcome) for each in gate.expectations]
        if gate.baseline and gate.baseline.steps:
            cases += _loads(gate.baseline, gate.outcome)
        elif gate.baseline_id:
            cases.append(Case(gate, "inconclusive"))
    return ResultOutcome(cases, campaign.refused)


def comparison_outcome(comparison: Comparison) -> ResultOutcome:
    finished = comparison.base.status == comparison.new.status == "completed"
    whole = Case(comparison, _trusted(finished and bool(comparison.steps)))
    return ResultOutcome([whole, *_loads(comparison, comparison.outcome)])


def _loads(comparison: Comparison, whole: str) -> list[Case]:
    return [
        Case(step, "open" if (whole, step.outcome) == ("fail", "inconclusive") else step.outcome)
        for step in comparison.steps
    ]


def _trusted(sound: bool) -> str:
    return "pass" if sound else "inconclusive"
