"""The checks on a step, and the verdict that they add up to. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module

from iofleet.checks import complete, integrity
from iofleet.checks.before_faults import before_faults, fault_at
from iofleet.checks.check_result import CheckResult, skipped
from iofleet.checks.derived import derive
from iofleet.checks.evidence import Evidence
from iofleet.checks.limit import likely_limit
from iofleet.checks.measured_step import MeasuredStep
from iofleet.checks.waivers import Waivers
from iofleet.model.summary import CHECK_NAMES, Check, Conclusion, Summary, Verdict
from iofleet_agent.contract.messages import ReadBack

_CHECKS: Mapping[str, Callable[[MeasuredStep], CheckResult]] = {
    name: import_module(f"{__name__}.{name}").check for name in CHECK_NAMES
}
# These need no undisturbed load.
_OF_THE_SET_UP = ("prefilled", "integrity")
_TOO_EARLY = "It needs some of the window before the first fault; raise the fault's `at`."


def judge(evidence: Evidence, waivers: Waivers) -> Conclusion:
    if fault_at(evidence) is not None:
        return _judge_with_faults(evidence, waivers)
    step = MeasuredStep(evidence)
    found = {name: check(step) for name, check in _CHECKS.items()}
    checks = [waivers.applied(result.named(name)) for name, result in found.items()]
    summary = replace(
        evidence.conclusion.summary,
        scope=step.scope,
        derived=derive(step),
        limit=likely_limit(step, found),
    )
    return replace(evidence.conclusion, summary=_with_checks(summary, checks))


def _judge_with_faults(evidence: Evidence, waivers: Waivers) -> Conclusion:
    """Without derived figures or a likely limit, which would hold for only a part of it."""
    before = before_faults(evidence)
    step = MeasuredStep(before or evidence)
    found = {
        name: check(step) if before or name in _OF_THE_SET_UP else skipped(_TOO_EARLY)
        for name, check in _CHECKS.items()
    }
    earlier = before.conclusion if before else None
    found["complete"] = complete.with_faults(evidence.conclusion, earlier)
    checks = [waivers.applied(result.named(name)) for name, result in found.items()]
    summary = replace(evidence.conclusion.summary, scope=step.scope if before else None)
    return replace(evidence.conclusion, summary=_with_checks(summary, checks))


def judge_unmeasured(conclusion: Conclusion) -> Conclusion:
    """For a step that prepares, or one in which no worker was measured."""
    checks = [complete.of_conclusion(conclusion).named("complete")]
    return replace(conclusion, summary=_with_checks(conclusion.summary, checks))


def with_read_back(
    summary: Summary, found: Mapping[str, ReadBack], waivers: Waivers, unread_targets: int = 0
) -> Summary:
    """`found` is by worker name."""
    checks = [
        waivers.applied(integrity.after_read_back(check, found, unread_targets).named(check.name))
        if check.name == "integrity"
        else check
        for check in summary.checks
    ]
    return _with_checks(summary, checks) if checks else summary


def _with_checks(summary: Summary, checks: list[Check]) -> Summary:
    return replace(summary, checks=checks, verdict=_verdict(checks))


def _verdict(checks: Sequence[Check]) -> Verdict:
    counting = [check for check in checks if check.waived is None]
    if any(check.outcome == "fail" for check in counting):
        return "invalid"
    return "suspect" if any(check.notable for check in counting) else "valid"
