"""What the result of a campaign with faults opens with: its worst run, and all the others."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from iofleet.model.result import CampaignDocument, StepDocument
from iofleet.model.summary import Impact
from iofleet.render import faults


@dataclass(frozen=True)
class FaultRow:
    """One run of a fault, or the mean of several."""

    steps: list[StepDocument]
    name: str
    # One for each of faults.FIGURE_HEADINGS.
    cells: list[str]
    verdict: str | None


def faulted_steps(campaign: CampaignDocument) -> list[StepDocument]:
    """Those in which a fault began, whether or not it could be measured."""
    return [
        step
        for step in campaign.last_attempts
        if any(action.role == "fault" and action.do for action in step.actions)
    ]


def worst_step(campaign: CampaignDocument) -> StepDocument | None:
    """An invalid step's figures prove nothing, so it leads only if there is no other."""

    def rank(step: StepDocument) -> tuple[bool, tuple[float, ...]]:
        return step.verdict != "invalid", max(map(_severity, step.faults), default=())

    return max(faulted_steps(campaign), key=rank, default=None)


def worst_fault(step: StepDocument) -> Impact | None:
    return max(step.faults, key=_severity, default=None)


def _severity(fault: Impact) -> tuple[float, ...]:
    return (
        fault.recovery_s is None and bool(fault.disturbed_s),
        fault.unhealed_s is not None,
        fault.errors or 0,
        len(fault.lost_workers),
        fault.recovery_s or 0,
        fault.longest_pause_s or 0,
        fault.dip_pct or 0,
    )


def rows_of(campaign: CampaignDocument) -> Iterator[FaultRow]:
    """Each point's mean, if it has repeats, is followed by its runs."""
    left = {step.id: step for step in faulted_steps(campaign)}
    for point in (point for curve in campaign.curves for point in curve.points):
        runs = campaign.runs(point)
        for name, *cells in faults.point_rows(point) if point.repeats > 1 else ():
            yield FaultRow(runs, name, cells, point.verdict)
        for step in runs:
            if left.pop(step.id, None):
                yield from _runs(step)
    for step in left.values():
        yield from _runs(step)


def _runs(step: StepDocument) -> Iterator[FaultRow]:
    unmeasured = [
        Impact(a.name, 0, host=a.host) for a in step.actions if a.role == "fault" and a.do
    ]
    for fault in step.faults or unmeasured:
        yield FaultRow([step], faults.name(fault), faults.cells(fault), step.verdict)
