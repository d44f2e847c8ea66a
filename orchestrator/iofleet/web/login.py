"""Logging in and out."""

from __future__ import annotations

import math
import re
import time
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from iofleet.api.context import Services
from iofleet.errors import ForbiddenError
from iofleet.store import sessions
from iofleet.store.database.pool import Pool
from iofleet.store.tokens import find_token
from iofleet.web.rendering import page

MOST_FAILURES = 10
PERIOD_S = 60
_MOST_ADDRESSES = 10_000
router = APIRouter()


class Throttle:
    """Limits failed logins by address. Bearer tokens and open sessions never pass through here.

    For one event loop. An attempt counts from its start, so parallel ones gain nothing.
    """

    def __init__(self) -> None:
        self._attempts: dict[str, list[float]] = {}

    def begin(self, address: str, now_s: float) -> int:
        """0 if the attempt may go ahead, or else the seconds to wait."""
        recent = [at for at in self._attempts.pop(address, []) if at > now_s - PERIOD_S]
        if len(self._attempts) >= _MOST_ADDRESSES:
            del self._attempts[next(iter(self._attempts))]
        self._attempts[address] = recent
        if len(recent) >= MOST_FAILURES:
            return math.ceil(recent[0] + PERIOD_S - now_s)
        recent.append(now_s)
        return 0

    def succeeded(self, address: str, began_s: float) -> None:
        if began_s in self._attempts.get(address, []):
            self._attempts[address].remove(began_s)


class Credentials(BaseModel):
    token: str = Field("", max_length=500)
    code: str = Field("", max_length=500)


def local_path(wanted: str) -> str:
    """Browsers read a backslash as a slash and drop tabs, so either could lead to another host."""
    is_local = re.fullmatch(r"/(?!/)[!-\[\]-~]*", wanted) and not wanted.startswith("/login")
    return wanted if is_local else "/"


@router.get("/login")
def login_page(request: Request, wanted: Annotated[str, Query(alias="next")] = "/") -> HTMLResponse:
    return page(request, "login.html", next=local_path(wanted))


@router.post("/login")
async def log_in(request: Request, credentials: Credentials, services: Services) -> Response:
    # Another site can't send this type without asking first, so it can't plant its own session.
    if request.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise HTTPException(415, "a login is sent as application/json")
    throttle: Throttle = request.app.state.login_throttle
    address, began_s = request.client.host if request.client else "", time.monotonic()
    if wait_s := throttle.begin(address, began_s):
        detail = (
            f"{MOST_FAILURES} logins from this address failed within {PERIOD_S} s; "
            f"try again in {wait_s} s"
        )
        raise HTTPException(429, detail, {"Retry-After": str(wait_s)})
    earlier = request.cookies.get(sessions.COOKIE, "")
    secret = await run_in_threadpool(_open_session, services.pool, credentials, earlier)
    throttle.succeeded(address, began_s)
    response = Response(status_code=204)
    # Lax, not Strict: a link to a result in a chat should open without another login.
    response.set_cookie(
        sessions.COOKIE,
        secret,
        max_age=sessions.LIFETIME_S["cookie"],
        secure=request.url.scheme == "https"
        or request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return response


def _open_session(pool: Pool, credentials: Credentials, earlier: str) -> str:
    with pool.connection() as db:
        if credentials.code:
            token = sessions.redeem(db, credentials.code)
            refusal = "this link was used already or has expired; log in with a token"
        else:
            token = find_token(db, credentials.token.strip())
            refusal = "the token is unknown or revoked; ask an admin for a new one"
        if token is None:
            raise HTTPException(401, refusal)
        if token.role == "agent":
            raise ForbiddenError("an agent's token can't log in; use a viewer's or an operator's")
        sessions.end(db, earlier)
        return sessions.issue(db, "cookie", token)


@router.get("/session")
def session(request: Request) -> dict[str, str]:
    """For a page that was opened before the latest login, or asks whether that still holds."""
    return {"csrf_token": getattr(request.state, "csrf_token", "")}


@router.post("/logout")
def log_out(request: Request, services: Services) -> Response:
    with services.pool.connection() as db:
        sessions.end(db, request.cookies.get(sessions.COOKIE, ""))
    response = Response(status_code=204)
    response.delete_cookie(sessions.COOKIE, httponly=True)
    return response
