"""What the checks found, said once for all the steps that it is true of."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from iofleet.model import grouping, wording
from iofleet.model.result import CampaignDocument, StepDocument
from iofleet.model.summary import CHECK_NAMES, Check
from iofleet.render import phrases

_OUTCOMES = ("fail", "warn", "pass", "skipped")
# A number that is no part of a name, with any unit that depends on its size.
_FIGURE = re.compile(r"(?<![\w./:#@-])[-+]?\d[\d,.]*(?![\w/:-])(?: (?:[µm]?s|[kKMGT]i?B)\b)?")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`])")
_MOST_CASES = 4
_MOST_NAMES = 32


@dataclass
class FindingGroup:
    # That of its first step.
    check: Check
    numbers: list[int] = field(default_factory=list)
    # Whether all of its steps have the same detail.
    alike: bool = True
    # Its steps again, parted wherever more than the figures differ: other workers, hosts or drives
    # are named, or another cause. Each has only the sentences that those before it lack.
    cases: list[FindingGroup] = field(default_factory=list)

    @property
    def where(self) -> str:
        steps = wording.step_numbers(self.numbers)
        return steps if self.alike else f"{steps}, as in #{self.numbers[0]}"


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
    found = [(step.number, check) for step in steps for check in step.checks]
    kinds = grouping.grouped(found, lambda f: (f[1].outcome, f[1].name, f[1].waived, f[1].notable))
    groups = [replace(_group(own), cases=_cases(own)) for own in kinds.values()]
    return sorted(groups, key=lambda group: _rank(group.check))


def _group(found: Sequence[tuple[int, Check]]) -> FindingGroup:
    first = found[0][1]
    alike = all(check.detail == first.detail for _, check in found)
    return FindingGroup(first, [number for number, _ in found], alike)


def _cases(found: Sequence[tuple[int, Check]]) -> list[FindingGroup]:
    if not found[0][1].notable:
        return [_group(found)]
    cases = []
    said: set[str] = set()
    for own in grouping.grouped(found, lambda f: _form(f[1].detail)).values():
        case = _group(own)
        first, *rest = _SENTENCE_END.split(case.check.detail)
        fresh = [sentence for sentence in rest if sentence not in said]
        said.update(rest)
        names = dict.fromkeys(name for _, check in own for name in check.at_fault)
        also = _unnamed(list(names), case.check.detail)
        cases.append(
            replace(case, check=replace(case.check, detail=" ".join([first, *also, *fresh])))
        )
    return cases


def _unnamed(names: Sequence[str], detail: str) -> list[str]:
    """A sentence on those that the detail leaves out, if there are any."""
    left = [
        name
        for name in names
        if not (name in detail and re.search(rf"(?<![\w/-]){re.escape(name)}(?![\w/-])", detail))
    ]
    return [f"Also at fault: {wording.some(left, _MOST_NAMES)}."] if left else []


def _form(detail: str) -> str:
    return _FIGURE.sub("#", detail)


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
    """The detail of each case and, unless that is true of all `steps`, which it is of."""
    said = [_located(case, steps) for case in group.cases[:_MOST_CASES]]
    if rest := sorted(n for case in group.cases[_MOST_CASES:] for n in case.numbers):
        said.append(f"For {wording.step_numbers(rest)}, see the quality controls.")
    return " ".join(said)


def _located(group: FindingGroup, steps: int) -> str:
    if group.alike and len(group.numbers) == steps:
        return group.check.detail
    where = "every step" if len(group.numbers) == steps else wording.step_numbers(group.numbers)
    example = "" if group.alike else f", such as #{group.numbers[0]}"
    return f"In {where}{example}: {group.check.detail}"
