"""A campaign's page: live while it runs, and its result afterwards."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from iofleet.api.context import VIEWER, Name, Services
from iofleet.engine.live.feed import status_of
from iofleet.engine.live.progress import progress_of
from iofleet.engine.results import campaign_document
from iofleet.model.campaign import ACTIVE
from iofleet.store import campaigns
from iofleet.web.rendering import page
from iofleet.web.result_step import step_view
from iofleet.web.result_view import result_view

router = APIRouter(prefix="/campaigns", include_in_schema=False, dependencies=[VIEWER])


@router.get("/{campaign_id}")
def campaign_page(campaign_id: Name, request: Request, services: Services) -> Response:
    with services.pool.connection() as db:
        campaign = campaigns.get(db, campaign_id)
        if campaign.status in ACTIVE:
            return page(
                request,
                "campaign/live.html",
                campaign=campaign,
                stored=campaign,
                status=status_of(progress_of(db, campaign_id)),
                interrupted=campaign.queued_at < services.since_at,
            )
        view = result_view(db, campaign_id)
    return page(request, "campaign/result.html", view=view, campaign=view.campaign, stored=campaign)


@router.get("/{campaign_id}/steps")
def finished_steps(campaign_id: Name, request: Request, services: Services) -> Response:
    with services.pool.connection() as db:
        steps = campaign_document(db, campaign_id, detail=False).steps
    finished = [step for step in reversed(steps) if step.status != "running"]
    return page(request, "campaign/finished.html", steps=finished)


@router.get("/{campaign_id}/steps/{step}")
def step_detail(campaign_id: Name, step: Name, request: Request, services: Services) -> Response:
    with services.pool.connection() as db:
        detail = step_view(db, campaigns.get(db, campaign_id), step)
    return page(request, "result/step.html", detail=detail)
