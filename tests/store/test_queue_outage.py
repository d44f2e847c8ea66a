"""The scheduler waits out psycopg's OperationalError, and fails a campaign for any other error."""

import contextlib

import psycopg
import pytest

from iofleet.store import leases
from iofleet.store.database.pool import open_pool
from iofleet.store.jobs import defer

NO_ROOM = """
    CREATE FUNCTION pg_temp.no_room() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN RAISE disk_full; END';
    CREATE TRIGGER no_room BEFORE INSERT ON procrastinate_jobs EXECUTE FUNCTION pg_temp.no_room()"""


def test_no_room_for_a_job_is_the_databases_error(server):
    with open_pool(server.database_url) as pool, pool.connection() as db:
        db.execute(NO_ROOM)
        with pytest.raises(psycopg.errors.DiskFull):
            defer(db, "deliver", delivery_id="none")
        db.rollback()


@pytest.fixture
def leased(server):
    """A connection to which the cluster "taken" is another campaign's."""
    with open_pool(server.database_url) as pool, contextlib.closing(pool.getconn()) as db:
        db.execute("CREATE TEMPORARY TABLE leases (LIKE leases INCLUDING ALL)")
        assert leases.hold(db, "other", ["taken"])
        yield db


def test_a_refused_lease_takes_none_of_its_clusters(leased):
    assert not leases.hold(leased, "ours", ["free", "taken"])
    assert [lease.cluster for lease in leases.in_force(leased)] == ["taken"]


def test_an_outage_as_a_lease_is_refused_is_the_databases_error(server, leased, monkeypatch):
    execute = leased.execute

    def execute_and_die(*arguments):
        cursor = execute(*arguments)
        with psycopg.connect(server.database_url) as db:
            db.execute("SELECT pg_terminate_backend(%s, 30000)", (leased.info.backend_pid,))
        return cursor

    monkeypatch.setattr(leased, "execute", execute_and_die)
    assert not leases.hold(leased, "ours", ["taken"])
    with pytest.raises(psycopg.OperationalError):
        leases.in_force(leased)
