"""Takes what every agent asks all the time straight to its endpoint.

FastAPI's layers cost such a request more than its work does. Only a well-formed request from an
agent goes this way, and FastAPI answers every other.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import get_type_hints

import psycopg
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from iofleet.api.authentication import MAX_BODY_BYTES, token_finder
from iofleet.api.middleware import RAW_DEFAULTS, DefaultHeaders, DiscardUnreadBody
from iofleet.api.problems import answer
from iofleet.store.database.pool import Pool
from iofleet.store.tokens import Token, digest_of

_REMEMBER_S = 60


@dataclass(frozen=True)
class _Endpoint:
    call: Callable[[Request, object], Awaitable[object]]
    asked: TypeAdapter[object]
    answered: TypeAdapter[object]


class Shortcut:
    """Each endpoint of `router` takes `request` and `body`. Tokens are remembered, so each must
    refuse a revoked one in its own transaction, as `fleet.own_hosts` does.
    """

    def __init__(self, app: FastAPI, pool: Pool, prefix: str, router: APIRouter) -> None:
        self._app, self._find = app, token_finder(pool)
        self._endpoints = {}
        for route in router.routes:
            assert isinstance(route, APIRoute)
            hints = get_type_hints(route.endpoint)
            shapes = TypeAdapter(hints["body"]), TypeAdapter(hints["return"])
            self._endpoints["POST", prefix + route.path] = _Endpoint(route.endpoint, *shapes)
        # By the secret's digest, each with the time up to which it is not looked up again.
        self._agents: dict[bytes, tuple[Token, float]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = self._endpoints.get((scope.get("method", ""), scope.get("path", "")))
        if endpoint is None:
            return await self._app(scope, receive, send)
        request = Request({**scope, "app": self._app, "state": {}}, receive)
        try:
            token = request.state.token = await self._sender(dict(scope["headers"]))
        except psycopg.OperationalError as outage:
            early = DiscardUnreadBody(DefaultHeaders(answer(request, outage)))
            return await early(scope, receive, send)
        if token is None:
            return await self._app(scope, receive, send)
        try:
            text = b"".join([part async for part in request.stream()])
            body = endpoint.asked.validate_json(text)
        except ClientDisconnect:
            return None
        except ValidationError:
            return await self._app(scope, _again(text, receive), send)
        # Or each report that waits for its turn would be held twice.
        del text
        try:
            result = await endpoint.call(request, body)
        except Exception as error:
            refusal = answer(request, error)
            await _send(refusal, send)
            if refusal.status_code == 500:
                raise
            return None
        if result is None:
            return await _send(Response(status_code=204), send)
        document = endpoint.answered.dump_json(result)
        return await _send(Response(document, media_type="application/json"), send)

    async def _sender(self, headers: dict[bytes, bytes]) -> Token | None:
        """None unless it is an agent, with JSON of a known and allowed length."""
        length = headers.get(b"content-length", b"")
        scheme, _, secret = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        if (scheme, headers.get(b"content-type")) != ("Bearer", b"application/json"):
            return None
        if not length.isdigit() or int(length) > MAX_BODY_BYTES or b"transfer-encoding" in headers:
            return None
        digest, now_s = digest_of(secret), time.monotonic()
        if (known := self._agents.get(digest)) and now_s < known[1]:
            return known[0]
        self._agents.pop(digest, None)
        token = await self._find(secret)
        if token is None or token.role != "agent":
            return None
        self._agents[digest] = token, now_s + _REMEMBER_S
        return token


async def _send(response: Response, send: Send) -> None:
    headers = response.raw_headers + RAW_DEFAULTS
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.body})


def _again(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receiving() -> Message:
        return unread.pop() if unread else await receive()

    return receiving
