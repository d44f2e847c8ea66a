"""HTTP to the orchestrator."""

from __future__ import annotations

import base64
import contextlib
import functools
import ipaddress
import logging
import re
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from iofleet_agent.client import Client, RejectedError, UnansweredError
from iofleet_agent.contract import VERSION
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.trust import HOW_TO_TRUST, client_context

# How long each of several orchestrators gets to show that it is alive.
ALIVE_TIMEOUT_S = 3.0
MAX_ANSWER_BYTES = 64 * 1024 * 1024
PIECE_BYTES = 16 * 1024

log = logging.getLogger(__name__)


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


class HttpClient(Client):
    """Connections are kept open between calls.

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
        super().__init__()
        self._locate = locate
        self._spares = spares
        # Who is being asked: 0 for the first orchestrator, and the spares from 1.
        self._turn = 0
        self._choosing = threading.Lock()
        self._unusable: set[str] = set()
        # Loading the system's authorities takes time and memory, so it waits until TLS is used.
        self._trust = functools.cache(lambda: client_context(ca_file))
        self._token = token
        self._idle: list[_Connection] = []
        self._busy: set[_Connection] = set()

    @property
    def url(self) -> str:
        return self._url_of(self._turn)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _url_of(self, turn: int) -> str:
        return self._spares[turn - 1] if turn else self._locate()

    def _after_silence(self, url: str) -> None:
        """Turn to the next that is alive. One failed request is no reason to leave a live one."""
        with self._choosing:
            failed = self._turn
            if not self._spares or self._url_of(failed) != url:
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

    def _exchange(self, path: str, body: bytes | None, timeout_s: float) -> tuple[int, bytes]:
        try:
            return self._request(path, body, timeout_s)
        except ssl.SSLCertVerificationError as problem:
            if self._answered:
                raise UnansweredError(str(problem)) from None
            raise InputError(
                f"{self.url}: its certificate is not trusted ({problem.verify_message}); "
                f"{HOW_TO_TRUST}"
            ) from None
        except (OSError, HTTPException) as problem:
            raise UnansweredError(str(problem) or type(problem).__name__) from None

    def _request(self, path: str, body: bytes | None, timeout_s: float) -> tuple[int, bytes]:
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
