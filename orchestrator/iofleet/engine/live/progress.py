"""How far a campaign has come, and what its workers are doing this second."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from iofleet.analysis.running_totals import BYTES
from iofleet.engine import back_end_waits, holds, lost_workers
from iofleet.engine.live.faults import fault_log, in_force
from iofleet.engine.live.running_step import Phase, observe, phase_of, report_every_s
from iofleet.engine.live.seconds import Live, latest_second
from iofleet.engine.step_actions import StepActions
from iofleet.model.campaign import ACTIVE, Campaign, CampaignStatus
from iofleet.model.step import Step
from iofleet.model.summary import ROUNDS
from iofleet.model.values import Time
from iofleet.planning.jobs import targets_covered
from iofleet.planning.steps import remaining_steps
from iofleet.store import actions, campaigns, fleet, leases, running_totals, steps
from iofleet.store.assignments import AssignmentState
from iofleet.store.database.pool import Connection, now
from iofleet_agent.contract.options import Value


class SilentWorker(BaseModel):
    worker: str
    host: str
    since_at: Time = Field(description="The end of its newest sample.")
    silent_s: float
    agent_silent: bool = Field(description="Its agent is not heard either, so its I/O may go on.")


class CurrentStep(BaseModel):
    id: str
    number: int
    test: str
    params: dict[str, Value]
    swept: list[str]
    workers: int
    faults: list[str] = Field(description="Workers that have dropped out, with the cause.")
    silent: list[SilentWorker] = Field(description="Those whose samples are overdue, oldest first.")
    rounds: int = Field(description="How many rounds an automatic warm-up has had.")
    done_pct: float | None = Field(default=None, description="Of a fill, purge or read-back.")
    fault_log: list[str] = Field(default=[], description="When each fault began and was undone.")
    faults_in_force: list[str] = Field(default=[], description="Those begun and not yet undone.")


class Progress(BaseModel):
    status: CampaignStatus
    phase: Phase
    waiting_for: str | None = None
    steps_done: int
    steps_total: int
    elapsed_s: float
    left_s: float | None = Field(description="Without fills that are yet to begin.")
    step: CurrentStep | None = None
    live: Live | None = Field(default=None, description="Null while no worker has a fresh sample.")
    trouble: str | None = Field(default=None, description="What holds up the orchestrator itself.")


# By campaign: a large step as it was, when that was, and its progress then.
_remembered: dict[str, tuple[Step, float, Progress]] = {}


def progress_of(db: Connection, campaign_id: str, trouble: str | None = None) -> Progress:
    """A large step's workers are read only as often as they report, however many ask."""
    step = steps.running_step(db, campaign_id)
    if step is None or report_every_s(step) == 1:
        _remembered.pop(campaign_id, None)
        return _progress(db, campaign_id, trouble)
    same, at, progress = _remembered.get(campaign_id, (None, 0.0, None))
    age_s = time.monotonic() - at
    if progress is None or same != step or age_s > report_every_s(step):
        progress, age_s = _progress(db, campaign_id, trouble), 0.0
        _remembered[campaign_id] = step, time.monotonic(), progress
    left_s = progress.left_s and max(0.0, progress.left_s - age_s)
    times = {"elapsed_s": progress.elapsed_s + age_s, "left_s": left_s}
    return progress.model_copy(update=times | {"trouble": trouble})


def _progress(db: Connection, campaign_id: str, trouble: str | None) -> Progress:
    campaign, history = campaigns.get(db, campaign_id), steps.history_of(db, campaign_id)
    now_at = campaign.finished_at or now(db)
    step = steps.running_step(db, campaign_id)
    ahead = list(remaining_steps(campaign.spec, campaign.members, history))[bool(step) :]
    progress = Progress(
        status=campaign.status,
        phase="waiting" if campaign.status == "queued" or campaign.inspected else "inspecting",
        steps_done=len(history),
        steps_total=len(history) + bool(step) + len(ahead),
        elapsed_s=max(0.0, now_at - max(campaign.started_at or now_at, campaign.queued_at)),
        left_s=sum(plan.expected_s for plan in ahead),
        trouble=trouble,
    )
    if campaign.status not in ACTIVE:
        progress.phase, progress.left_s = "done", None
    elif step is not None:
        _add_step(db, progress, campaign, step, now_at)
    elif progress.phase == "waiting":
        progress.waiting_for = _waiting_for(db, campaign, now_at)
        if ahead and (lost := lost_workers.of_last_step(db, campaign, history)):
            progress.waiting_for = lost_workers.reason(campaign, lost, ahead[0])
        if ahead and campaign.status == "running" and not progress.waiting_for:
            progress.waiting_for = back_end_waits.before_step(db, campaign, ahead[0], now_at)
    return progress


