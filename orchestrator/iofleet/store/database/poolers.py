"""Connects, and refuses a pooler, such as PgBouncer, that gives a client no session of its own.

LISTEN, prepared statements and settings all belong to a session. A pooler tells its mode only to
its administrators, so it is told from what it does.
"""

from __future__ import annotations

import contextlib
import secrets

import psycopg
from psycopg.rows import TupleRow

from iofleet.errors import UnavailableError
from iofleet.store.database.disk_space import full_disk, is_disk_full

Session = psycopg.Connection[TupleRow]
# One would do on an idle pooler. Its other clients may happen to keep ours apart for a moment.
_ROUNDS = 5


def connect(url: str) -> Session:
    try:
        with contextlib.ExitStack() as unless_usable:
            db = unless_usable.enter_context(_open(url))
            _require_own_session(db, url)
            unless_usable.pop_all()
            return db
    except psycopg.Error as problem:
        if is_disk_full(problem):
            raise UnavailableError(full_disk(None)) from None
        reason = str(problem).strip().splitlines()[0]
        raise UnavailableError(f"can't use the database: {reason}; check --database-url") from None


def _open(url: str) -> Session:
    """The test for a pooler needs autocommit, and that nothing is prepared."""
    return psycopg.connect(url, autocommit=True, connect_timeout=10, prepare_threshold=None)


def _require_own_session(db: Session, url: str) -> None:
    # A pooler makes up the process id that it greets a client with.
    if _backend(db) == db.info.backend_pid:
        return
    name = f"iofleet_{secrets.token_hex(8)}"
    with _open(url) as other:
        # Twice in a row, for a pooler that hands its sessions out in turn.
        seen = [(_backend(db), _backend(db), _backend(other)) for _ in range(_ROUNDS)]
        first, second, others = seen[0]
        if len(set(seen)) > 1 or first != second or first == others:
            raise UnavailableError(
                "the database is behind a pooler that shares sessions between clients, as "
                "PgBouncer's transaction and statement modes do, and iofleet needs its own for "
                "LISTEN and prepared statements; set pool_mode=session for this database, or give "
                "--database-url PostgreSQL's own address"
            )
        other.execute(f"PREPARE {name} AS SELECT")
    with _open(url) as later:
        if later.execute("SELECT FROM pg_prepared_statements WHERE name = %s", (name,)).rowcount:
            raise UnavailableError(
                "the database is behind a pooler that leaves one client's prepared statements to "
                "the next; set PgBouncer's server_reset_query to DISCARD ALL, or give "
                "--database-url PostgreSQL's own address"
            )


def _backend(db: Session) -> int:
    ((pid,),) = db.execute("SELECT pg_backend_pid()")
    return int(pid)
