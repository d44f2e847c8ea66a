"""Runs an orchestrator: the HTTP server, the scheduler and their wake-ups."""

from __future__ import annotations

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import uvicorn

from iofleet.api.app import create_app
from iofleet.api.context import AppServices
from iofleet.background.worker import run_worker
from iofleet.campaigns.scheduler import run_scheduler
from iofleet.db.migrate import migrate
from iofleet.db.pool import Pool, now, open_pool
from iofleet.db.signals import Signals
from iofleet.errors import UnavailableError


@dataclass(frozen=True)
class Orchestrator:
    url: str
    pool: Pool
    since_at: float


@contextlib.contextmanager
def orchestrator(
    database_url: str,
    listener: socket.socket,
    *,
    continue_old: bool,
    grafana_url: str | None = None,
) -> Iterator[Orchestrator]:
    """Without `continue_old`, campaigns that were queued before now are left as they are."""
    migrate(database_url)
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(open_pool(database_url))
        with pool.connection() as db:
            since = 0.0 if continue_old else now(db)
        signals = Signals(database_url)
        config = uvicorn.Config(
            create_app(AppServices(pool, signals, since, grafana_url)),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )
        server = uvicorn.Server(config)
        _start(stack, signals.listen)
        _start(stack, lambda: run_scheduler(pool, signals, since))
        _start(stack, lambda: run_worker(database_url, pool, signals.closing))
        serving = _start(stack, lambda: server.run([listener]))
        stack.callback(setattr, server, "should_exit", True)
        stack.callback(signals.close)
        url = _url(listener)
        while not server.started:
            if not serving.is_alive():
                raise UnavailableError("the HTTP server did not start; see the messages above")
            time.sleep(0.005)
        yield Orchestrator(url, pool, since)


def _start(stack: contextlib.ExitStack, work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    stack.callback(thread.join, 10)
    return thread


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
