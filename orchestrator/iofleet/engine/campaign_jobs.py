"""A campaign's slow work: closing a step, preflight, and planning the next step.

A job reads and computes with nothing locked. Then it locks the campaign, sees that the work is
still wanted, and writes all of it in one transaction. So it can be cut off and repeated.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

from iofleet.engine import back_end_waits, closing, holds, inspection, lost_workers
from iofleet.engine.campaign_lifecycle import end_campaign, fail_campaign, tick
from iofleet.engine.step_actions import StepActions
from iofleet.engine.step_timing import SILENCE_S
from iofleet.errors import RefusedError
from iofleet.model.campaign import Campaign
from iofleet.model.plan import START_TIMEOUT_S, History, StepPlan
from iofleet.model.step import Step
from iofleet.model.summary import Conclusion
from iofleet.planning import fitting, preflight, preparation
from iofleet.planning.jobs import shape_of, work_for
from iofleet.planning.steps import next_step
from iofleet.store import actions, assignments, campaigns, claims, fleet, leases, recordings, steps
from iofleet.store.actions import Hold
from iofleet.store.campaigns import Standing
from iofleet.store.database.pool import (
    Connection,
    allow_long_pauses,
    forbid_long_pauses,
    is_outage,
    now,
)
from iofleet.store.jobs import defer

log = logging.getLogger(__name__)

# A job that its orchestrators never live to finish may be what kills them.
MOST_ATTEMPTS = 5
_ENDINGS = {"failed": "failed", "incomplete": "is incomplete"}


@dataclass(frozen=True)
class Runner:
    """The orchestrator that does a job."""

    name: str
    since_at: float = 0.0
    up_since_at: float = 0.0
    # No job is to blame for what fails meanwhile.
    disk_is_full: bool = False


class _OvertakenError(Exception):
    """The campaign has ended or been resumed, or another orchestrator has the job."""


@dataclass(frozen=True)
class _Job:
    db: Connection
    campaign: Campaign
    runner: Runner

    def lock(self) -> Standing:
        """Call it before writing anything."""
        standing = campaigns.lock_active(self.db, self.campaign.id, wait=True)
        forbid_long_pauses(self.db)
        if standing is None or standing.queued_at != self.campaign.queued_at:
            raise _OvertakenError
        if not claims.is_held(self.db, self.campaign.id, self.runner.name):
            raise _OvertakenError
        return standing

    def lock_to_go_on(self) -> None:
        if self.lock().cancelled_at is not None:
            raise _OvertakenError

    def confirm_lease(self) -> None:
        """Call it last, since the campaigns in the queue wait for the lease's row."""
        if not leases.hold(self.db, self.campaign.id, self.campaign.clusters):
            raise _OvertakenError


def run_jobs(db: Connection, campaign_id: str, runner: Runner) -> bool:
    """One after another, while any is due. Whether any got further. It commits."""
    got_further = False
    while tick(db, campaign_id, runner.since_at, runner.up_since_at, wait=True) == "job":
        attempt = claims.take(db, campaign_id, runner.name, counted=not runner.disk_is_full)
        if attempt is None:
            break
        job = _Job(db, campaigns.get(db, campaign_id), runner)
        step = steps.running_step(db, campaign_id)
        # On the tick's word, so that the job sees the step as the tick did.
        acting = _acting(job, step) if step and step.plan.has_actions else None
        db.commit()
        try:
            moved = _attempt(job, step, acting, attempt)
        except _OvertakenError:
            db.rollback()
            moved = False
        claims.drop(db, campaign_id, runner.name)
        db.commit()
        if not moved:
            break
        got_further = True
    return got_further


def _acting(job: _Job, step: Step) -> StepActions:
    db, campaign = job.db, job.campaign
    leased = campaign.cancelled_at is None and leases.is_renewed(db, campaign.id)
    workers = assignments.cohorts_of_step(db, step.id)
    return StepActions(db, campaign, step, workers, now(db), job.runner.up_since_at, leased)


