"""Refuses a connection pooler, such as PgBouncer, that gives a client no session of its own.

LISTEN, prepared statements and settings all belong to a session. A pooler tells its mode only to
its administrators, so it is told from what it does.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable

import psycopg
from psycopg.rows import TupleRow

from iofleet.errors import UnavailableError

Session = psycopg.Connection[TupleRow]
# One would do on an idle pooler. Its other clients may happen to keep ours apart for a moment.
_ROUNDS = 5


def require_own_session(db: Session, connect: Callable[[], Session]) -> None:
    """Both `db` and what `connect` gives must be in autocommit, and prepare nothing."""
    # A pooler makes up the process id that it greets a client with.
    if _backend(db) == db.info.backend_pid:
        return
    name = f"iofleet_{secrets.token_hex(8)}"
    with connect() as other:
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
    with connect() as later:
        if later.execute("SELECT FROM pg_prepared_statements WHERE name = %s", (name,)).rowcount:
            raise UnavailableError(
                "the database is behind a pooler that leaves one client's prepared statements to "
                "the next; set PgBouncer's server_reset_query to DISCARD ALL, or give "
                "--database-url PostgreSQL's own address"
            )


def _backend(db: Session) -> int:
    ((pid,),) = db.execute("SELECT pg_backend_pid()")
    return int(pid)
