"""Queues a job. It becomes visible when the transaction that asked for it commits."""

from __future__ import annotations

from typing import Literal

import procrastinate

from iofleet.db.pool import Connection

Task = Literal["roll_up", "deliver", "expire"]

# Never opened: each job is written through the caller's connection.
_APP = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())


def defer(db: Connection, task: Task, **arguments: str | int) -> None:
    _APP.configure_task(task, connection=db).defer(**arguments)


def defer_by(db: Connection, delay_s: int, task: Task, **arguments: str | int) -> None:
    _APP.configure_task(task, connection=db, schedule_in={"seconds": delay_s}).defer(**arguments)
