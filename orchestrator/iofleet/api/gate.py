"""The gate before every route: a valid token, and a body of bounded size."""

from __future__ import annotations

import psycopg
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from iofleet.api.problems import problem_response, response_for
from iofleet.auth.store import Token, find_token
from iofleet.db.pool import Pool

OPEN_PATHS = ("/healthz",)
MAX_BODY_BYTES = 16 * 1024 * 1024


class Gate:
    """Closed by default, so that a route that forgets to ask for a role still needs a token."""

    def __init__(self, app: ASGIApp, pool: Pool) -> None:
        self.app = app
        self.pool = pool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and scope["path"] not in OPEN_PATHS:
            refusal = await self._admit(scope)
            if refusal is not None:
                await refusal(scope, receive, send)
                return
        await self.app(scope, _bounded(receive), send)

    async def _admit(self, scope: Scope) -> ASGIApp | None:
        scheme, _, secret = Headers(scope=scope).get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return _unauthorized('this needs a token; set IOFLEET_TOKEN or send "Bearer TOKEN"')
        try:
            token = await run_in_threadpool(self._find, secret.strip())
        except psycopg.OperationalError as error:
            return response_for(error)
        if token is None:
            return _unauthorized("the token is unknown or revoked; ask an admin for a new one")
        scope.setdefault("state", {})["token"] = token
        return None

    def _find(self, secret: str) -> Token | None:
        with self.pool.connection() as db:
            return find_token(db, secret)


def _unauthorized(detail: str) -> ASGIApp:
    return problem_response(401, detail, headers={"WWW-Authenticate": "Bearer"})


def _bounded(receive: Receive) -> Receive:
    received = 0

    async def bounded() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB")
        return message

    return bounded
