"""Connections, and typed values in and out of JSON columns."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar

import psycopg
import pydantic_core
from psycopg.rows import DictRow, dict_row, scalar_row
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


def allow_long_pauses(db: Connection) -> None:
    """For a transaction that computes between its statements, and that no campaign waits for."""
    db.execute("SET LOCAL idle_in_transaction_session_timeout = '10min'")


def forbid_long_pauses(db: Connection) -> None:
    """From when such a transaction takes a lock that others need."""
    db.execute(f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_IN_TRANSACTION}'")


def is_outage(error: Exception) -> bool:
    """Whether the same work may succeed when it is tried again."""
    idled = psycopg.errors.IdleInTransactionSessionTimeout
    return isinstance(error, psycopg.OperationalError | idled)


def shorten_timeouts(db: Connection) -> None:
    """For a batch of requests, which gives way before PostgreSQL would look for a deadlock.

    It locks the rows of many hosts, which other orchestrators must soon have if this one freezes.
    """
    db.execute("""SELECT set_config('lock_timeout', '250ms', true),
                         set_config('idle_in_transaction_session_timeout', '3s', true)""")


def read_one_snapshot(db: Connection) -> None:
    db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")


def insert(
    db: Connection, table: str, row: Mapping[str, object], then: str = ""
) -> psycopg.Cursor[DictRow]:
    """`then` is the rest of the statement. Only the row's values may come from a user."""
    values = ", ".join(f"%({name})s" for name in row)
    return db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({values}) {then}", row)


def update(db: Connection, table: str, row_id: str | int, **columns: object) -> None:
    changes = ", ".join(f"{name} = %s" for name in columns)
    db.execute(f"UPDATE {table} SET {changes} WHERE id = %s", (*columns.values(), row_id))


def array_of(numbers: Iterable[float | None]) -> str:
    """As SQL writes it, which is many times quicker than having a list adapted."""
    return f"{{{pydantic_core.to_json(list(numbers))[1:-1].decode()}}}"


def one(cursor: psycopg.Cursor[DictRow]) -> DictRow:
    """The row of a statement that always gives exactly one."""
    (row,) = cursor.fetchall()
    return row


def column(db: Connection, query: str, *values: object) -> list[Any]:
    """The first value of each row."""
    return db.cursor(row_factory=scalar_row).execute(query, values).fetchall()


def exists(db: Connection, query: str, *values: object) -> bool:
    return bool(db.execute(f"{query} LIMIT 1", values).rowcount)


def now(db: Connection) -> float:
    return float(one(db.execute("SELECT epoch_now() AS now"))["now"])


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def to_json(value: object, shape: Any = None) -> Json:
    return Json(_adapter(shape or type(value)).dump_python(value, mode="json"))


def large_json(value: object, shape: Any = None) -> Json:
    """Straight to text: as dicts and lists, it would take several times the memory."""
    return Json(json_text(value, shape), str)


def json_text(value: object, shape: Any = None) -> str:
    return _adapter(shape or type(value)).dump_json(value).decode()


def from_json_text(shape: type[T], text: str) -> T:
    value: T = _adapter(shape).validate_json(text)
    return value


def from_json(shape: type[T], data: object) -> T:
    value: T = _adapter(shape).validate_python(data)
    return value
