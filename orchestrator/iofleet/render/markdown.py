"""A result or a comparison as Markdown, for a merge request or a pipeline's summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from iofleet.compare.outcome import ResultOutcome
from iofleet.model import wording
from iofleet.model.comparison import Comparison, Side
from iofleet.model.figures import Figures, due_differs
from iofleet.model.result import CampaignDocument, StepDocument
from iofleet.render import comparisons, faults, findings, phrases, scopes, speeds

MEDIA_TYPE = "text/markdown"
_LATENCIES = ("mean", "p99")


def of_campaign(campaign: CampaignDocument, outcome: ResultOutcome) -> str:
    gate = campaign.gate
    ending = campaign.status if campaign.exit_code is None else f"{campaign.status}, {outcome}"
    blocks = [f"## {_text(campaign.name)}: {ending}", _about(campaign), _text(campaign.error or "")]
    steps = [step for step in campaign.last_attempts if step.kind == "measure"]
    headings = ("step", ">IOPS", ">bandwidth", ">mean", ">p99", "verdict")
    blocks += [_table(headings, (row for s in steps for row in _step_rows(s)))] if steps else []
    if any(due_differs(step.main, name) for step in steps for name in _LATENCIES):
        blocks.append(phrases.DUE_NOTE)
    blocks += scopes.sentences(steps)
    felt = [
        (phrases.step_label(step), faults.heading(fault), *faults.cells(fault))
        for step in steps
        for fault in step.faults
    ]
    blocks += [_table(("step", "fault", *faults.FIGURE_HEADINGS), felt)] if felt else []
    blocks.append(_items(m.sentence for step in steps for m in faults.mishaps(step.actions)))
    checks = [c.check for group in findings.grouped(campaign.last_attempts) for c in group.cases]
    blocks.append(
        _items(f"{c.outcome}, {c.name}: {findings.detail(c)}" for c in checks if c.notable)
    )
    blocks.append(_items(f"{c.test}: {c.answer}" for c in campaign.curves if c.answer))
    if gate and gate.expectations:
        rows = [(e.test, comparisons.expectation(e), e.outcome) for e in gate.expectations]
        blocks += ["### Expectations", _table(("test", "bound", "outcome"), rows)]
    if gate and gate.baseline:
        blocks += _compared(gate.baseline, "###")
    return _joined(blocks)


def of_comparison(comparison: Comparison) -> str:
    heading, *rest = _compared(comparison, "##")
    return _joined([heading, _about(comparison.new), *rest])


def of_no_result(why: str) -> str:
    return _joined(["## iofleet: no result", _text(why)])


def _step_rows(step: StepDocument) -> list[list[str]]:
    label, cells = phrases.step_label(step), _cells(step.main)
    judged = scopes.judged(step.verdict, step.scope)
    verdict = judged if step.status == "completed" and judged else step.status
    parts = phrases.parts(step) if step.groups else phrases.apart(step)
    return [
        [label, phrases.missed_rate([step]) or cells[0], *cells[1:], verdict],
        *([f"{step.test}: {name}", *_cells(own), ""] for name, own in parts.items()),
    ]


def _cells(figures: Figures | None) -> list[str]:
    if figures is None:
        return [wording.NOTHING] * (2 + len(_LATENCIES))
    cells = [wording.iops(figures.iops), wording.bandwidth(figures.bytes_per_s)]
    for name in _LATENCIES:
        own = wording.latency(figures.latency_us.get(name))
        due_us = figures.differing_due_us().get(name)
        cells.append(f"{own} ({wording.latency(due_us)} {wording.DUE})" if due_us else own)
    return cells


def _compared(comparison: Comparison, level: str) -> list[str]:
    base, steps = comparison.base, comparison.steps
    blocks = [
        f"{level} Against {_text(base.name)} ({_text(base.id)}): {comparison.outcome}",
        _text(comparison.detail),
        _text(speeds.conclusion(comparison)),
        _table(speeds.HEADINGS, said) if (said := speeds.rows(comparison)) else "",
        _table(comparisons.CHANGE_HEADINGS, comparisons.change_rows(steps)),
        *comparisons.notes(comparison),
        _items(f"{step.label}: {step.detail}" for step in steps if step.outcome != "pass"),
    ]
    if comparison.environment:
        rows = comparisons.difference_rows(comparison.environment)
        blocks.append(_table(("what differs", "baseline", "new"), rows))
    return blocks


def _about(campaign: CampaignDocument | Side) -> str:
    tags = (f"{name}={value}" for name, value in campaign.tags.items())
    return _text(" · ".join([f"Campaign {campaign.id}", *tags]))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that starts with ">" is aligned to the right."""
    lines = [
        [heading.lstrip(">") for heading in headings],
        ["---:" if heading.startswith(">") else "---" for heading in headings],
        *([_text(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _items(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines)


def _joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"


def _text(words: str) -> str:
    one_line = re.sub(r"[\x00-\x20\x7f-\x9f]+", " ", words)
    return re.sub(r"[\\`*\[\]<>|~&#@$!]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line)
