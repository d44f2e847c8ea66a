"""Lets a client that is still sending get an early answer, such as 401 or 413."""

from __future__ import annotations

import asyncio
import contextlib

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_TOTAL_S = 60
_SILENCE_S = 5


class DiscardUnreadBody:
    """Closing a socket with unread data resets it, and the client loses the answer.

    So the answer goes out at once, but ends only when the rest of the body has been thrown away.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope.get("headers", ()))
        unread = b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"

        async def receiving() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def sending(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_TOTAL_S):
                        while unread:
                            await asyncio.wait_for(receiving(), _SILENCE_S)
                message = {"type": "http.response.body"}
            await send(message)

        await self.app(scope, receiving, sending)
