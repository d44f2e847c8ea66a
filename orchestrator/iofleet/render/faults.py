"""Faults and actions in words, for terminals, pages and files alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from iofleet.model import wording
from iofleet.model.result import ActionDocument, Point, PointFault
from iofleet.model.summary import Impact, Period

# A heading that starts with ">" is aligned to the right.
FIGURE_HEADINGS = (">dip", ">longest pause", ">recovery", ">healed", ">I/O errors")
_FIELDS = {
    "dip": "dip_pct",
    "longest_pause": "longest_pause_s",
    "recovery": "recovery_s",
    "healed": "healed_s",
    "errors": "errors",
}
_LATENCIES = ("mean", "p99", "max")
_OUTPUT_LINES = 5
_UNMEASURED = "too little load was measured before or after it to tell what it did"


def name(fault: Impact | PointFault) -> str:
    return f"{fault.text} on {fault.host}"


def heading(fault: Impact) -> str:
    """Such as "stop-osd on node2 at 30 s, undone after 60 s"."""
    undone = "" if fault.undone_s is None else f", undone after {_time(fault.undone_s)}"
    return f"{name(fault)} at {fault.offset_s:z.0f} s{undone}"


def cells(fault: Impact) -> list[str]:
    """One for each of FIGURE_HEADINGS."""
    said = {metric: wording.metric(metric, getattr(fault, key)) for metric, key in _FIELDS.items()}
    if fault.longest_pause_s is None and fault.dip_pct is not None:
        said["longest_pause"] = "none seen"
    if fault.recovery_s is None and fault.disturbed_s:
        said["recovery"] = "not recovered"
    if fault.recovery_s is not None:
        said["recovery"] += _without(len(fault.lost_workers))
    if fault.unhealed_s is not None:
        said["healed"] = "not healed"
    return list(said.values())


def _without(lost: int) -> str:
    return f" without {wording.count(lost, 'lost worker')}" if lost else ""


def sentence(fault: Impact) -> str:
    """All of its figures, without a full stop."""
    return f"{heading(fault)}: {'; '.join(clauses(fault))}"


def clauses(fault: Impact) -> list[str]:
    said = [_UNMEASURED]
    if fault.dip_pct is not None:
        pause = wording.metric("longest_pause", fault.longest_pause_s or 0)
        said = [_dip(fault), f"longest pause: {pause}", recovery(fault)]
    if fault.healed_s is not None:
        said.append(f"the back end had healed after {_time(fault.healed_s)}")
    elif fault.unhealed_s is not None:
        said.append(f"the back end had not healed after {_time(fault.unhealed_s)}")
    if fault.errors is not None:
        said.append(wording.count(fault.errors, "I/O error") if fault.errors else "no I/O errors")
    if lost := fault.lost_workers:
        said.append(f"{wording.count(len(lost), 'worker')} lost ({wording.some(lost)})")
    return said


def _dip(fault: Impact) -> str:
    if not round(fault.dip_pct or 0):
        return f"IOPS held at {wording.iops(fault.baseline_iops)}"
    return (
        f"IOPS dipped by {fault.dip_pct:.0f}%, from {wording.iops(fault.baseline_iops)} "
        f"to {wording.iops(fault.lowest_iops)}"
    )


def recovery(fault: Impact) -> str:
    """Of a fault that was measured. It names the stretches if the load was back in between."""
    spans = fault.disturbed_s
    if not spans:
        return f"{'the other workers were' if fault.lost_workers else 'the load was'} not disturbed"
    words = f"not recovered after {_time(spans[-1][1])}"
    if fault.recovery_s is not None:
        who = "the other workers " if fault.lost_workers else ""
        words = f"{who}recovered after {_time(fault.recovery_s)}"
    if len(spans) == 1 and spans[0][0] <= 1:
        return words
    return f"{words} (disturbed {wording.some([f'{a:.0f}–{b:.0f} s' for a, b in spans], 4)})"


def _time(seconds: float) -> str:
    return wording.metric("recovery", seconds)


def periods(fault: Impact) -> dict[str, Period]:
    named = {"before": fault.before, "during": fault.during, "after": fault.after}
    return {label: period for label, period in named.items() if period}


def period_table(fault: Impact) -> tuple[list[str], list[list[str]]]:
    """Its headings and rows. A set rate adds the latencies from when each I/O was due."""
    found = periods(fault)
    due = _LATENCIES[:2] if any(period.due_latency_us for period in found.values()) else ()
    headings = ["period", ">time", ">IOPS", *(f">{each}" for each in _LATENCIES)]
    rows = [
        [
            label,
            f"{period.from_s:z.0f}–{period.to_s:.0f} s",
            wording.iops(period.iops),
            *(wording.latency(period.latency_us.get(each)) for each in _LATENCIES),
            *(wording.latency((period.due_latency_us or {}).get(each)) for each in due),
        ]
        for label, period in found.items()
    ]
    return [*headings, *(f">{each} {wording.DUE}" for each in due)], rows


def point_rows(point: Point) -> list[list[str]]:
    """For each fault its name, and a mean with its 95% interval for each of FIGURE_HEADINGS."""

    def cell(fault: PointFault, metric: str, key: str) -> str:
        mean, interval = wording.metric(metric, getattr(fault, key)), fault.ci95.get(key)
        low, high = (
            wording.metric(metric, end) if end >= 0.05 else "0" for end in interval or (0, 0)
        )
        said = mean if low == high else f"{mean} ({low} to {high})"
        of_survivors = metric == "recovery" and fault.recovery_s is not None
        return said + _without(fault.lost_workers) * of_survivors

    return [[name(f), *(cell(f, *each) for each in _FIELDS.items())] for f in point.faults]


@dataclass(frozen=True)
class Mishap:
    """An action that was refused, or one of its commands that failed."""

    sentence: str
    # The last lines that the command wrote.
    output: list[str]


def mishaps(actions: Sequence[ActionDocument]) -> Iterator[Mishap]:
    for action in actions:
        kind = "fault" if action.role == "fault" else f"{action.role} hook"
        what = f"{kind} {action.name} on {action.host}"
        if action.refusal:
            yield Mishap(f"The {what} was refused: {action.refusal}", [])
        for subject, command in (
            (f"The {what}", action.do),
            (f"The undo of the {what}", action.undo),
        ):
            if command and command.error:
                lines = command.output.strip().splitlines()[-_OUTPUT_LINES:]
                yield Mishap(f"{subject} failed: {command.error}", lines)
