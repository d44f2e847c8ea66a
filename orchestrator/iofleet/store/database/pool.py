"""Connections, and typed values in and out of JSON columns."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import psycopg
from psycopg.rows import DictRow, dict_row
from psycopg.types.json import Json
from psycopg_pool import ConnectionPool
from pydantic import TypeAdapter

Connection = psycopg.Connection[DictRow]
Pool = ConnectionPool[Connection]
T = TypeVar("T")

# A frozen orchestrator must not keep a campaign's row locked from the others.
IDLE_IN_TRANSACTION = "30s"


def open_pool(url: str) -> Pool:
    """`with pool.connection()` is one transaction."""

    def configure(connection: Connection) -> None:
        connection.execute(f"SET idle_in_transaction_session_timeout = '{IDLE_IN_TRANSACTION}'")
        # The planner's guesses at lateral joins would have it compile for longer than they run.
        connection.execute("SET jit = off")
        connection.commit()

    return ConnectionPool(
        url,
        connection_class=Connection,
        # Or a database whose machine has vanished would hold a request for a quarter of an hour.
        kwargs={"row_factory": dict_row, "tcp_user_timeout": 30_000, "keepalives_idle": 30},
        configure=configure,
        min_size=2,
        max_size=12,
        timeout=5,
        reconnect_timeout=2,
        open=True,
    )


@contextlib.contextmanager
def single_statements(pool: Pool) -> Iterator[Connection]:
    """Without a transaction around them, which saves two of a look-up's three round trips."""
    with pool.connection() as db:
        db.autocommit = True
        try:
            yield db
        finally:
            if not db.closed:
                db.autocommit = False


def one(cursor: psycopg.Cursor[DictRow]) -> DictRow:
    """The row of a statement that always gives exactly one."""
    (row,) = cursor.fetchall()
    return row


def now(db: Connection) -> float:
    return float(one(db.execute("SELECT epoch_now() AS now"))["now"])


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def to_json(value: object, shape: Any = None) -> Json:
    return Json(_adapter(shape or type(value)).dump_python(value, mode="json"))


def from_json(shape: type[T], data: object) -> T:
    value: T = _adapter(shape).validate_python(data)
    return value
