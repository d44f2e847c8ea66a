"""Whether a campaign met its expectations and its baseline."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.analysis.expectations import at_least, measured, meets, unspoken_for
from iofleet.compare.subjects import is_from_due
from iofleet.model.campaign import Campaign
from iofleet.model.comparison import Comparison, Outcome
from iofleet.model.result import Curve, Expectation, Gate
from iofleet.model.step import Step


def gate_of(
    campaign: Campaign,
    steps: Sequence[Step],
    curves: Sequence[Curve],
    comparison: Comparison | None,
) -> Gate | None:
    """Only a figure that can be believed passes or fails; without one the gate is inconclusive."""
    bounds = {test.name: test.expect for test in campaign.spec.tests}
    if not (campaign.baseline_id or any(t.expect or t.search for t in campaign.spec.tests)):
        return None
    expectations = [_limit_met(curve) for curve in curves if curve.answer]
    answers = {step_id for curve in curves if curve.best for step_id in curve.best.step_ids}
    for step in steps:
        if step.plan.kind != "measure" or step.status != "completed" or step.summary is None:
            continue
        # Of a search, only the answer is held to the bounds.
        if step.plan.level and step.id not in answers:
            continue
        for bound in bounds[step.plan.test]:
            value, met = measured(step.summary, bound), meets(step.summary, bound)
            outcome: Outcome = "inconclusive"
            if met is not None and step.summary.verdict != "invalid":
                outcome = "pass" if met else "fail"
            expectations.append(
                Expectation(
                    step_id=step.id,
                    test=step.plan.test,
                    bound=f"{bound.group} {bound.text}" if bound.group else bound.text,
                    metric=bound.metric,
                    measured=value,
                    at_least=at_least(step.summary, bound),
                    lost_workers=unspoken_for(step.summary, bound.metric),
                    from_due=is_from_due(step.summary, bound.metric, bound.group, bound.direction),
                    outcome=outcome,
                )
            )
    return Gate(
        outcome=_outcome(campaign, expectations, comparison),
        expectations=expectations,
        baseline_id=campaign.baseline_id,
        baseline=comparison,
    )


def _outcome(
    campaign: Campaign, expectations: Sequence[Expectation], comparison: Comparison | None
) -> Outcome:
    """What can't be trusted outranks a failure. Noise that leaves another load open does not."""
    outcomes = {expectation.outcome for expectation in expectations}
    if campaign.status != "completed" or "inconclusive" in outcomes:
        return "inconclusive"
    if campaign.baseline_id and not (comparison and comparison.trustworthy):
        return "inconclusive"
    if "fail" in outcomes:
        return "fail"
    return comparison.outcome if comparison else "pass"


def _limit_met(curve: Curve) -> Expectation:
    point = curve.best or curve.points[0]
    outcome: Outcome = "pass" if curve.best else "fail"
    return Expectation(
        step_id=point.step_ids[-1],
        test=curve.test,
        bound="a load within latency_limit",
        metric="iops",
        measured=curve.best.iops if curve.best else None,
        outcome="inconclusive" if point.verdict == "invalid" else outcome,
    )