def _attempt(job: _Job, step: Step | None, acting: StepActions | None, attempt: int) -> bool:
    db, campaign_id = job.db, job.campaign.id
    failed = f"step {step.number} could not be closed" if step else "no step could be planned"
    if attempt > MOST_ATTEMPTS:
        cause = (
            f"the orchestrator or its database died or froze in each of {MOST_ATTEMPTS} attempts; "
            "see whether they ran out of memory"
        )
    else:
        try:
            allow_long_pauses(db)
            return _close(job, step, acting) if step else _proceed_or_refuse(job)
        except Exception as error:
            if isinstance(error, _OvertakenError) or is_outage(error):
                raise
            log.exception("campaign %s: %s", campaign_id, failed)
            cause = f"iofleet hit a fault of its own ({type(error).__name__}); see its log"
            db.rollback()
    job.lock()
    fail_campaign(db, campaign_id, f"{failed}: {cause}")
    return True


def _close(job: _Job, step: Step, acting: StepActions | None) -> bool:
    db, campaign = job.db, job.campaign
    conclusion = closing.conclude_step(db, campaign, acting.measured_step() if acting else step)
    cancelled = job.lock().cancelled_at is not None
    if acting:
        conclusion = acting.close(conclusion)
    steps.close_step(db, step.id, conclusion)
    defer(db, "roll_up", campaign_id=campaign.id, step_id=step.id)
    _log_step(campaign.id, step.id, conclusion)
    retried = conclusion.status == "incomplete" and step.attempt <= campaign.spec.retries
    if acting and (held := actions.holds(db, campaign.id)):
        _end_held(db, campaign.id, step, conclusion, held)
    elif conclusion.status == "completed" and step.plan.action in ("scan", "fill", "purge"):
        members = [preparation.after(step.plan, campaign.spec, m) for m in campaign.members]
        campaigns.save_members(db, campaign.id, members)
    # A step from before the campaign was resumed is simply run again.
    elif (
        conclusion.status in _ENDINGS
        and step.started_at > campaign.queued_at
        and not (cancelled or retried)
    ):
        error = f"step {step.number} ({step.plan.test}) {_ENDINGS[conclusion.status]}"
        refused = not assignments.any_io(db, campaign.id) and any(
            each.outcome and each.outcome.status == "refused"
            for each in assignments.cohorts_of_step(db, step.id)
        )
        end_campaign(db, campaign.id, "failed", f"{error}: {conclusion.error}", refused=refused)
    return True


def _end_held(
    db: Connection, campaign_id: str, step: Step, conclusion: Conclusion, held: list[Hold]
) -> None:
    """Even if it was cancelled, or has retries left."""
    why = holds.explain(held)
    first = f"{conclusion.error}; " if conclusion.error and conclusion.error not in why else ""
    log.error(
        "campaign %s holds its cluster: %r", campaign_id, why, extra={"campaign": campaign_id}
    )
    error = f"step {step.number} ({step.plan.test}) failed: {first}{why}"
    end_campaign(db, campaign_id, "failed", error)


def _log_step(campaign_id: str, step_id: str, conclusion: Conclusion) -> None:
    status, verdict = conclusion.status, conclusion.summary.verdict
    about = {"campaign": campaign_id, "step": step_id, "status": status, "verdict": verdict}
    log.info("step %s is %s and %s", step_id, status, verdict, extra=about)


def _proceed_or_refuse(job: _Job) -> bool:
    db, campaign = job.db, job.campaign
    try:
        return _proceed(job)
    except RefusedError as refusal:
        job.lock_to_go_on()
        loaded = any(s.started_at > campaign.queued_at for s in steps.steps_of(db, campaign.id))
        end_campaign(db, campaign.id, "failed", str(refusal), refused=not loaded)
        return True


