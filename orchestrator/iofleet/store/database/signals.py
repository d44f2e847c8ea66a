"""Wake-ups between transactions, threads and orchestrators, over LISTEN and NOTIFY.

They only shorten waits: everything that listens also looks again on a timer.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator

import psycopg

from iofleet.store.database.pool import Connection

SCHEDULER = "scheduler"
# An agent has reported. Only while a campaign waits for that does it wake the scheduler.
REPORTS = "reports"


def host_topic(host_id: int) -> str:
    return f"host:{host_id}"


def notify_hosts(db: Connection, host_ids: Iterable[int]) -> None:
    if topics := [host_topic(host_id) for host_id in set(host_ids)]:
        db.execute("SELECT count(pg_notify('iofleet', t)) FROM unnest(%s::text[]) t", (topics,))


def notify(db: Connection, topic: str) -> None:
    """Delivered when the transaction commits."""
    db.execute("SELECT pg_notify('iofleet', %s)", (topic,))


class Signals:
    def __init__(self, url: str) -> None:
        self._url = url
        self._listeners: dict[str, list[Callable[[], object]]] = {}
        self.closing = threading.Event()

    @contextlib.contextmanager
    def calling(self, topic: str, callback: Callable[[], object]) -> Iterator[None]:
        callbacks = self._listeners.setdefault(topic, [])
        callbacks.append(callback)
        try:
            yield
        finally:
            callbacks.remove(callback)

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
        for topic in list(self._listeners):
            self.wake(topic)

    def wake(self, topic: str) -> None:
        """In this orchestrator alone. NOTIFY makes all commits that use it wait for one another."""
        for callback in list(self._listeners.get(topic, ())):
            callback()
