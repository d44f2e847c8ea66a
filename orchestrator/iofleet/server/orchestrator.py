"""Runs an orchestrator: the HTTP server, the scheduler and their wake-ups."""

from __future__ import annotations

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import uvicorn
from starlette.types import ASGIApp

from iofleet.api.context import AppServices
from iofleet.engine.background import run_worker
from iofleet.engine.saved_specs import run_schedules
from iofleet.engine.scheduler import Scheduler
from iofleet.errors import UnavailableError
from iofleet.server import interpreter
from iofleet.server.app import PAGES, create_app
from iofleet.server.http_parser import BoundedHttp
from iofleet.server.settings import Identity, Settings
from iofleet.store.database.disk_space import DiskSpace
from iofleet.store.database.migrate import migrate
from iofleet.store.database.pool import Pool, now, open_pool
from iofleet.store.database.signals import Signals


@dataclass(frozen=True)
class Orchestrator:
    url: str
    # For the commands that share its data folder. No certificate would name this address.
    local_url: str
    pool: Pool
    since_at: float


@contextlib.contextmanager
def orchestrator(
    database_url: str, listener: socket.socket, settings: Settings, disk_space: DiskSpace
) -> Iterator[Orchestrator]:
    migrate(database_url)
    interpreter.tune()
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(open_pool(database_url))
        with pool.connection() as db:
            since = 0.0 if settings.continue_old else now(db)
        signals = Signals(database_url)
        app = create_app(AppServices(pool, signals, PAGES, since, settings.grafana_url, disk_space))
        _start(stack, signals.listen)
        _start(stack, Scheduler(pool, signals, since, disk_space).run)
        _start(stack, lambda: run_worker(database_url, pool, signals.closing, settings.retain_s))
        if settings.continue_old:
            _start(stack, lambda: run_schedules(pool, signals.closing))
        url = local_url = _serve(stack, app, listener, settings.tls, signals)
        if settings.tls:
            loopback = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            loopback.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            local_url = _serve(stack, app, loopback, None, signals)
        yield Orchestrator(url, local_url, pool, since)


def _serve(
    stack: contextlib.ExitStack,
    app: ASGIApp,
    listener: socket.socket,
    tls: Identity | None,
    signals: Signals,
) -> str:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        http=BoundedHttp,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    server = uvicorn.Server(config)
    url = f"{'https' if tls else 'http'}://{_address(listener)}"
    serving = _start(stack, lambda: server.run([listener]))
    stack.callback(setattr, server, "should_exit", True)
    # First, so that the requests that wait end at once.
    stack.callback(signals.close)
    while not server.started:
        if not serving.is_alive():
            raise UnavailableError("the HTTP server did not start; see the messages above")
        time.sleep(0.005)
    return url


def _start(stack: contextlib.ExitStack, work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    stack.callback(thread.join, 10)
    return thread


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
