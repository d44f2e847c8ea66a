"""A gate and a comparison in words, for terminals, pages and files alike."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.compare.exit_codes import standing_steps
from iofleet.compare.phrases import Document, figure_name, interval
from iofleet.model import wording

CHANGE_HEADINGS = (
    *("load", "figure", ">baseline", ">new", ">change", ">interval", ">tolerance", "outcome"),
)
_OF_REPEATS = (
    "A comparison counts each run once: its figures are the geometric means of the repeats, where "
    "a result pools their I/Os."
)


def change_rows(steps: Sequence[Document]) -> list[list[str]]:
    """The outcome of a figure that doesn't decide stands in brackets."""
    rows = []
    for step in steps:
        own = [
            [
                figure_name(each),
                *(wording.metric(each["metric"], each[side]) for side in ("base", "new")),
                f"{each['change_pct']:+.1f}%",
                interval(each),
                f"{each['tolerance_pct']:g}%",
                each["outcome"] if each["decides"] else f"({each['outcome']})",
            ]
            for each in step["changes"]
        ] or [[wording.NOTHING] * 6 + [step["outcome"]]]
        rows += [["" if index else step["label"], *row] for index, row in enumerate(own)]
    return rows


def difference_rows(differences: Sequence[Document]) -> list[list[str]]:
    return [[d[key] or wording.NOTHING for key in ("what", "base", "new")] for d in differences]


def notes(comparison: Document) -> list[str]:
    """What a reader needs to know of the figures in its table."""
    steps = comparison["steps"]
    repeated = any(step[side][1:] for step in steps for side in ("base_step_ids", "new_step_ids"))
    due = any(each["from_due"] for step in steps for each in step["changes"])
    return [_OF_REPEATS] * repeated + [wording.DUE_NOTE] * due


def measured(found: Document) -> str:
    if (found["metric"], found["measured"]) == ("longest_pause", None):
        return "none seen" + (", but not ruled out" if found["outcome"] == "inconclusive" else "")
    value = wording.metric(found["metric"], found["measured"])
    return f"{value} {wording.DUE}" if found["from_due"] else value


def expectation(found: Document) -> str:
    result = measured(found)
    if found["measured"] is not None:
        result = f"measured {result}"
    return f"expected {found['bound']}, {'found none' if result == wording.NOTHING else result}"


def step_label(step: Document) -> str:
    """The same from run to run, so that a pipeline can follow it."""
    repeat = f", repeat {step['repeat']}" if step["repeat"] > 1 else ""
    probe = ", probe" if step["kind"] == "probe" else ""
    return f"{step['test']} ({wording.load(step['params'], step['swept'])}{probe}{repeat})"


def last_attempts(steps: Sequence[Document]) -> list[Document]:
    """The measuring steps, without those that a later attempt stands in for."""
    return [step for step in standing_steps(steps) if step["kind"] == "measure"]
