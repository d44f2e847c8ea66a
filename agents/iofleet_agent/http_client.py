"""HTTP to the orchestrator."""

from __future__ import annotations

import base64
import contextlib
import functools
import ipaddress
import json
import logging
import random
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, TypeVar
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from iofleet_agent.contract import VERSION
from iofleet_agent.contract.errors import InputError, IofleetError
from iofleet_agent.contract.trust import HOW_TO_TRUST, client_context

TIMEOUT_S = 15.0
MAX_BACKOFF_S = 2.0
# How long each of several orchestrators gets to show that it is alive.
ALIVE_TIMEOUT_S = 3.0
MAX_ANSWER_BYTES = 64 * 1024 * 1024
PIECE_BYTES = 16 * 1024

T = TypeVar("T")

log = logging.getLogger(__name__)


class UnansweredError(IofleetError):
    """No real answer came. The same request may succeed later."""


class RejectedError(IofleetError):
    """The orchestrator said no."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def check_url(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        one_host = parts.hostname and "," not in parts.hostname and parts.port != 0
        if parts.scheme in ("http", "https") and one_host and re.fullmatch("[!-~]+", url):
            return url.rstrip("/")
    raise InputError(f"{url[:80]!r} is not the orchestrator's URL; write http://HOST:8080")


def check_urls(given: Sequence[str]) -> list[str]:
    """Each may hold several, with commas between. Any other comma belongs to a path."""
    return [check_url(url) for each in given for url in re.split(r", *(?=https?://)", each)]


class HttpClient:
    """Any thread may call it. Connections are kept open between calls.

    `locate` gives the URL for each new connection: an embedded orchestrator may come back on
    another port. `spares` are other orchestrators on the same database.
    """

    def __init__(
        self,
        locate: Callable[[], str],
        token: str,
        ca_file: str | None = None,
        spares: Sequence[str] = (),
    ) -> None:
        self._locate = locate
        self._spares = spares
        # Who is being asked: 0 for the first orchestrator, and the spares from 1.
        self._turn = 0
        self._choosing = threading.Lock()
        self._unusable: set[str] = set()
        # Loading the system's authorities takes time and memory, so it waits until TLS is used.
        self._trust = functools.cache(lambda: client_context(ca_file))
        self._token = token
        self._lock = threading.Lock()
        self._idle: list[_Connection] = []
        self._busy: set[_Connection] = set()
        self._answered = False
        self._away = False

    @property
    def url(self) -> str:
        return self._url_of(self._turn)

    def call(self, path: str, message: object = None, timeout_s: float = TIMEOUT_S) -> Any:
        """POST the message, or GET without one. Returns the answer's JSON, or None for a 204."""
        body = None if message is None else json.dumps(message, separators=(",", ":")).encode()
        try:
            status, data = self._exchange(path, body, timeout_s)
        except ssl.SSLCertVerificationError as problem:
            if self._answered:
                raise UnansweredError(str(problem)) from None
            raise InputError(
                f"{self.url}: its certificate is not trusted ({problem.verify_message}); "
                f"{HOW_TO_TRUST}"
            ) from None
        except (OSError, HTTPException) as problem:
            raise UnansweredError(str(problem) or type(problem).__name__) from None
        return self._interpret(self.url, status, data)

    def persist(self, attempt: Callable[[], T]) -> T:
        """Repeat `attempt` for as long as the orchestrator is away."""
        backoff_s = 0.1
        while True:
            turn = self._turn
            try:
                result = attempt()
            except UnansweredError as problem:
                if self._note_away(True):
                    log.warning("no answer from %s (%s); trying again", self._url_of(turn), problem)
                if self._spares:
                    self._choose(turn)
                # Unevenly, so that a fleet doesn't come back in one burst.
                time.sleep(backoff_s * random.uniform(0.5, 1))
                backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)
            else:
                if self._note_away(False):
                    log.info("%s answers", self.url)
                return result

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _url_of(self, turn: int) -> str:
        return self._spares[turn - 1] if turn else self._locate()

    def _choose(self, failed: int) -> None:
        """Turn to the next that is alive. One failed request is no reason to leave a live one."""
        with self._choosing:
            if self._turn != failed:
                return
            count = 1 + len(self._spares)
            turns = ((failed + step) % count for step in range(count))
            alive = next((turn for turn in turns if self._is_alive(self._url_of(turn))), failed)
            if alive == failed:
                return
            log.warning("turning from %s to %s", self.url, self._url_of(alive))
            with self._lock:
                self._turn = alive
                # Or each would wait out its own time-out on an orchestrator that is frozen.
                for connection in self._busy:
                    connection.interrupt()
            self.close()

    def _is_alive(self, url: str) -> bool:
        try:
            with contextlib.closing(_Connection(url, self._token, self._trust)) as connection:
                self._interpret(url, *connection.request("/clock", None, ALIVE_TIMEOUT_S))
        except (RejectedError, InputError, ssl.SSLCertVerificationError) as problem:
            # One on another database doesn't know the token, and that must not end the loads.
            if url not in self._unusable:
                log.error("%s can't serve this agent: %s", url, problem)
            self._unusable.add(url)
            return False
        except (UnansweredError, OSError, HTTPException):
            return False
        return True

    def _note_away(self, away: bool) -> bool:
        with self._lock:
            changed, self._away = self._away != away, away
        return changed

    def _exchange(self, path: str, body: bytes | None, timeout_s: float) -> tuple[int, bytes]:
        with self._lock:
            kept = self._idle.pop() if self._idle else None
        if kept is not None:
            # The far end may have closed it meanwhile. Every request is safe to repeat.
            with contextlib.suppress(ConnectionError, ssl.SSLError):
                return self._use(kept, path, body, timeout_s)
        return self._use(_Connection(self.url, self._token, self._trust), path, body, timeout_s)

    def _use(
        self, connection: _Connection, path: str, body: bytes | None, timeout_s: float
    ) -> tuple[int, bytes]:
        keep = False
        with self._lock:
            self._busy.add(connection)
        try:
            answer = connection.request(path, body, timeout_s)
            keep = True
            return answer
        finally:
            with self._lock:
                self._busy.remove(connection)
                if keep and (not self._spares or connection.url == self.url):
                    self._idle.append(connection)
                else:
                    connection.close()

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


