"""Sees a running step through: opens its window, stops its load, and says when it can close."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from iofleet.engine import back_end_waits, step_timing
from iofleet.engine.live.running_step import pace_s
from iofleet.engine.step_actions import StepActions
from iofleet.model.campaign import Campaign
from iofleet.model.plan import START_TIMEOUT_S
from iofleet.model.step import Step
from iofleet.store import assignments, recordings, samples, steps
from iofleet.store.assignments import AssignmentState
from iofleet.store.database.pool import Connection

# For the hosts' counters, beyond the time between their reports.
HOSTS_WAIT_S = 3
# This long before the window's end, each report may be the one that stops the load.
_ENDING_S = 1.5

# What takes a campaign further.
Need = Literal["time", "reports", "job"]


def advance_step(
    db: Connection,
    campaign: Campaign,
    step: Step,
    now_at: float,
    up_since_at: float,
    *,
    leased: bool,
) -> Need:
    """A job is needed once the step can be closed."""
    cancelled = campaign.cancelled_at is not None
    progress = assignments.cohorts_of_step(db, step.id)
    if step.plan.action == "load":
        step = _with_times(db, step, progress, now_at)
        due = step_timing.should_stop_load(step, progress, now_at)
    else:
        due = step_timing.should_stop_fill(progress, now_at, up_since_at)
    acting = None
    if step.plan.has_actions:
        acting = StepActions(db, campaign, step, progress, now_at, up_since_at, leased)
        acting.during_load()
        due = due or acting.stops_load
    if all(each.outcome is not None for each in progress):
        if not cancelled and _awaits_hosts(db, campaign, step, now_at):
            return "reports"
        return "job" if acting is None or acting.after_load() else "reports"
    if step.stopped_at is None and (due or cancelled):
        assignments.stop(db, assignments.unended_of_step(db, step.id))
        steps.save_times(db, replace(step, stopped_at=now_at))
    elif step_timing.should_give_up(step, now_at, up_since_at, cancelled=cancelled):
        reason = "its agent went silent; check the host and the network"
        assignments.presume_lost(db, assignments.unended_of_step(db, step.id), reason)
    elif joining := step_timing.due_to_join(step, progress, now_at):
        delay_s = max(each.delay_s for each in joining)
        assignments.release(db, step.id, delay_s, now_at + START_TIMEOUT_S)
    elif step.window and not (acting or step.stopped_at):
        return "time" if now_at < step.window.end_at - _ENDING_S else "reports"
    return "reports"


def _awaits_hosts(db: Connection, campaign: Campaign, step: Step, now_at: float) -> bool:
    """The checks need the hosts' counters up to the load's end."""
    if step.window is None or step.stopped_at is None or step.plan.kind == "prepare":
        return False
    patient = now_at < step.stopped_at + pace_s(len(campaign.members)) + HOSTS_WAIT_S
    if patient and recordings.lag_behind(db, campaign.id, step.stopped_at):
        return True
    return back_end_waits.after_load(db, campaign, step.window.end_at, step.stopped_at, now_at)


def _with_times(
    db: Connection, before: Step, progress: list[AssignmentState], now_at: float
) -> Step:
    step, leading = before, step_timing.leading(progress)
    since_at = step_timing.loaded_at(leading)
    if step.warmed_at is None and since_at is not None:
        while (warmed_at := step_timing.warmed_at(step, since_at, now_at)) is None:
            round_s = step.plan.round_s or 0.0
            start_at = since_at + len(step.rounds) * round_s
            if step_timing.reported_until(leading) < start_at + round_s:
                break
            iops = samples.ios_between(db, step.id, start_at, start_at + round_s) / round_s
            step = replace(step, rounds=[*step.rounds, round(iops, 2)])
        step = replace(step, loaded_at=since_at, warmed_at=warmed_at)
    if step.window_start_at is None:
        step = replace(step, window_start_at=step_timing.window_start_at(step, progress))
    if step != before:
        steps.save_times(db, step)
    return step
