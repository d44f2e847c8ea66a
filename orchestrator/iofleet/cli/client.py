"""The REST API as the commands use it."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

import httpx

from iofleet.errors import InputError, RefusedError, UnavailableError, WorkersNotReadyError

Document = dict[str, Any]


class Client:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = url.rstrip("/")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError(f'--url "{url}" is not an address; write http://HOST:8080')
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("IOFLEET_TOKEN is not a token; make one with `iofleet token create`")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            # A submission may wait a minute for agents to inspect their workers.
            timeout=httpx.Timeout(90, connect=5),
            trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),
        )

    def close(self) -> None:
        self._http.close()

    def get(self, *path: str, **params: Any) -> Any:
        return self.request("GET", *path, params=params, timeout=20)

    def request(self, method: str, *path: str, **options: Any) -> Any:
        options["params"] = {k: v for k, v in options.get("params", {}).items() if v is not None}
        route = "/".join(quote(part, safe="") for part in path)
        try:
            response = self._http.request(method, route, **options)
        except httpx.TransportError as problem:
            raise UnavailableError(
                f"can't reach the orchestrator at {self.url} ({problem}); is it running?"
            ) from None
        if response.status_code == httpx.codes.NO_CONTENT:
            return None
        try:
            document = response.json()
        except ValueError:
            raise UnavailableError(
                f"{self.url} answered {response.status_code}, and not as iofleet does; check --url"
            ) from None
        if response.is_success:
            return document
        problem_document = document if isinstance(document, dict) else {}
        detail = str(problem_document.get("detail", response.reason_phrase))
        if response.is_server_error:
            raise UnavailableError(detail)
        if problem_document.get("type") == "urn:iofleet:workers-not-ready":
            raise WorkersNotReadyError(detail)
        raise RefusedError(detail)
