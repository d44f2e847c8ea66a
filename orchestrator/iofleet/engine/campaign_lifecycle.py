"""A campaign's state machine. Each call moves it as far as it can go now, in one transaction."""

from __future__ import annotations

import logging
from dataclasses import replace

from iofleet.engine import back_end_waits, holds, inspection, lost_workers
from iofleet.engine.comparing import hold_to_baseline
from iofleet.engine.step_lifecycle import advance_step
from iofleet.engine.step_timing import SILENCE_S
from iofleet.engine.webhooks import announce
from iofleet.errors import ConflictError, RefusedError
from iofleet.model.campaign import Campaign, CampaignStatus
from iofleet.model.plan import START_TIMEOUT_S
from iofleet.model.step import Step
from iofleet.model.summary import Conclusion
from iofleet.planning import fitting, preflight, preparation
from iofleet.planning.jobs import shape_of, work_for
from iofleet.planning.steps import next_step
from iofleet.store import actions, assignments, campaigns, fleet, leases, recordings, steps
from iofleet.store.actions import Hold
from iofleet.store.database.pool import Connection, now

log = logging.getLogger(__name__)

_ENDINGS = {"failed": "failed", "incomplete": "is incomplete"}


def advance_campaign(db: Connection, campaign_id: str, since_at: float, up_since_at: float) -> None:
    """This orchestrator leaves alone the campaigns that were queued before `since_at`, and has been
    running and reaching the database since `up_since_at`.
    """
    campaign = campaigns.lock_active(db, campaign_id)
    if campaign is None:
        return
    now_at = now(db)
    cancelled = campaign.cancelled_at is not None
    waiting = campaign.status == "queued" and campaigns.queued_ahead(db, campaign, since_at)
    leased = not (waiting or cancelled) and leases.hold(db, campaign.id, campaign.clusters)
    step = steps.running_step(db, campaign.id)
    if step is not None:
        conclusion = advance_step(db, campaign, step, now_at, up_since_at, leased=leased)
        if conclusion is None:
            return
        _log_step(campaign.id, step.id, conclusion)
        if step.plan.has_actions and (held := actions.holds(db, campaign.id)):
            _end_held(db, campaign.id, step, conclusion, held)
            return
        retried = conclusion.status == "incomplete" and step.attempt <= campaign.spec.retries
        if conclusion.status == "completed" and step.plan.action in ("scan", "fill", "purge"):
            members = [preparation.after(step.plan, campaign.spec, m) for m in campaign.members]
            campaigns.save_members(db, campaign.id, members)
            campaign = replace(campaign, members=members)
        # A step from before the campaign was resumed is simply run again.
        elif (
            conclusion.status in _ENDINGS
            and step.started_at > campaign.queued_at
            and not (cancelled or retried)
        ):
            error = f"step {step.number} ({step.plan.test}) {_ENDINGS[conclusion.status]}"
            refused = not assignments.any_io(db, campaign.id) and any(
                each.outcome and each.outcome.status == "refused"
                for each in assignments.progress_of_step(db, step.id)
            )
            end_campaign(db, campaign.id, "failed", f"{error}: {conclusion.error}", refused=refused)
            return
    if cancelled:
        end_campaign(db, campaign.id, "cancelled")
    elif leased:
        try:
            _proceed(db, campaign, now_at, up_since_at)
        except RefusedError as refusal:
            loaded = any(s.started_at > campaign.queued_at for s in steps.steps_of(db, campaign.id))
            end_campaign(db, campaign.id, "failed", str(refusal), refused=not loaded)


def end_campaign(
    db: Connection,
    campaign_id: str,
    status: CampaignStatus,
    error: str | None = None,
    *,
    refused: bool = False,
) -> None:
    inspections = assignments.progress_of_inspection(db, campaign_id)
    assignments.forget(db, [each.id for each in inspections])
    campaigns.finish(db, campaign_id, status, error, refused=refused)
    recordings.stop(db, campaign_id)
    leases.release(db, campaign_id)
    hold_to_baseline(db, campaign_id)
    announce(db, campaign_id)
    about = {"campaign": campaign_id, "status": status}
    log.info(
        "campaign %s is %s%s", campaign_id, status, f": {error!r}" if error else "", extra=about
    )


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


def cancel(db: Connection, campaign_id: str) -> None:
    """Only asks for it: the campaign ends once its load has been stopped."""
    campaigns.request_cancel(db, campaign_id)
    if (status := campaigns.get(db, campaign_id).status) in ("completed", "failed"):
        raise ConflictError(f"campaign {campaign_id} has {status}; nothing to cancel")


