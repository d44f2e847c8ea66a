"""Which of the database's faults are put down to a full disk."""

import psycopg
import pytest
from psycopg import errors
from psycopg_pool import PoolTimeout

from iofleet.store.database.disk_space import RECENT_S, DiskSpace

PANIC = psycopg.OperationalError('PANIC:  could not write to "pg_wal/x": No space left on device')


@pytest.mark.parametrize("first", [errors.DiskFull(), PANIC])
def test_the_outage_after_a_full_disk_is_put_down_to_it_but_not_a_later_one(first, caplog):
    now_s = 0
    disk_space = DiskSpace(clock=lambda: now_s)
    assert disk_space.explain(PoolTimeout()) is None
    for error in (first, errors.CrashShutdown(), PoolTimeout()):
        assert "disk is full" in disk_space.explain(error)
        now_s += RECENT_S - 1
    assert disk_space.explain(errors.DeadlockDetected()) is None
    assert len(caplog.records) == 1
    now_s += 1
    assert disk_space.warning is disk_space.explain(PoolTimeout()) is None
