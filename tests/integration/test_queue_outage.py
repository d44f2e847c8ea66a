"""The scheduler waits out psycopg's OperationalError, and fails a campaign for any other error."""

import psycopg
import pytest

from iofleet.background.queue import defer
from iofleet.db.pool import open_pool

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
