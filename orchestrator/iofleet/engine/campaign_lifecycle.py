"""A campaign's tick, which is quick at any size, and the ways in which a campaign ends."""

from __future__ import annotations

import logging

from iofleet.engine import inspection
from iofleet.engine.comparing import hold_to_baseline
from iofleet.engine.step_lifecycle import Need, advance_step
from iofleet.engine.webhooks import announce
from iofleet.errors import ConflictError
from iofleet.model.campaign import CampaignStatus
from iofleet.store import actions, assignments, campaigns, claims, leases, recordings, steps
from iofleet.store.database.pool import Connection, now

log = logging.getLogger(__name__)


def tick(
    db: Connection, campaign_id: str, since_at: float, up_since_at: float, *, wait: bool = False
) -> Need:
    """Renews its lease and keeps its step on time. What is slow is left to `campaign_jobs`.

    This orchestrator leaves alone the campaigns that were queued before `since_at`, and has been
    running and reaching the database since `up_since_at`.
    """
    standing = campaigns.lock_active(db, campaign_id, wait=wait)
    if standing is None:
        return "reports"
    now_at = now(db)
    cancelled = standing.cancelled_at is not None
    waiting = standing.status == "queued" and campaigns.queued_ahead(db, standing, since_at)
    leased = not (waiting or cancelled) and leases.hold(db, campaign_id, standing.clusters)
    if step := steps.running_step(db, campaign_id):
        campaign = campaigns.get(db, campaign_id)
        return advance_step(db, campaign, step, now_at, up_since_at, leased=leased)
    if cancelled:
        end_campaign(db, campaign_id, "cancelled")
    if not leased:
        return "time"
    inspecting = standing.status == "running" and inspection.goes_on(db, campaign_id, up_since_at)
    return "reports" if inspecting else "job"


def fail_campaign(db: Connection, campaign_id: str, reason: str) -> None:
    """Calls off whatever it has running."""
    if step_id := steps.fail_running_step(db, campaign_id, reason):
        assignments.stop(db, assignments.unended_of_step(db, step_id))
        actions.close_step(db, step_id)
    end_campaign(db, campaign_id, "failed", reason)


def end_campaign(
    db: Connection,
    campaign_id: str,
    status: CampaignStatus,
    error: str | None = None,
    *,
    refused: bool = False,
) -> None:
    assignments.forget_inspection(db, campaign_id)
    claims.drop(db, campaign_id)
    campaigns.finish(db, campaign_id, status, error, refused=refused)
    recordings.stop(db, campaign_id)
    hold_to_baseline(db, campaign_id)
    announce(db, campaign_id)
    # Last, since the ticks of the campaigns in the queue wait for its row.
    leases.release(db, campaign_id)
    about = {"campaign": campaign_id, "status": status}
    log.info(
        "campaign %s is %s%s", campaign_id, status, f": {error!r}" if error else "", extra=about
    )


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
