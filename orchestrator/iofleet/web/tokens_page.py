"""The page on which an admin makes and revokes tokens."""

from __future__ import annotations

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from iofleet.api.context import ADMIN, Services
from iofleet.store import tokens
from iofleet.web.rendering import page

router = APIRouter(dependencies=[ADMIN])


@router.get("/tokens")
def tokens_page(request: Request, services: Services) -> HTMLResponse:
    with services.pool.connection() as db:
        listed, dependents = tokens.list_tokens(db), tokens.dependents(db)
    listed.sort(key=lambda token: (token.revoked_at is not None, -token.id))
    return page(request, "tokens.html", tokens=listed, dependents=dependents)
