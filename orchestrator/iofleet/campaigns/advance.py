"""The state machine: moves one campaign on as far as it can go now, in one transaction."""

from __future__ import annotations

from dataclasses import dataclass, replace

from iofleet.analysis.summary import Conclusion
from iofleet.campaigns import leases, store, timeline
from iofleet.campaigns.store import Campaign, CampaignStatus, Step
from iofleet.db.pool import Connection, now
from iofleet.errors import RefusedError
from iofleet.fleet import assignments, inspection
from iofleet.planning.jobs import assignments_for
from iofleet.planning.preflight import check_fleet, targets_written
from iofleet.planning.steps import next_step
from iofleet.results.closing import conclude_step


@dataclass(frozen=True)
class Watch:
    """What the orchestrator that advances a campaign knows about itself."""

    # It leaves alone the campaigns that were queued before this.
    since_at: float
    # It has been running, and reaching the database, since this.
    awake_at: float


def advance(db: Connection, campaign_id: str, watch: Watch) -> None:
    campaign = store.lock_active(db, campaign_id)
    if campaign is None:
        return
    now_at = now(db)
    cancelled = campaign.cancelled_at is not None
    waiting = campaign.status == "queued" and store.queued_ahead(db, campaign, watch.since_at)
    leased = not (waiting or cancelled) and leases.hold(db, campaign.id, campaign.clusters)
    step = store.running_step(db, campaign.id)
    if step is not None:
        conclusion = _tend(db, campaign, step, now_at, watch)
        if conclusion is None:
            return
        if conclusion.status != "completed" and not cancelled:
            error = f"step {step.number} ({step.plan.test}) {_ENDINGS[conclusion.status]}"
            end(db, campaign.id, "failed", f"{error}: {conclusion.error}")
            return
    if cancelled:
        end(db, campaign.id, "cancelled")
    elif leased:
        try:
            _proceed(db, campaign, now_at)
        except RefusedError as refusal:
            refused = not store.steps_of(db, campaign.id)
            end(db, campaign.id, "failed", str(refusal), refused=refused)


_ENDINGS = {"failed": "failed", "incomplete": "is incomplete"}


def end(
    db: Connection,
    campaign_id: str,
    status: CampaignStatus,
    error: str | None = None,
    *,
    refused: bool = False,
) -> None:
    inspections = assignments.progress_of_inspection(db, campaign_id)
    assignments.forget(db, [each.id for each in inspections])
    store.finish(db, campaign_id, status, error, refused=refused)
    leases.release(db, campaign_id)


def _proceed(db: Connection, campaign: Campaign, now_at: float) -> None:
    """With the lease in hand and no step running: inspect the fleet, then begin the next step."""
    if campaign.status == "queued":
        store.mark_running(db, campaign.id)
        writing = any(targets_written(campaign.spec, member) for member in campaign.members)
        inspection.begin(db, campaign.members, now_at, campaign.id, before_writing=writing)
    members = campaign.members
    if campaign.status == "queued" or not campaign.inspected:
        progress = assignments.progress_of_inspection(db, campaign.id)
        if not inspection.is_over(progress, now_at):
            return
        members = inspection.conclude(db, members, progress)
        check_fleet(campaign.spec, members)
        store.mark_inspected(db, campaign.id, members)
    done = {step.plan.key for step in store.steps_of(db, campaign.id) if step.status == "completed"}
    plan = next_step(campaign.spec, members, done)
    if plan is None:
        end(db, campaign.id, "completed")
    elif not leases.own_jobs_may_run(db, campaign.id):
        work = assignments_for(plan, campaign.spec, members, now_at)
        step_id = store.add_step(db, campaign.id, plan, now_at)
        assignments.assign(db, work, campaign_id=campaign.id, step_id=step_id)


def _tend(
    db: Connection, campaign: Campaign, step: Step, now_at: float, watch: Watch
) -> Conclusion | None:
    """Opens the window, stops the load and closes the step, each when its time has come."""
    cancelled = campaign.cancelled_at is not None
    progress = assignments.progress_of_step(db, step.id)
    ids = [each.id for each in progress]
    if step.plan.kind == "prepare":
        due = timeline.should_stop_fill(progress, now_at, watch.awake_at)
    else:
        step = _with_window(db, step, progress)
        due = timeline.should_stop_load(step, progress, now_at)
    if step.stopped_at is None and (due or cancelled):
        assignments.stop(db, ids)
        store.mark_stopped(db, step.id, now_at)
    elif timeline.should_give_up(step, now_at, watch.awake_at, cancelled=cancelled):
        assignments.presume_lost(db, ids, "its agent went silent; check the host and the network")
    progress = assignments.progress_of_step(db, step.id)
    if any(each.outcome is None for each in progress):
        return None
    if step.plan.kind != "prepare":
        step = _with_window(db, step, progress)
    conclusion = conclude_step(db, campaign, step)
    store.close_step(db, step.id, conclusion)
    return conclusion


def _with_window(db: Connection, step: Step, progress: list[assignments.Progress]) -> Step:
    loaded_at = timeline.loaded_at(progress)
    if step.window is not None or loaded_at is None:
        return step
    store.open_window(db, step.id, loaded_at + step.plan.warmup_s)
    return replace(step, window_start_at=loaded_at + step.plan.warmup_s)
