"""Queues a job. It becomes visible when the transaction that asked for it commits."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Literal

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException

from iofleet.store.database.pool import Connection

Task = Literal["roll_up", "deliver", "expire"]

# Never opened: each job is written through the caller's connection.
_APP = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())


def defer(db: Connection, task: Task, **arguments: str | int) -> None:
    with _plain_errors():
        _APP.configure_task(task, connection=db).defer(**arguments)


def defer_by(db: Connection, delay_s: int, task: Task, **arguments: str | int) -> None:
    deferrer = _APP.configure_task(task, connection=db, schedule_in={"seconds": delay_s})
    with _plain_errors():
        deferrer.defer(**arguments)


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Procrastinate wraps an outage in its own error, which would pass for a fault of ours."""
    try:
        yield
    except ConnectorException as problem:
        if isinstance(problem.__cause__, psycopg.Error):
            raise problem.__cause__ from None
        raise
