"""A gate and a comparison in words, for terminals, pages and files alike."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.model import wording
from iofleet.model.comparison import Comparison, Difference, StepComparison
from iofleet.model.result import Expectation
from iofleet.render import phrases

CHANGE_HEADINGS = (
    *("load", "figure", ">baseline", ">new", ">change", ">interval", ">tolerance", "outcome"),
)
_OF_REPEATS = (
    "A comparison counts each run once: its figures are the geometric means of the repeats, where "
    "a result pools their I/Os."
)


def change_rows(steps: Sequence[StepComparison]) -> list[list[str]]:
    """The outcome of a figure that doesn't decide stands in brackets."""
    rows = []
    for step in steps:
        own = [
            [
                each.figure_name,
                *(wording.metric(each.metric, value) for value in (each.base, each.new)),
                f"{each.change_pct:+.1f}%",
                each.interval_text,
                f"{each.tolerance_pct:g}%",
                each.outcome if each.decides else f"({each.outcome})",
            ]
            for each in step.changes
        ] or [[wording.NOTHING] * 6 + [step.outcome]]
        rows += [["" if index else step.label, *row] for index, row in enumerate(own)]
    return rows


def difference_rows(differences: Sequence[Difference]) -> list[list[str]]:
    return [[cell or wording.NOTHING for cell in (d.what, d.base, d.new)] for d in differences]


def notes(comparison: Comparison) -> list[str]:
    """What a reader needs to know of the figures in its table."""
    steps = comparison.steps
    repeated = any(step.base_step_ids[1:] or step.new_step_ids[1:] for step in steps)
    due = any(each.from_due for step in steps for each in step.changes)
    return [_OF_REPEATS] * repeated + [phrases.DUE_NOTE] * due


def measured(found: Expectation) -> str:
    if (found.metric, found.measured) == ("longest_pause", None):
        return "none seen" + (", but not ruled out" if found.outcome == "inconclusive" else "")
    value = wording.metric(found.metric, found.measured)
    return f"{value} {wording.DUE}" if found.from_due else value


def expectation(found: Expectation) -> str:
    result = measured(found)
    if found.measured is not None:
        result = f"measured {result}"
    return f"expected {found.bound}, {'found none' if result == wording.NOTHING else result}"
