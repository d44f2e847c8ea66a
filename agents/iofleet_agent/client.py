"""Requests to the orchestrator, whatever carries them."""

from __future__ import annotations

import json
import logging
import random
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from iofleet_agent.contract.errors import InputError, IofleetError

TIMEOUT_S = 15.0
MAX_BACKOFF_S = 2.0

T = TypeVar("T")

log = logging.getLogger(__name__)


class UnansweredError(IofleetError):
    """No real answer came. The same request may succeed later."""


class RejectedError(IofleetError):
    """The orchestrator said no."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Client(ABC):
    """Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answered = False
        self._away = False

    @property
    @abstractmethod
    def url(self) -> str:
        """Who is being asked, for messages."""

    def call(self, path: str, message: object = None, timeout_s: float = TIMEOUT_S) -> Any:
        """POST the message, or GET without one. Returns the answer's JSON, or None for a 204."""
        body = None if message is None else json.dumps(message, separators=(",", ":")).encode()
        status, data = self._exchange(path, body, timeout_s)
        return self._interpret(self.url, status, data)

    def persist(self, attempt: Callable[[], T]) -> T:
        """Repeat `attempt` for as long as the orchestrator is away."""
        backoff_s = 0.1
        while True:
            url = self.url
            try:
                result = attempt()
            except UnansweredError as problem:
                if self._note_away(True):
                    log.warning("no answer from %s (%s); trying again", url, problem)
                self._after_silence(url)
                # Unevenly, so that a fleet doesn't come back in one burst.
                time.sleep(backoff_s * random.uniform(0.5, 1))
                backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)
            else:
                if self._note_away(False):
                    log.info("%s answers", self.url)
                return result

    @abstractmethod
    def _exchange(self, path: str, body: bytes | None, timeout_s: float) -> tuple[int, bytes]:
        """The answer's status and body. Raises UnansweredError if none comes."""

    def _after_silence(self, url: str) -> None:  # noqa: B027 (most have nobody else to ask)
        """May turn to another orchestrator."""

    def _note_away(self, away: bool) -> bool:
        with self._lock:
            changed, self._away = self._away != away, away
        return changed

    def _interpret(self, url: str, status: int, data: bytes) -> Any:
        try:
            document = json.loads(data)
        except (ValueError, RecursionError):
            document = None
        if status == 204 or (status == 200 and isinstance(document, dict)):
            self._answered = True
            return document
        detail = document.get("detail") if isinstance(document, dict) else None
        said = " ".join(str(detail).split())[:1000]
        if status >= 500 or status in (408, 429):
            raise UnansweredError(f"HTTP {status}" if detail is None else f"HTTP {status}: {said}")
        if detail is not None and status >= 400:
            raise RejectedError(status, said)
        if status in (401, 403, 413):
            raise RejectedError(status, f"HTTP {status}")
        # A proxy's own page must not pass for an answer: a 404 would drop samples.
        if self._answered:
            raise UnansweredError(f"HTTP {status}, not from iofleet")
        raise InputError(f"{url} doesn't answer like iofleet (HTTP {status}); check the URL")
