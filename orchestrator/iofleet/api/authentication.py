"""What a request needs to reach a route: a valid token or session, and a body of bounded size."""

from __future__ import annotations

import hmac
from collections.abc import Sequence
from urllib.parse import quote, urlencode

import psycopg
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from iofleet.api.batching import Batcher
from iofleet.api.problems import answer, is_page
from iofleet.errors import ForbiddenError, UnauthorizedError
from iofleet.importers.campaigns.uploads import MAX_IMPORT_BYTES
from iofleet.store import sessions
from iofleet.store.database.pool import Pool, single_statements
from iofleet.store.tokens import UNKNOWN, Token, find_tokens

LOGIN = "/login"
MAX_BODY_BYTES = 16 * 1024 * 1024
IMPORTS = "/api/v1/imports"
# Anyone may send a login, so its limit is far lower.
_MAX_LOGIN_BYTES = 16 * 1024
_GATHER_S = 0.02
_LIMITS = {LOGIN: _MAX_LOGIN_BYTES, IMPORTS: MAX_IMPORT_BYTES}


class Authentication:
    """Closed by default, so that a route that forgets to ask for a role still needs a token."""

    def __init__(self, app: ASGIApp, pool: Pool) -> None:
        self.app = app
        self.pool = pool
        self._by_bearer = token_finder(pool)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and not _is_open(scope):
            request = Request(scope)
            try:
                refusal = await self._identify(request)
            except (UnauthorizedError, ForbiddenError, psycopg.OperationalError) as error:
                refusal = answer(request, error)
            if refusal is not None:
                await refusal(scope, receive, send)
                return
        limit = _LIMITS.get(scope.get("path", ""), MAX_BODY_BYTES)
        declared = dict(scope.get("headers", ())).get(b"content-length", b"")
        if declared.isdigit() and int(declared) > limit:
            await answer(Request(scope), _too_large(limit))(scope, receive, send)
        else:
            await self.app(scope, _bounded(receive, limit), send)

    async def _identify(self, request: Request) -> ASGIApp | None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            token = await self._by_bearer(secret.strip())
            if token is None:
                raise UnauthorizedError(UNKNOWN)
            request.state.token = token
            return None
        cookie = request.cookies.get(sessions.COOKIE)
        if cookie and (token := await run_in_threadpool(self._by_cookie, cookie)):
            request.state.token, request.state.csrf_token = token, sessions.csrf_token(cookie)
            _check_csrf(request)
            return None
        if request.scope["path"] == LOGIN:
            return None
        # A person may open a report's link, which leads into the API.
        by_hand = request.method == "GET" and "text/html" in request.headers.get("accept", "")
        if is_page(request) or by_hand:
            return _to_login(request.scope)
        if cookie:
            raise UnauthorizedError("your session has ended; log in again")
        raise UnauthorizedError('this needs a token; set IOFLEET_TOKEN or send "Bearer TOKEN"')

    def _by_cookie(self, secret: str) -> Token | None:
        with single_statements(self.pool) as db:
            return sessions.find(db, "cookie", secret)


def token_finder(pool: Pool) -> Batcher[str, Token | None]:
    def find(secrets: Sequence[str]) -> list[Token | None]:
        with single_statements(pool) as db:
            return find_tokens(db, secrets)

    return Batcher(find, lambda one: find([one])[0], _GATHER_S)


def _is_open(scope: Scope) -> bool:
    """The login page is open too, but it wants to know who is logged in already."""
    path: str = scope["path"]
    return (
        path == "/healthz"
        or path.startswith("/static/")
        or (path, scope["method"]) == (LOGIN, "POST")
    )


def _check_csrf(request: Request) -> None:
    """SameSite alone would trust every other port of this host, Grafana's among them."""
    if request.method in ("GET", "HEAD"):
        return
    sent = request.headers.get("x-csrf-token", "")
    if not hmac.compare_digest(sent.encode(), request.state.csrf_token.encode()):
        raise ForbiddenError("the request lacks this session's X-CSRF-Token; reload the page")


def _to_login(scope: Scope) -> ASGIApp:
    query = scope["query_string"].decode("latin-1")
    wanted = quote(scope["path"]) + (f"?{query}" if query else "")
    return RedirectResponse(
        LOGIN if wanted == "/" else f"{LOGIN}?{urlencode({'next': wanted})}", 303
    )


def _too_large(limit: int) -> HTTPException:
    size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    return HTTPException(413, f"the body is over the limit of {size}")


def _bounded(receive: Receive, limit: int) -> Receive:
    received = 0

    async def bounded() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise _too_large(limit)
        return message

    return bounded
