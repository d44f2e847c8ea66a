"""The role that Grafana logs in as. It sees the reporting views, and nothing else."""

from __future__ import annotations

import os
import time
from typing import Any

import psycopg
from psycopg import errors, sql

from iofleet.errors import UnavailableError
from iofleet.store.database.pool import exists

ROLE = "iofleet_grafana"
PASSWORD_VARIABLE = "IOFLEET_GRAFANA_DB_PASSWORD"
_SETTINGS = {
    "default_transaction_read_only": "on",
    "statement_timeout": "10s",
    # An open transaction holds locks on the views, which a migration would wait for.
    "idle_in_transaction_session_timeout": "10s",
    # The planner overrates rows that come out of JSON, and would compile for longer than it runs.
    "jit": "off",
}
_THE_ROLE = f"SELECT FROM pg_roles WHERE rolname = '{ROLE}'"
_TRIES = 10


def set_up_readers(db: psycopg.Connection[Any]) -> None:
    """Without a password in the environment, the role's login stays as it is."""
    password = os.environ.get(PASSWORD_VARIABLE)
    for tries_left in reversed(range(_TRIES)):
        try:
            _set_up_role(db, password)
            break
        except errors.InsufficientPrivilege:
            if password:
                raise UnavailableError(
                    f"{PASSWORD_VARIABLE} is set, but the database user {db.info.user} may not "
                    f"create or alter the role {ROLE}; give it CREATEROLE, or unset the variable "
                    f"and have an administrator run CREATE ROLE {ROLE} LOGIN PASSWORD '...'"
                ) from None
            break
        # Roles belong to the whole server, and the migration lock only to one of its databases.
        except (errors.DuplicateObject, errors.UniqueViolation, errors.InternalError_):
            if not tries_left:
                raise
            time.sleep(0.05)
    if exists(db, _THE_ROLE):
        db.execute(f"GRANT USAGE ON SCHEMA reporting TO {ROLE}")
        db.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA reporting TO {ROLE}")


def _set_up_role(db: psycopg.Connection[Any], password: str | None) -> None:
    role = sql.Identifier(ROLE)
    # The name that we connected with may be a pooler's alias.
    ((database,),) = db.execute("SELECT current_database()")
    with db.transaction():
        if not exists(db, _THE_ROLE):
            db.execute(sql.SQL("CREATE ROLE {} NOLOGIN").format(role))
        for name, value in _SETTINGS.items():
            db.execute(
                sql.SQL("ALTER ROLE {} IN DATABASE {} SET {} = {}").format(
                    role, sql.Identifier(database), sql.Identifier(name), value
                )
            )
        if password:
            # Hashed here, so that the server's log of statements never holds it.
            hashed = db.pgconn.encrypt_password(password.encode(), ROLE.encode(), b"scram-sha-256")
            db.execute(sql.SQL("ALTER ROLE {} LOGIN PASSWORD {}").format(role, hashed.decode()))
