"""Each event that was posted, with the step that it fell in and what it did there. No I/O."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from iofleet.model.result import EventDocument
from iofleet.model.step import Step
from iofleet.render import phrases

# An impact's offset is rounded to a millisecond.
_ROUNDING_S = 0.002


@dataclass(frozen=True)
class EventRow:
    event: EventDocument
    step_number: int | None
    effect: str


def event_rows(events: Sequence[EventDocument], steps: Sequence[Step]) -> list[EventRow]:
    return [_row(event, steps) for event in events]


def _row(event: EventDocument, steps: Sequence[Step]) -> EventRow:
    step = next((each for each in reversed(steps) if each.started_at <= event.at), None)
    if step is None or (step.finished_at or event.at) < event.at:
        return EventRow(event, None, "no step was running")
    if step.summary and step.warmed_at is not None:
        offset_s = event.at - step.warmed_at
        for impact in step.summary.events:
            if impact.text == event.text and abs(impact.offset_s - offset_s) < _ROUNDING_S:
                return EventRow(event, step.number, phrases.effect(impact))
    return EventRow(event, step.number, "its effect was not measured")
