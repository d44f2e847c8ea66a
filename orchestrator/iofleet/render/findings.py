"""What the checks found, said once for all the steps that it is true of."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from iofleet.model import grouping
from iofleet.model.result import StepDocument
from iofleet.model.summary import Check


@dataclass
class FindingGroup:
    # That of its first step.
    check: Check
    numbers: list[int] = field(default_factory=list)
    # Whether all of its steps have the same detail.
    alike: bool = True


def grouped(
    steps: Iterable[StepDocument], first: Sequence[str] = ("fail", "warn", "skipped")
) -> list[FindingGroup]:
    """Each outcome of each check once. The outcomes in `first` lead, in that order."""
    groups: dict[object, FindingGroup] = {}
    for step in steps:
        for check in step.checks:
            kind = (check.outcome, check.name, check.waived, check.notable)
            group = groups.setdefault(kind, FindingGroup(check))
            group.numbers.append(step.number)
            group.alike &= check.detail == group.check.detail
    rank = {outcome: index for index, outcome in enumerate(first)}
    return sorted(groups.values(), key=lambda group: rank.get(group.check.outcome, len(rank)))


def limits(steps: Iterable[StepDocument]) -> dict[str, list[int]]:
    """The numbers of the steps that each likely limit is said of."""
    alike = grouping.grouped(steps, lambda step: step.limit)
    return {limit: [step.number for step in own] for limit, own in alike.items() if limit}


def detail(check: Check) -> str:
    return check.detail + (f" Waived: {check.waived}" if check.waived else "")
