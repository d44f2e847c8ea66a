"""What a result means to a pipeline: a list of cases, which gives both the exit code and JUnit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Document = Mapping[str, Any]

PASSED = 0
EXPECTATION_FAILED = 1
REFUSED = 2
NO_ANSWER = 3
MEANINGS = {
    PASSED: "passed",
    EXPECTATION_FAILED: "failed its gate",
    REFUSED: "refused before any load",
    NO_ANSWER: "no trustworthy answer",
}
_LOAD = ("kind", "test", "repeat", "params")
# The fields of a result that decide its code.
DECIDING: dict[str, Any] = {
    "status": True,
    "refused": True,
    "gate": True,
    "steps": {"__all__": {*_LOAD, "attempt", "status", "verdict"}},
}


@dataclass(frozen=True)
class Case:
    kind: Literal["campaign", "step", "expectation", "comparison", "load"]
    # The part of the document that it is about.
    subject: Document
    # pass, fail or inconclusive; or open, for a load that noise leaves undecided beside a failure.
    outcome: str


def code_for(campaign: Document, *, strict: bool) -> int:
    return REFUSED if campaign["refused"] else code_of(campaign_cases(campaign, strict=strict))


def code_of(cases: Sequence[Case]) -> int:
    outcomes = {case.outcome for case in cases}
    if "inconclusive" in outcomes:
        return NO_ANSWER
    return EXPECTATION_FAILED if "fail" in outcomes else PASSED


def campaign_cases(campaign: Document, *, strict: bool) -> list[Case]:
    distrusted = ("invalid", "suspect") if strict else ("invalid",)
    cases = [Case("campaign", campaign, _trusted(campaign["status"] == "completed"))]
    for step in standing_steps(campaign["steps"]):
        sound = step["status"] == "completed" and step["verdict"] not in distrusted
        # Probes differ from run to run, so a pipeline can't follow them as it does other steps.
        if step["kind"] == "measure" or not sound:
            cases.append(Case("step", step, _trusted(sound)))
    if gate := campaign["gate"]:
        cases += [Case("expectation", each, each["outcome"]) for each in gate["expectations"]]
        if gate["baseline"] and gate["baseline"]["steps"]:
            cases += _loads(gate["baseline"], gate["outcome"])
        elif gate["baseline_id"]:
            cases.append(Case("comparison", {"detail": "There was no comparison."}, "inconclusive"))
    return cases


def comparison_cases(comparison: Document) -> list[Case]:
    finished = all(comparison[side]["status"] == "completed" for side in ("base", "new"))
    whole = Case("comparison", comparison, _trusted(finished and bool(comparison["steps"])))
    return [whole, *_loads(comparison, comparison["outcome"])]


def standing_steps(steps: Sequence[Document]) -> list[Document]:
    """The steps with a load, without those that a later attempt stands in for."""

    def load(step: Document) -> str:
        return repr([step[name] for name in _LOAD])

    again = {(load(step), step["attempt"] - 1) for step in steps}
    return [
        step
        for step in steps
        if step["kind"] != "prepare"
        if step["status"] == "completed" or (load(step), step["attempt"]) not in again
    ]


def _loads(comparison: Document, whole: str) -> list[Case]:
    return [
        Case("load", step, "open")
        if (whole, step["outcome"]) == ("fail", "inconclusive")
        else Case("load", step, step["outcome"])
        for step in comparison["steps"]
    ]


def _trusted(sound: bool) -> str:
    return "pass" if sound else "inconclusive"