def _proceed(job: _Job) -> bool:
    """With the lease in hand and no step running: inspect the fleet, then begin the next step."""
    db, campaign = job.db, job.campaign
    spec, members = campaign.spec, campaign.members
    history = steps.history_of(db, campaign.id)
    # It was resumed before all had been put back.
    if campaign.status == "queued" and actions.holds(db, campaign.id):
        return False
    lost = lost_workers.of_last_step(db, campaign, history)
    # Workers that a fault took away are waited for further down.
    busy = leases.workers_that_may_run(db, campaign.id)
    if busy - {each.id for each in (lost.members if lost else ())} and next_step(
        spec, members, history
    ):
        return False
    if campaign.status == "queued" or not campaign.inspected:
        if _awaits_agents(db, campaign, job.runner.up_since_at):
            return False
        return _inspect(job) if campaign.status == "queued" else _preflight(job, history)
    if (plan := next_step(spec, members, history)) is not None:
        return _begin_step(job, plan, lost)
    job.lock_to_go_on()
    recordings.stop(db, campaign.id)
    if recordings.awaits_smart(db, campaign.id):
        return False
    end_campaign(db, campaign.id, "completed")
    return True


def _awaits_agents(db: Connection, campaign: Campaign, up_since_at: float) -> bool:
    """An agent gets as long as it would in a step. After our own outage, all of them seem gone."""
    since_at = now(db) - SILENCE_S
    return fleet.any_fell_silent(db, campaign.members, 0 if up_since_at > since_at else since_at)


def _inspect(job: _Job) -> bool:
    db, campaign = job.db, job.campaign
    writing = any(preflight.targets_written(campaign.spec, campaign.members).values())
    job.lock_to_go_on()
    campaigns.mark_running(db, campaign.id)
    assignments.forget_inspection(db, campaign.id)
    inspection.begin(db, campaign.members, now(db), campaign.id, before_writing=writing)
    job.confirm_lease()
    return True


def _preflight(job: _Job, history: History) -> bool:
    db, campaign = job.db, job.campaign
    spec, notes = campaign.spec, campaign.notes
    unanswered = assignments.unanswered_inspections(db, campaign.id)
    members = inspection.conclude(db, campaign.members, unanswered)
    if history:
        preflight.check_fleet(spec, members)
        preflight.check_unchanged(campaign.members, members)
    else:
        # While it was queued, its cluster could not be inspected.
        spec, left_out = fitting.fit_and_check(spec, members)
        notes = [note for note in notes if not note.startswith(fitting.LEFT_OUT)] + left_out
    if spec.held_to_plan:
        preflight.check_as_planned(spec, campaign.members, members)
    job.lock_to_go_on()
    assignments.forget_inspection(db, campaign.id)
    campaigns.save_spec(db, campaign.id, spec, notes)
    campaigns.save_members(db, campaign.id, members)
    return True


def _begin_step(job: _Job, plan: StepPlan, lost: lost_workers.Lost | None) -> bool:
    db, campaign = job.db, job.campaign
    spec, members = campaign.spec, campaign.members
    job.lock_to_go_on()
    recordings.ensure(db, campaign.id, campaign.clusters, {member.host for member in members})
    if back_end_waits.before_step(db, campaign, plan, now(db)):
        return False
    if lost:
        if (present := lost_workers.members_for(db, campaign, lost, plan, now(db))) is None:
            return False
        members = present
        plan = replace(plan, unread_targets=lost_workers.unread_targets(campaign, plan, present))
    else:
        # The hosts begin to record while the work is laid out.
        db.commit()
        allow_long_pauses(db)
    plan = replace(plan, conditions=back_end_waits.conditions_of(spec, plan))
    work = work_for(plan, spec, members)
    shape = shape_of(work, members)
    job.lock_to_go_on()
    now_at = now(db)
    step_id = steps.add_step(db, campaign.id, plan, shape, now_at)
    start_by_at = None if plan.has_actions else now_at + START_TIMEOUT_S
    assignments.assign(db, work, start_by_at, campaign_id=campaign.id, step_id=step_id)
    job.confirm_lease()
    return True
