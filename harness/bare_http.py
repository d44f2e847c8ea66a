"""Just enough of HTTP for a simulated host. Hundreds of them share a CPU with the orchestrator."""

import json
import re
import socket
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from iofleet_agent.http_client import RejectedError, UnansweredError

_LENGTH = re.compile(rb"content-length: (\d+)")


class BareLink:
    """For one thread at a time."""

    def __init__(self, url: str, token: str) -> None:
        self._address = (urlsplit(url).hostname, urlsplit(url).port or 80)
        self._headers = (
            f"Host: x\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json"
        )
        self._socket: socket.socket | None = None

    def call(self, path: str, message: object = None) -> Any:
        method, body = ("GET", b"") if message is None else ("POST", to_json(message))
        head = f"{method} /api/v1/agent{path} HTTP/1.1\r\n{self._headers}\r\n"
        try:
            self._socket = self._socket or socket.create_connection(self._address)
            self._socket.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            status, answer = self._answer()
        except OSError as problem:
            self.close()
            raise UnansweredError(str(problem)) from None
        if status >= 400:
            raise (
                UnansweredError(answer.decode())
                if status >= 500
                else RejectedError(status, answer.decode())
            )
        return json.loads(answer) if answer else None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _answer(self) -> tuple[int, bytes]:
        data = b""
        while piece := self._socket and self._socket.recv(65536):
            data += piece
            head, complete, body = data.partition(b"\r\n\r\n")
            length = _LENGTH.search(head)
            if complete and len(body) >= (int(length[1]) if length else 0):
                return int(head.split()[1]), body
        raise ConnectionError("the orchestrator hung up")
