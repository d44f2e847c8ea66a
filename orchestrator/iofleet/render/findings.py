"""What the checks found, said once for all the steps that it is true of."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from iofleet.model import grouping, wording
from iofleet.model.result import CampaignDocument, StepDocument
from iofleet.model.summary import CHECK_NAMES, Check
from iofleet.render import phrases

_OUTCOMES = ("fail", "warn", "pass", "skipped")


@dataclass
class FindingGroup:
    # That of its first step.
    check: Check
    numbers: list[int] = field(default_factory=list)
    # Whether all of its steps have the same detail.
    alike: bool = True


def ordered(checks: Iterable[Check]) -> list[Check]:
    """The likeliest cause first, and what has no bearing on the verdict last."""
    return sorted(checks, key=_rank)


def causes(checks: Iterable[Check]) -> list[Check]:
    """Those that keep a step from being valid, the likeliest cause first."""
    return ordered(check for check in checks if check.notable and not check.waived)


def _rank(check: Check) -> tuple[int, ...]:
    # A degraded or scrubbing back end explains the other findings, unless workers are missing.
    leaders = ("complete" if check.outcome == "fail" else "", "back_end") if check.notable else ()
    return (
        not check.notable,
        check.notable and bool(check.waived),
        _place(check.name, leaders),
        _place(check.outcome, _OUTCOMES),
        _place(check.name, CHECK_NAMES),
    )


def _place(word: str, order: tuple[str, ...]) -> int:
    """A newer orchestrator may know words that we don't."""
    return order.index(word) if word in order else len(order)


def grouped(steps: Iterable[StepDocument]) -> list[FindingGroup]:
    """Each outcome of each check once, in the order of `ordered`."""
    groups: dict[object, FindingGroup] = {}
    for step in steps:
        for check in step.checks:
            kind = (check.outcome, check.name, check.waived, check.notable)
            group = groups.setdefault(kind, FindingGroup(check))
            group.numbers.append(step.number)
            group.alike &= check.detail == group.check.detail
    return sorted(groups.values(), key=lambda group: _rank(group.check))


def notable_steps(campaign: CampaignDocument) -> list[StepDocument]:
    """Those that are on no curve, and the marked points of the curves."""
    marked = [
        campaign.by_id[point.step_ids[-1]]
        for curve in campaign.curves
        for point in curve.points
        if len(curve.points) == 1
        or curve.peak is None
        or set(phrases.marks(curve, point)) - {"over the limit"}
    ]
    return sorted([*campaign.singles, *marked], key=lambda step: step.number)


def limits(steps: Iterable[StepDocument]) -> dict[str, list[int]]:
    """The numbers of the steps that each likely limit is said of."""
    alike = grouping.grouped(steps, lambda step: step.limit)
    return {limit: [step.number for step in own] for limit, own in alike.items() if limit}


def detail(check: Check) -> str:
    return check.detail + (f" Waived: {check.waived}" if check.waived else "")


def located(group: FindingGroup, steps: int) -> str:
    """Its detail and, unless that is true of all `steps`, which it is of."""
    if group.alike and len(group.numbers) == steps:
        return group.check.detail
    where = "every step" if len(group.numbers) == steps else wording.step_numbers(group.numbers)
    example = "" if group.alike else f", such as #{group.numbers[0]}"
    return f"In {where}{example}: {group.check.detail}"
