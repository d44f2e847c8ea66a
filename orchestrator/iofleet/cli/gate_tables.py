"""A gate and a comparison as tables."""

from __future__ import annotations

from collections.abc import Mapping

from iofleet.cli.terminal import marked, show, show_table, style_of
from iofleet.model.comparison import Comparison
from iofleet.model.result import Gate, StepDocument
from iofleet.render import comparisons


def show_gate(gate: Gate, steps: Mapping[str, StepDocument]) -> None:
    unmet = [each for each in gate.expectations if each.outcome != "pass"]
    for each in unmet:
        heading = f"#{steps[each.step_id].number} {each.test}"
        line = f"{heading}: {comparisons.expectation(each)} ({each.outcome})"
        show(line, style_of(each.outcome))
    if count := len(gate.expectations):
        show(f"Expectations: {count - len(unmet)} of {count} held")
    if gate.baseline:
        show_comparison(gate.baseline)
    show(f"Gate: {gate.outcome}", style_of(gate.outcome))


def show_comparison(comparison: Comparison) -> None:
    base, new = comparison.base, comparison.new
    show(f"{new.name} · {new.id} against {base.name} · {base.id}", "bold")
    rows = comparisons.change_rows(comparison.steps)
    show_table(
        comparisons.CHANGE_HEADINGS, ([*row[:-1], marked(row[-1])] for row in rows), [">tolerance"]
    )
    for note in comparisons.notes(comparison):
        show(note, "dim")
    if comparison.environment:
        show()
        rows = comparisons.difference_rows(comparison.environment)
        show_table(("what differs", "baseline", "new"), rows)
    show()
    for step in comparison.steps:
        if step.outcome != "pass":
            show(f"{step.label}: {step.detail}", style_of(step.outcome))
    show(
        f"Baseline: {comparison.outcome}. {comparison.detail}",
        style_of(comparison.outcome),
    )
