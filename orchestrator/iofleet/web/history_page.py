"""History, and the way in from `/`."""

from __future__ import annotations

import math
from typing import Annotated, Literal, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from iofleet.api.context import VIEWER, Services
from iofleet.model.campaign import CampaignStatus
from iofleet.model.values import PRINTABLE
from iofleet.store import listing
from iofleet.web.rendering import page

PAGE_SIZE = 25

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
        campaigns = listing.campaign_listings(db, wanted, PAGE_SIZE, offset, services.since_at)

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
