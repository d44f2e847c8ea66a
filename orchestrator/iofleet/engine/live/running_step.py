"""A running step at this moment. Progress, pages and metrics all take its phase from here.

fio sends no snapshot while its I/O is stalled, so a stall shows only as samples that don't come.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from iofleet.model.campaign import Campaign
from iofleet.model.members import Member
from iofleet.model.step import Step
from iofleet.planning.rates import asked_iops, gap_variation
from iofleet.store import assignments, running_totals
from iofleet.store.assignments import AssignmentState, progress_of_step
from iofleet.store.database.pool import Connection
from iofleet_agent.contract.messages import FILL_CHUNK_S, POLL_S, RAREST_REPORTS_S
from iofleet_agent.contract.options import Value

Phase = Literal[
    "waiting",
    "inspecting",
    "scanning",
    "purging",
    "filling",
    "verifying",
    "starting",
    "warming",
    "settling",
    "measuring",
    "stalled",
    "stopping",
    "hooks",
    "undoing",
    "healing",
    "done",
]
_PASSES: dict[str, Phase] = {
    "scan": "scanning",
    "fill": "filling",
    "purge": "purging",
    "verify": "verifying",
}
# Each so many workers add a second between reports, and to the age of a healthy one's newest.
_FRESH_S, _WORKERS_PER_S = 4, 400
# A worker on a slow disk may take this many times the median of its newest samples' lengths.
_INTERVALS = 3
# A load that times itself stops reporting this close to the end of our window.
_SELF_TIMED_SLACK_S = 2


@dataclass(frozen=True)
class Silence:
    worker_id: int
    since_at: float
    agent_silent: bool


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


def fresh_s(workers: int) -> float:
    """For how long a sample stands for the present, in a step of so many workers."""
    return _FRESH_S + workers / _WORKERS_PER_S


def report_every_s(step: Step) -> float:
    """A large fleet reports less often, unless a fault may take a host with what it holds."""
    return 1.0 if step.plan.faults else pace_s(step.shape.workers)


def pace_s(workers: int) -> float:
    return min(max(1.0, workers / _WORKERS_PER_S), RAREST_REPORTS_S)


def reporting(workers: Sequence[AssignmentState], now_at: float) -> list[AssignmentState]:
    """Those that are still at work, and whose newest sample stands for the present."""
    since_at = now_at - fresh_s(len(workers))
    return [each for each in workers if not each.outcome and (each.last_at or 0) >= since_at]


def silences(
    db: Connection, step: Step, workers: Sequence[AssignmentState], now_at: float
) -> list[Silence]:
    """Of those whose samples are overdue even at their own pace, the longest first."""
    until_at = now_at - fresh_s(len(workers))
    if step.window and step.plan.self_timed:
        until_at = min(until_at, step.window.end_at - _SELF_TIMED_SLACK_S)
    late = {
        each.id: (each, each.last_at)
        for each in workers
        if not each.outcome and each.last_at and each.last_at < until_at
    }
    if not late:
        return []
    # A chunk of a fill may end in a long flush, or run without snapshots.
    least_s = 0 if step.plan.action == "load" else FILL_CHUNK_S
    found = []
    ids = sorted(late, key=lambda key: (late[key][1], key))
    jobs_of = assignments.jobs_of(db, ids)
    for key, usual_s in zip(ids, running_totals.load(db, ids).usual_lengths_s(), strict=True):
        (each, last_at), jobs = late[key], jobs_of.get(key, [])
        allowed_s = max(least_s, _INTERVALS * usual_s, *(_longest_gap_s(j.options) for j in jobs))
        agent_silent = now_at > each.host_seen_at + POLL_S + fresh_s(len(workers))
        if agent_silent or now_at > last_at + allowed_s:
            found.append(Silence(each.worker_id, last_at, agent_silent))
    return found


def _longest_gap_s(options: Mapping[str, Value]) -> float:
    """Between a rate-limited job's samples: a snapshot is due each second, and waits for an I/O.

    That is two of its gaps, or ten if they are Poisson, which one in 22,000 exceeds.
    """
    iops = asked_iops(options)
    return 2 + (2 + 8 * gap_variation(options)) / iops if iops else 0.0
