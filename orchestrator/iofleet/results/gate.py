"""Whether a campaign met its expectations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from iofleet.analysis.expectations import holds, measured
from iofleet.campaigns.store import Campaign, Step

GateOutcome = Literal["pass", "fail", "inconclusive"]


class Expectation(BaseModel):
    step_id: str
    test: str
    bound: str = Field(description="As it stands in the spec.")
    metric: str
    measured: float | None = Field(description="In IOPS, bytes per second or µs.")
    outcome: GateOutcome


class Gate(BaseModel):
    outcome: GateOutcome
    expectations: list[Expectation]


def gate_of(campaign: Campaign, steps: Sequence[Step]) -> Gate | None:
    """Only a figure that can be believed passes or fails; without one the gate is inconclusive."""
    bounds = {test.name: test.expect for test in campaign.spec.tests}
    if not any(bounds.values()):
        return None
    expectations = []
    for step in steps:
        if step.plan.kind != "measure" or step.status != "completed" or step.summary is None:
            continue
        for bound in bounds[step.plan.test]:
            value = measured(step.summary, bound)
            outcome: GateOutcome = "inconclusive"
            if value is not None and step.summary.verdict != "invalid":
                outcome = "pass" if holds(bound, value) else "fail"
            expectations.append(
                Expectation(
                    step_id=step.id,
                    test=step.plan.test,
                    bound=bound.text,
                    metric=bound.metric,
                    measured=value,
                    outcome=outcome,
                )
            )
    outcomes = {expectation.outcome for expectation in expectations}
    if campaign.status != "completed" or "inconclusive" in outcomes:
        return Gate(outcome="inconclusive", expectations=expectations)
    return Gate(outcome="fail" if "fail" in outcomes else "pass", expectations=expectations)
