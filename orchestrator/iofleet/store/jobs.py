"""Queues a job. It becomes visible when the transaction that asked for it commits."""

from __future__ import annotations

from typing import Literal

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.types import TimeDeltaParams

from iofleet.store.database.pool import Connection

Task = Literal["roll_up", "catch_up", "deliver", "expire"]

# Never opened: each job is written through the caller's connection.
_APP = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())


def defer(db: Connection, task: Task, *, delay_s: int = 0, **arguments: str | int) -> None:
    later: TimeDeltaParams | None = {"seconds": delay_s} if delay_s else None
    try:
        _APP.configure_task(task, connection=db, schedule_in=later).defer(**arguments)
    except ConnectorException as problem:
        # Procrastinate wraps an outage in its own error, which would pass for a fault of ours.
        if isinstance(problem.__cause__, psycopg.Error):
            raise problem.__cause__ from None
        raise
