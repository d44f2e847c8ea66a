"""The pages that show campaigns: the history, a trend, and one campaign, live or ended."""

from __future__ import annotations

import math
from typing import Annotated, Literal, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from iofleet.api.context import VIEWER, Name, Services
from iofleet.engine.history import list_campaigns
from iofleet.engine.live.feed import status_of
from iofleet.engine.live.progress import progress_of
from iofleet.engine.results import campaign_document
from iofleet.engine.trend import Trend, trend_of
from iofleet.model.campaign import ACTIVE, CampaignStatus
from iofleet.model.values import PRINTABLE
from iofleet.store import campaigns, listing
from iofleet.web.campaign_controls import controls_of
from iofleet.web.rendering import page
from iofleet.web.result_view import result_view, step_view

PAGE_SIZE = 25
TREND_CAMPAIGNS = 60
_Text = Annotated[str | None, Query(pattern=PRINTABLE, max_length=200)]

router = APIRouter(dependencies=[VIEWER])


@router.get("/")
def start(services: Services) -> RedirectResponse:
    with services.pool.connection() as db:
        has_history = listing.count_campaigns(db, listing.Filter())
    return RedirectResponse("/history" if has_history else "/fleet", 303)


@router.get("/history")
def history(
    request: Request,
    services: Services,
    search: Annotated[str, Query(pattern=PRINTABLE, max_length=200)] = "",
    status: CampaignStatus | Literal[""] = "",
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
) -> HTMLResponse:
    wanted = listing.Filter(status or None, search)
    with services.pool.connection() as db:
        total = listing.count_campaigns(db, wanted)
        last = max(1, math.ceil(total / PAGE_SIZE))
        number = min(number, last)
        offset = (number - 1) * PAGE_SIZE
        campaigns = list_campaigns(db, wanted, PAGE_SIZE, offset, services.since_at)

    def link(to: int) -> str | None:
        query = {"search": search, "status": status, "page": to}
        given = {name: value for name, value in query.items() if value}
        return f"/history?{urlencode(given)}" if 1 <= to <= last else None

    return page(
        request,
        "history.html",
        campaigns=campaigns,
        search=search,
        status=status,
        statuses=get_args(CampaignStatus),
        total=total,
        offset=offset,
        newer=link(number - 1),
        older=link(number + 1),
    )


@router.get("/trend")
def trend_page(
    request: Request, services: Services, name: _Text = None, tag: _Text = None
) -> Response:
    with services.pool.connection() as db:
        names = listing.names_and_tags(db)
        name = name or next(iter(names), "")
        tags = names.get(name, [])
        trend = trend_of(db, name, tag if tag in tags else None, TREND_CAMPAIGNS)
    tag = _telling_tag(trend) if tag is None else tag if tag in tags else None
    for each in trend.campaigns:
        each.value = each.tags.get(tag or "")
    return page(
        request,
        "trend.html",
        names=names,
        name=name,
        tags=tags,
        tag=tag,
        trend=trend,
        drawn=trend.model_dump(mode="json"),
    )


def _telling_tag(trend: Trend) -> str | None:
    """One that leaves no campaign out, and tells the most of them apart."""
    tags = [each.tags for each in trend.campaigns]
    shared = [key for key in (tags[0] if tags else ()) if all(key in own for own in tags)]
    values = {key: len({own[key] for own in tags}) for key in shared}
    telling = [key for key in shared if values[key] > 1 or len(tags) == 1]
    return max(telling, key=lambda key: (key == "commit", values[key]), default=None)


@router.get("/campaigns/{campaign_id}")
def campaign_page(campaign_id: Name, request: Request, services: Services) -> Response:
    with services.pool.connection() as db:
        campaign = campaigns.get(db, campaign_id)
        controls = controls_of(db, campaign, request.state.token, services.since_at)
        if campaign.status in ACTIVE:
            return page(
                request,
                "campaign/live.html",
                campaign=campaign,
                stored=campaign,
                controls=controls,
                status=status_of(progress_of(db, campaign_id)),
                interrupted=campaign.queued_at < services.since_at,
            )
        view = result_view(db, campaign)
    return page(
        request,
        "campaign/result.html",
        view=view,
        campaign=view.campaign,
        stored=campaign,
        controls=controls,
    )


@router.get("/campaigns/{campaign_id}/steps")
def finished_steps(campaign_id: Name, request: Request, services: Services) -> Response:
    with services.pool.connection() as db:
        campaign = campaign_document(db, campaign_id, detail=False)
    replaced = campaign.replacements
    finished = [s for s in campaign.steps[::-1] if s.status != "running" and s.id not in replaced]
    return page(request, "campaign/finished.html", steps=finished)


@router.get("/campaigns/{campaign_id}/steps/{step}")
def step_detail(campaign_id: Name, step: Name, request: Request, services: Services) -> Response:
    with services.pool.connection() as db:
        detail = step_view(db, campaigns.get(db, campaign_id), step)
    return page(request, "result/step.html", detail=detail)
