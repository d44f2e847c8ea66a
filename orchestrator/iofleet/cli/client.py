"""The REST API as the commands use it."""

from __future__ import annotations

import ssl
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from iofleet.errors import (
    InputError,
    NoAnswerError,
    RefusedError,
    UnavailableError,
    WorkersNotReadyError,
)
from iofleet.model.result import CampaignDocument
from iofleet.model.values import AS_CLIENT, JsonObject
from iofleet_agent.contract.trust import HOW_TO_TRUST, client_context

_Model = TypeVar("_Model", bound=BaseModel)


class AnswerLostError(UnavailableError):
    """The request may have been carried out."""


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
            # Plain HTTP has no use for the system's authorities, which are slow to load.
            verify=client_context()
            if address.scheme == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),
        )

    def close(self) -> None:
        self._http.close()

    def get(self, *path: str, **params: Any) -> Any:
        return self.request("GET", *path, params=params, timeout=20)

    def download(self, *path: str) -> bytes:
        response = self._send("GET", *path, timeout=httpx.Timeout(600, connect=5))
        # A login page in front of the orchestrator answers 200 too.
        if response.is_success and "content-disposition" in response.headers:
            return response.content
        self._document(response)
        raise self._not_iofleet(response)

    def request(self, method: str, *path: str, **options: Any) -> Any:
        return self._document(self._send(method, *path, **options))

    def forward(self, route: str, body: bytes, timeout_s: float) -> tuple[int, bytes]:
        """Another program's request, and its answer as it is. Without a body it is a GET."""
        method, headers = "POST" if body else "GET", {"Content-Type": "application/json"}
        answer = self._http.request(method, route, content=body, headers=headers, timeout=timeout_s)
        return answer.status_code, answer.content

    def _send(self, method: str, *path: str, **options: Any) -> httpx.Response:
        options["params"] = {k: v for k, v in options.get("params", {}).items() if v is not None}
        route = "/".join(quote(part, safe="") for part in path)
        try:
            return self._http.request(method, route, **options)
        except httpx.TransportError as problem:
            if "CERTIFICATE_VERIFY_FAILED" in str(problem):
                raise UnavailableError(
                    f"{self.url}: its certificate is not trusted ({problem}); {HOW_TO_TRUST}"
                ) from None
            unsent = isinstance(problem, httpx.ConnectError | httpx.ConnectTimeout)
            raise (UnavailableError if unsent else AnswerLostError)(
                f"can't reach the orchestrator at {self.url} ({problem}); is it running?"
            ) from None

    def _not_iofleet(self, response: httpx.Response) -> UnavailableError:
        # A proxy may have passed the request on. A login page answers 200, and has not.
        passed_on = response.is_server_error or response.status_code in (201, 202)
        return (AnswerLostError if passed_on else UnavailableError)(
            f"{self.url} answered {response.status_code}, and not as iofleet does; check --url"
        )

    def _document(self, response: httpx.Response) -> Any:
        if response.status_code == httpx.codes.NO_CONTENT:
            return None
        try:
            document = response.json()
        except ValueError:
            raise self._not_iofleet(response) from None
        if response.is_success:
            return document
        problem_document = document if isinstance(document, dict) else {}
        detail = str(problem_document.get("detail", response.reason_phrase))
        if response.is_server_error:
            raise AnswerLostError(detail)
        if problem_document.get("type") == "urn:iofleet:workers-not-ready":
            raise WorkersNotReadyError(detail)
        raise RefusedError(detail)


def parsed(shape: type[_Model], answer: JsonObject) -> _Model:
    """Fields and enum values that only a newer orchestrator knows do no harm."""
    try:
        # No command reads the environment, whose types are the agent's and know no `Extensible`.
        known = answer | {"environment": None} if shape is CampaignDocument else answer
        return shape.model_validate(known, context=AS_CLIENT)
    except ValidationError as problem:
        where = ".".join(map(str, problem.errors()[0]["loc"]))
        raise NoAnswerError(
            f"the orchestrator's answer can't be read at {where}; use the same version of iofleet"
        ) from None
