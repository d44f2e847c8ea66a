"""Wake-ups between transactions, threads and orchestrators, over LISTEN and NOTIFY.

They only shorten waits: everything that listens also looks again on a timer.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator

import psycopg

from iofleet.db.pool import Connection

SCHEDULER = "scheduler"


def host_topic(host_id: int) -> str:
    return f"host:{host_id}"


def notify(db: Connection, topic: str) -> None:
    """Delivered when the transaction commits."""
    db.execute("SELECT pg_notify('iofleet', %s)", (topic,))


class Signals:
    def __init__(self, url: str) -> None:
        self._url = url
        self._listeners: list[tuple[str, Callable[[], object]]] = []
        self.closing = threading.Event()

    @contextlib.contextmanager
    def calling(self, topic: str, callback: Callable[[], object]) -> Iterator[None]:
        entry = (topic, callback)
        self._listeners.append(entry)
        try:
            yield
        finally:
            self._listeners.remove(entry)

    @contextlib.contextmanager
    def event(self, topic: str) -> Iterator[asyncio.Event]:
        event, loop = asyncio.Event(), asyncio.get_running_loop()
        with self.calling(topic, lambda: loop.call_soon_threadsafe(event.set)):
            yield event

    def listen(self) -> None:
        """Runs until `close`, through any number of database restarts."""
        while not self.closing.is_set():
            try:
                with psycopg.connect(self._url, autocommit=True, connect_timeout=5) as db:
                    db.execute("LISTEN iofleet")
                    while not self.closing.is_set():
                        for notice in db.notifies(timeout=0.2):
                            self.wake(notice.payload)
            except psycopg.Error:
                self.closing.wait(1)

    def close(self) -> None:
        self.closing.set()
        self.wake(None)

    def wake(self, topic: str | None) -> None:
        """In this orchestrator alone. NOTIFY makes all commits that use it wait for one another."""
        for wanted, callback in list(self._listeners):
            if topic in (None, wanted):
                callback()