def resume(db: Connection, campaign_id: str, since_at: float) -> None:
    campaign = campaigns.get(db, campaign_id)
    if campaign.imported:
        raise ConflictError(f"campaign {campaign_id} was imported from files; it can't be resumed")
    if not campaign.members:
        raise ConflictError(f"campaign {campaign_id} never began; run its spec again")
    if campaign.status == "completed":
        raise ConflictError(f"campaign {campaign_id} has completed; nothing to resume")
    campaigns.requeue(db, campaign_id, since_at)


def release(db: Connection, campaign_id: str, since_at: float) -> None:
    """Frees its clusters, on a user's word that its lost jobs have ended and all is put back."""
    if campaigns.get(db, campaign_id).queued_at >= since_at and steps.running_step(db, campaign_id):
        raise ConflictError(f"campaign {campaign_id} is in a step; cancel it first")
    if count := actions.release(db, campaign_id):
        about = {"campaign": campaign_id}
        log.warning("campaign %s is released from %d undos", campaign_id, count, extra=about)
    leases.mark_jobs_ended(db, campaign_id)


def _log_step(campaign_id: str, step_id: str, conclusion: Conclusion) -> None:
    status, verdict = conclusion.status, conclusion.summary.verdict
    about = {"campaign": campaign_id, "step": step_id, "status": status, "verdict": verdict}
    log.info("step %s is %s and %s", step_id, status, verdict, extra=about)


def _proceed(db: Connection, campaign: Campaign, now_at: float, up_since_at: float) -> None:
    """With the lease in hand and no step running: inspect the fleet, then begin the next step."""
    spec, members = campaign.spec, campaign.members
    history = steps.history_of(db, campaign.id)
    # It was resumed before all had been put back.
    if campaign.status == "queued" and actions.holds(db, campaign.id):
        return
    lost = lost_workers.of_last_step(db, campaign, history)
    # Workers that a fault took away are waited for further down.
    busy = leases.workers_that_may_run(db, campaign.id)
    if busy - {each.id for each in (lost.members if lost else ())} and next_step(
        spec, members, history
    ):
        return
    uninspected = campaign.status == "queued" or not campaign.inspected
    if uninspected and _awaits_agents(db, campaign, now_at, up_since_at):
        return
    if campaign.status == "queued":
        campaigns.mark_running(db, campaign.id)
        writing = any(preflight.targets_written(spec, members).values())
        inspection.begin(db, members, now_at, campaign.id, before_writing=writing)
    if uninspected:
        progress = assignments.progress_of_inspection(db, campaign.id)
        if not inspection.is_over(progress, now_at):
            return
        members = inspection.conclude(db, members, progress)
        if history:
            preflight.check_fleet(spec, members)
            preflight.check_unchanged(campaign.members, members)
        else:
            # While it was queued, its cluster could not be inspected.
            spec, left_out = fitting.fit_and_check(spec, members)
            notes = [note for note in campaign.notes if not note.startswith(fitting.LEFT_OUT)]
            campaigns.save_spec(db, campaign.id, spec, notes + left_out)
        if spec.held_to_plan:
            preflight.check_as_planned(spec, campaign.members, members)
        campaigns.save_members(db, campaign.id, members)
    plan = next_step(spec, members, history)
    if plan is None:
        recordings.stop(db, campaign.id)
        if not recordings.awaits_smart(db, campaign.id):
            end_campaign(db, campaign.id, "completed")
        return
    recordings.ensure(db, campaign.id, campaign.clusters, {member.host for member in members})
    campaign = replace(campaign, spec=spec, members=members)
    if back_end_waits.before_step(db, campaign, plan, now_at):
        return
    if lost:
        if (present := lost_workers.members_for(db, campaign, lost, plan, now_at)) is None:
            return
        members = present
        plan = replace(plan, unread_targets=lost_workers.unread_targets(campaign, plan, present))
    plan = replace(plan, conditions=back_end_waits.conditions_of(spec, plan))
    work = work_for(plan, spec, members)
    step_id = steps.add_step(db, campaign.id, plan, shape_of(work, members), now_at)
    start_by_at = None if plan.has_actions else now_at + START_TIMEOUT_S
    assignments.assign(db, work, start_by_at, campaign_id=campaign.id, step_id=step_id)


def _awaits_agents(db: Connection, campaign: Campaign, now_at: float, up_since_at: float) -> bool:
    """An agent gets as long as it would in a step. After our own outage, all of them seem gone."""
    since_at = now_at - SILENCE_S
    return fleet.any_fell_silent(db, campaign.members, 0 if up_since_at > since_at else since_at)