class _Connection:
    def __init__(self, url: str, token: str, trust: Callable[[], ssl.SSLContext]) -> None:
        self.url = url
        parts = urlsplit(url)
        secure = parts.scheme == "https"
        host, port = parts.hostname or "", parts.port or (443 if secure else 80)
        self._prefix = f"{parts.path}/api/v1/agent"
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "User-Agent": f"iofleet-agent/{VERSION}",
        }
        proxy = _proxy_for(parts.scheme, host)
        peer = (proxy.hostname or "", proxy.port or 80) if proxy else (host, port)
        self._http = HTTPSConnection(*peer, context=trust()) if secure else HTTPConnection(*peer)
        if proxy and secure:
            self._http.set_tunnel(host, port, _proxy_login(proxy))
        elif proxy:
            self._prefix = f"{url}/api/v1/agent"
            self._headers.update(_proxy_login(proxy))

    def request(self, path: str, body: bytes | None, timeout_s: float) -> tuple[int, bytes]:
        self._http.timeout = timeout_s
        if self._http.sock is not None:
            self._http.sock.settimeout(timeout_s)
        method = "GET" if body is None else "POST"
        # A server that refuses a large body may hang up before it is all sent, its answer waiting.
        with contextlib.suppress(BrokenPipeError):
            self._http.request(method, self._prefix + path, body, self._headers)
        with self._http.getresponse() as response:
            data = bytearray()
            # In pieces: Python 3.9 zeroes a buffer of the size asked for, however short the answer.
            while piece := response.read(PIECE_BYTES):
                data += piece
                if len(data) > MAX_ANSWER_BYTES:
                    raise HTTPException("the answer is too long")
            return response.status, bytes(data)

    def interrupt(self) -> None:
        """Ends another thread's request."""
        if (peer := self._http.sock) is not None:
            with contextlib.suppress(OSError):
                # An SSLSocket's own method would take its state from under that thread.
                socket.socket.shutdown(peer, socket.SHUT_RDWR)

    def close(self) -> None:
        self._http.close()


def _proxy_for(scheme: str, host: str) -> SplitResult | None:
    try:
        loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = host == "localhost"
    proxy = getproxies().get(scheme)
    if loopback or not proxy or proxy_bypass(host):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _proxy_login(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
