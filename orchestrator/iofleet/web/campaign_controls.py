"""What a caller may do to a campaign as it stands. Its page offers that and no more."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from iofleet.api.context import VIEWER, Caller, Name, Services
from iofleet.model.campaign import ACTIVE, Campaign
from iofleet.store import actions, baselines, campaigns, leases, removal, steps
from iofleet.store.database.pool import Connection
from iofleet.store.tokens import Token
from iofleet.web.rendering import page

router = APIRouter(dependencies=[VIEWER])


@dataclass(frozen=True)
class Controls:
    # The baselines that stand for it.
    names: Sequence[str] = ()
    # The campaign that it was held to, unless that has been deleted or was never here.
    held_to: str | None = None
    amend: bool = False
    run_again: bool = False
    mark_event: bool = False
    name_baseline: bool = False
    cancel: bool = False
    resume: bool = False
    release: bool = False
    delete: bool = False


def _is_advanced(campaign: Campaign, since_at: float) -> bool:
    return campaign.status in ACTIVE and campaign.queued_at >= since_at


def can_release(db: Connection, campaign: Campaign, since_at: float) -> bool:
    """Whether it holds a cluster by what it left behind, and not by its work."""
    held = actions.holds(db, campaign.id)
    if _is_advanced(campaign, since_at):
        return any(hold.stuck for hold in held) and not steps.running_step(db, campaign.id)
    return bool(held) or leases.own_jobs_may_run(db, campaign.id)


def controls_of(db: Connection, campaign: Campaign, caller: Token, since_at: float) -> Controls:
    operates, is_admin = caller.role in ("operator", "admin"), caller.role == "admin"
    ran_here = bool(campaign.members) and not (
        campaign.imported or campaigns.is_restored(db, campaign.id)
    )
    unfinished = campaign.status != "completed" and not _is_advanced(campaign, since_at)
    return Controls(
        names=[b.name for b in baselines.list_baselines(db) if b.campaign_id == campaign.id],
        held_to=campaign.baseline_id and baselines.campaign_id_of(db, campaign.baseline_id),
        amend=operates,
        run_again=operates and not campaign.imported,
        mark_event=operates and campaign.status == "running",
        name_baseline=operates and campaign.status == "completed",
        cancel=operates and campaign.status in ACTIVE,
        resume=operates and ran_here and unfinished,
        release=is_admin and can_release(db, campaign, since_at),
        delete=is_admin and removal.reason_to_keep(db, campaign) is None,
    )


@router.get("/campaigns/{campaign_id}/controls")
def controls_part(
    campaign_id: Name, request: Request, caller: Caller, services: Services
) -> HTMLResponse:
    with services.pool.connection() as db:
        campaign = campaigns.get(db, campaign_id)
        controls = controls_of(db, campaign, caller, services.since_at)
    return page(request, "campaign/controls.html", stored=campaign, controls=controls)
