"""The campaigns of one name over time."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from iofleet.api.context import VIEWER, Services
from iofleet.engine.trend import trend_of
from iofleet.model.values import PRINTABLE
from iofleet.store.listing import names_and_tags
from iofleet.web.rendering import page

CAMPAIGNS = 60

router = APIRouter(dependencies=[VIEWER])
_Text = Annotated[str | None, Query(pattern=PRINTABLE, max_length=200)]


@router.get("/trend")
def trend_page(
    request: Request, services: Services, name: _Text = None, tag: _Text = None
) -> Response:
    with services.pool.connection() as db:
        names = names_and_tags(db)
        name = name or next(iter(names), "")
        tags = names.get(name, [])
        if tag is None:
            tag = "commit" if "commit" in tags else next(iter(tags), None)
        tag = tag if tag in tags else None
        trend = trend_of(db, name, tag, CAMPAIGNS).model_dump(mode="json")
    return page(request, "trend.html", names=names, name=name, tags=tags, tag=tag, trend=trend)
