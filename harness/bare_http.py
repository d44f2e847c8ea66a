"""Just enough of HTTP for a simulated host. Many of them share a CPU with the orchestrator."""

import asyncio
import json
import re
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from iofleet_agent.client import RejectedError, UnansweredError

_LENGTH = re.compile(rb"content-length: (\d+)")


class BareLink:
    """For one task at a time."""

    def __init__(self, url: str, token: str) -> None:
        self._address = (urlsplit(url).hostname, urlsplit(url).port or 80)
        self._headers = (
            f"Host: x\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json"
        )
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def call(self, path: str, message: object = None) -> Any:
        method, body = ("GET", b"") if message is None else ("POST", to_json(message))
        head = f"{method} /api/v1/agent{path} HTTP/1.1\r\n{self._headers}\r\n"
        try:
            if self._streams and self._streams[0].at_eof():
                self.close()
            reader, writer = self._streams = self._streams or await asyncio.open_connection(
                *self._address
            )
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            answered = await reader.readuntil(b"\r\n\r\n")
            length = _LENGTH.search(answered)
            answer = await reader.readexactly(int(length[1])) if length else b""
        except (OSError, asyncio.IncompleteReadError) as problem:
            self.close()
            raise UnansweredError(str(problem)) from None
        status = int(answered.split()[1])
        if status >= 500:
            raise UnansweredError(answer.decode())
        if status >= 400:
            raise RejectedError(status, answer.decode())
        return json.loads(answer) if answer else None

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None