def _waiting_for(db: Connection, campaign: Campaign, now_at: float) -> str | None:
    for lease in leases.in_force(db):
        if lease.cluster not in campaign.clusters:
            continue
        if lease.campaign_id != campaign.id and lease.renewed:
            return f"campaign {lease.campaign_id} is using the cluster {lease.cluster}"
        if held := actions.holds(db, lease.campaign_id):
            return holds.reason_to_wait(held)
        if math.isinf(lease.until_at):
            continue
        if lease.campaign_id != campaign.id or leases.own_jobs_may_run(db, campaign.id):
            left_s = math.ceil((lease.until_at - now_at) / 10) * 10
            return (
                f"a job of campaign {lease.campaign_id} was not seen to end, and may load the "
                f"cluster {lease.cluster} for up to {left_s} s more; if you know that it has, "
                f"`iofleet release {lease.campaign_id}`"
            )
    if campaign.status == "queued" and fleet.any_fell_silent(db, campaign.members, 0):
        return "an agent has fallen silent; `iofleet workers` shows which"
    return None


def _add_step(
    db: Connection, progress: Progress, campaign: Campaign, step: Step, now_at: float
) -> None:
    running = observe(db, campaign, step, now_at)
    workers, members = running.workers, running.members
    progress.step = CurrentStep(
        id=step.id,
        number=step.number,
        test=step.plan.test,
        params=step.plan.params,
        swept=step.plan.swept,
        workers=len({each.worker_id for each in workers if each.start_by_at is not None}),
        rounds=len(step.rounds),
        faults=[
            f"{members[each.worker_id].name}: {each.outcome.error}"
            for each in workers
            if each.outcome and each.outcome.error
        ],
        silent=[
            SilentWorker(
                worker=members[each.worker_id].name,
                host=members[each.worker_id].host,
                since_at=each.since_at,
                silent_s=round(now_at - each.since_at, 1),
                agent_silent=each.agent_silent,
            )
            for each in running.silent
        ],
    )
    if step.plan.faults:
        runs = actions.of_step(db, step.id)
        progress.step.fault_log, progress.step.faults_in_force = fault_log(runs), in_force(runs)
    progress.phase = running.phase
    if step.plan.has_actions and (
        wait := StepActions(db, campaign, step, workers, now_at).waiting()
    ):
        progress.phase, progress.waiting_for = wait
    progress.live = latest_second(db, step, workers, now_at)
    left_s: float | None
    plan = step.plan
    match phase_of(step, now_at):
        case "stopping":
            left_s = 0.0
        case "starting":
            left_s = plan.expected_s
        case "settling":
            left_s = max(1, ROUNDS - len(step.rounds)) * (plan.round_s or 0) + plan.duration_s
        case "warming" | "measuring":
            end_at = step.window.end_at if step.window else (step.warmed_at or 0) + plan.duration_s
            left_s = max(0.0, end_at + 1 - now_at)
        case _:
            progress.step.done_pct, left_s = _fill_progress(db, campaign, step, workers, now_at)
    progress.left_s = None if left_s is None else left_s + (progress.left_s or 0.0)


def _fill_progress(
    db: Connection,
    campaign: Campaign,
    step: Step,
    workers: Sequence[AssignmentState],
    now_at: float,
) -> tuple[float | None, float | None]:
    """The percentage done and the seconds left, by the worker that is furthest behind."""
    sums = running_totals.load(db, [each.id for each in workers]).sums
    moved = np.nan_to_num(sums[:, :, BYTES]).sum(axis=1).tolist()
    written = {each.worker_id: own for each, own in zip(workers, moved, strict=True)}
    covered = targets_covered(step.plan, campaign.spec, campaign.members)
    if any(target.size_bytes is None for targets in covered.values() for target in targets):
        return None, None
    shares = [
        written.get(worker_id, 0) / wanted
        for worker_id, targets in covered.items()
        if (wanted := sum(target.size_bytes or 0 for target in targets))
    ]
    share = min([1.0, *shares])
    return 100 * share, (now_at - step.started_at) * (1 / share - 1) if share else None
