"""The checks on a step, and the verdict that they add up to. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from iofleet.checks import (
    active_set,
    balance,
    ceilings,
    complete,
    durable_writes,
    generator_cpu,
    integrity,
    littles_law,
    locality,
    prefilled,
    rate,
    reached_drives,
    steady,
)
from iofleet.checks.derived import derive
from iofleet.checks.evidence import Evidence
from iofleet.checks.finding import Finding
from iofleet.checks.limit import likely_limit
from iofleet.checks.step import Step
from iofleet.model import wording
from iofleet.model.summary import Check, Conclusion, Summary, Verdict
from iofleet_agent.contract.messages import ReadBack

_CHECKS: Mapping[str, Callable[[Step], Finding]] = {
    "complete": lambda step: complete.check(step.evidence.conclusion),
    "rate": rate.check,
    "reached_drives": reached_drives.check,
    "prefilled": prefilled.check,
    "active_set": active_set.check,
    "durable_writes": durable_writes.check,
    "steady": steady.check,
    "littles_law": littles_law.check,
    "generator_cpu": generator_cpu.check,
    "ceilings": ceilings.check,
    "locality": locality.check,
    "balance": balance.check,
    "integrity": integrity.check,
}
NAMES: tuple[str, ...] = tuple(_CHECKS)


def judge(evidence: Evidence, waivers: Mapping[str, str]) -> Conclusion:
    """`waivers` holds the user's reason by the check's name."""
    step = Step(evidence)
    found = {name: check(step) for name, check in _CHECKS.items()}
    checks = [finding.named(name, waivers.get(name)) for name, finding in found.items()]
    summary = replace(
        evidence.conclusion.summary, derived=derive(step), limit=likely_limit(step, found)
    )
    return replace(evidence.conclusion, summary=_with_checks(summary, checks))


def judge_unmeasured(conclusion: Conclusion) -> Conclusion:
    """For a step that prepares, or one in which no worker was measured."""
    checks = [complete.check(conclusion).named("complete")]
    return replace(conclusion, summary=_with_checks(conclusion.summary, checks))


def with_read_back(summary: Summary, found: Mapping[str, ReadBack]) -> Summary:
    """`found` is by worker name."""
    checks = [
        integrity.after_read_back(check, found).named(check.name, check.waived)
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
    return "suspect" if any(wording.is_notable(vars(check)) for check in counting) else "valid"
