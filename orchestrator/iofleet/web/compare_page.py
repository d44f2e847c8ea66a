"""The page that shows campaigns side by side."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from iofleet.api.context import VIEWER, Services
from iofleet.engine.comparing import resolve
from iofleet.store import listing
from iofleet.web.compare_view import MOST_CAMPAIGNS, compare_view
from iofleet.web.rendering import page

_OFFERED = 200

router = APIRouter(dependencies=[VIEWER])


@router.get("/compare")
def compare_page(
    request: Request, services: Services, campaign: Annotated[list[str] | None, Query()] = None
) -> Response:
    wanted = dict.fromkeys(filter(None, campaign or []))
    with services.pool.connection() as db:
        view = compare_view(db, [resolve(db, each, gated=False) for each in wanted])
        recent = listing.choices(db, _OFFERED)
    offered = {each.id: each for each in (*recent, *view.campaigns)}
    return page(
        request,
        "compare.html",
        offered=list(offered.values()),
        view=view,
        slots=min(MOST_CAMPAIGNS, max(3, len(view.campaigns) + 1)),
    )
