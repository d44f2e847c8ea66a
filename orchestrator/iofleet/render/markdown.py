"""A result or a comparison as Markdown, for a merge request or a pipeline's summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from iofleet.compare import exit_codes
from iofleet.model import wording
from iofleet.render import comparisons

Document = Mapping[str, Any]
_LATENCIES = ("mean", "p99")


def of_campaign(campaign: Document) -> str:
    gate = campaign["gate"]
    outcome = campaign["status"]
    if campaign["exit_code"] is not None:
        code = exit_codes.code_for(campaign, strict=campaign.get("strict", False))
        outcome += f", {exit_codes.MEANINGS[code]} (exit code {code})"
    blocks = [f"## {_text(campaign['name'])}: {outcome}", _about(campaign)]
    blocks += [_text(campaign["error"])] if campaign["error"] else []
    steps = comparisons.last_attempts(campaign["steps"])
    headings = ("step", ">IOPS", ">bandwidth", ">mean", ">p99", "verdict")
    blocks += [_table(headings, map(_step_row, steps))] if steps else []
    if any(wording.due_differs(step["total"], name) for step in steps for name in _LATENCIES):
        blocks.append(wording.DUE_NOTE)
    counted = exit_codes.standing_steps(campaign["steps"])
    findings = [each for each in wording.findings(counted) if each["notable"]]
    blocks.append(
        _items(
            f"{each['outcome']}, {each['name']}: {each['detail']}"
            + (f" Waived: {each['waived']}" if each["waived"] else "")
            for each in findings
        )
    )
    blocks.append(_items(f"{c['test']}: {c['answer']}" for c in campaign["curves"] if c["answer"]))
    if gate and gate["expectations"]:
        rows = [(e["test"], comparisons.expectation(e), e["outcome"]) for e in gate["expectations"]]
        blocks += ["### Expectations", _table(("test", "bound", "outcome"), rows)]
    if gate and gate["baseline"]:
        blocks += _compared(gate["baseline"], "###")
    return _joined(blocks)


def of_comparison(comparison: Document) -> str:
    heading, *rest = _compared(comparison, "##")
    return _joined([heading, _about(comparison["new"]), *rest])


def of_no_result(why: str) -> str:
    return _joined(["## iofleet: no result", _text(why)])


def _step_row(step: Document) -> list[str]:
    total = step["total"] or {"latency_us": {}}
    missed = wording.missed_rate([step])

    def latency(name: str) -> str:
        own = wording.latency(total["latency_us"].get(name))
        if not wording.due_differs(step["total"], name):
            return own
        return f"{own} ({wording.latency(total['due_latency_us'][name])} {wording.DUE})"

    return [
        comparisons.step_label(step),
        missed or wording.iops(total.get("iops")),
        wording.bandwidth(total.get("bytes_per_s")),
        *map(latency, _LATENCIES),
        step["verdict"] if step["status"] == "completed" else step["status"],
    ]


def _compared(comparison: Document, level: str) -> list[str]:
    base, steps = comparison["base"], comparison["steps"]
    blocks = [
        f"{level} Against {_text(base['name'])} ({_text(base['id'])}): {comparison['outcome']}",
        _text(comparison["detail"]),
        _table(comparisons.CHANGE_HEADINGS, comparisons.change_rows(steps)),
        *comparisons.notes(comparison),
        _items(f"{step['label']}: {step['detail']}" for step in steps if step["outcome"] != "pass"),
    ]
    if comparison["environment"]:
        rows = comparisons.difference_rows(comparison["environment"])
        blocks.append(_table(("what differs", "baseline", "new"), rows))
    return blocks


def _about(campaign: Document) -> str:
    tags = (f"{name}={value}" for name, value in campaign["tags"].items())
    return _text(" · ".join([f"Campaign {campaign['id']}", *tags]))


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
