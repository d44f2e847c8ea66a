"""A running step at this moment. Progress, pages and metrics all take its phase from here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from iofleet.engine.live.silence import Silence, silences
from iofleet.model.campaign import Campaign
from iofleet.model.members import Member
from iofleet.model.step import Step
from iofleet.store.assignments import AssignmentState, progress_of_step
from iofleet.store.database.pool import Connection

Phase = Literal[
    "waiting",
    "inspecting",
    "purging",
    "filling",
    "verifying",
    "starting",
    "warming",
    "settling",
    "measuring",
    "stalled",
    "stopping",
    "done",
]
_PASSES: dict[str, Phase] = {"fill": "filling", "purge": "purging", "verify": "verifying"}


@dataclass(frozen=True)
class RunningStep:
    step: Step
    # By worker id.
    members: dict[int, Member]
    workers: list[AssignmentState]
    silent: list[Silence]
    phase: Phase


def observe(db: Connection, campaign: Campaign, step: Step, now_at: float) -> RunningStep:
    workers = progress_of_step(db, step.id)
    silent = silences(db, step, workers, now_at)
    phase = "stalled" if silent and step.stopped_at is None else phase_of(step, now_at)
    return RunningStep(step, {each.id: each for each in campaign.members}, workers, silent, phase)


def phase_of(step: Step, now_at: float) -> Phase:
    """By its own times, whether or not its workers are heard."""
    if step.stopped_at is not None:
        return "stopping"
    if step.plan.action != "load":
        return _PASSES[step.plan.action]
    if step.loaded_at is None:
        return "starting"
    if step.warmed_at is None:
        return "settling"
    return "warming" if now_at < step.warmed_at else "measuring"
