"""Brings a database up to this release's schema."""

from __future__ import annotations

import psycopg

from iofleet.bundle import bundled
from iofleet.errors import UnavailableError
from iofleet.store.database.disk_space import is_disk_full
from iofleet.store.database.poolers import connect
from iofleet.store.database.readers import set_up_readers

OLDEST_SERVER = 150000
_MIGRATION_LOCK = 0x696F666C


def migrate(url: str) -> None:
    known = sorted(path.name[:4] for path in bundled("migrations").glob("versions/[0-9]*.py"))
    with connect(url) as lock, lock.transaction(), connect(url) as db:
        # Two orchestrators migrate one after the other. It is a transaction's lock, since behind
        # a pooler a session outlives its client.
        lock.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        lock.execute("SELECT pg_advisory_xact_lock(%s)", (_MIGRATION_LOCK,))
        if db.info.server_version < OLDEST_SERVER:
            raise UnavailableError("the database is too old; iofleet needs PostgreSQL 15 or later")
        try:
            current = [row[0] for row in db.execute("SELECT version_num FROM alembic_version")]
        except psycopg.errors.UndefinedTable:
            current = []
        if not set(current) <= set(known):
            raise UnavailableError(
                f"the database has schema {current[0]}, which this release doesn't know; "
                "upgrade iofleet, or give it a database of its own"
            )
        if current != known[-1:]:
            _upgrade(url)
        set_up_readers(db)


def _upgrade(url: str) -> None:
    # Imported here: they take longer to load than a warm start does.
    import sqlalchemy
    from alembic import command
    from alembic.config import Config

    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(url), poolclass=sqlalchemy.NullPool
    )
    config = Config()
    config.set_main_option("script_location", str(bundled("migrations")).replace("%", "%%"))
    try:
        with engine.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except sqlalchemy.exc.DBAPIError as problem:
        if problem.orig is not None and is_disk_full(problem.orig):
            raise problem.orig from None
        raise UnavailableError(
            f"can't set up the database: {str(problem.orig).splitlines()[0]}; "
            "give iofleet a database of its own, and the right to create tables in it"
        ) from None
