"""Holds what an orchestrator stored to what the kernel counted, for loads of 64 KiB reads."""

import contextlib
import os
from pathlib import Path

import psycopg
import pytest

from harness.product import Server, wait_for
from tests.support.disks import loop_disk
from tests.support.rollups import unpack_intervals


def serve(stack, directory, *flags):
    directory.mkdir(exist_ok=True)
    return stack.enter_context(contextlib.closing(Server(directory, *flags)))


class CountedDisks:
    """A loop disk for each driver."""

    def __init__(self, lab):
        size = 16 * 2**20
        self._disks = [lab.stack.enter_context(loop_disk(lab.directory, size)) for _ in range(2)]
        for disk in self._disks:
            with Path(disk.path).open("wb") as device:
                device.write(os.urandom(size))
                os.fsync(device.fileno())
        self._before = [0, 0]

    def workers(self, fio_address):
        return [
            {"name": "wire", "server": fio_address, "targets": [self._disks[0].path]},
            {"name": "local", "targets": [self._disks[1].path]},
        ]

    def begin(self):
        """Call it once the agent has registered."""
        self._before = self._large_reads()

    def assert_all_stored(self, database_url, steps):
        counted = [now - was for now, was in zip(self._large_reads(), self._before, strict=True)]
        by_step = [stored_ios(database_url, step) for step in steps]
        stored = [sum(own) for own in zip(*by_step, strict=True)]
        print(f"stored {stored}, counted {counted}")
        assert min(stored) > 0
        assert stored == pytest.approx(counted, abs=0.99)

    def _large_reads(self):
        """Given that all others, which are the guard's, are of 4 KiB."""
        counters = [disk.counters() for disk in self._disks]
        return [(each.read_bytes - 4096 * each.reads) / (65536 - 4096) for each in counters]


def stored_ios(database_url, step):
    """Each worker's, over all of its samples."""

    def rolled_up():
        with psycopg.connect(database_url) as db:
            query = "SELECT intervals FROM assignments WHERE step_id = %s ORDER BY worker_id"
            rows = db.execute(query, (step["id"],)).fetchall()
        return all(packed for (packed,) in rows) and rows

    rows = wait_for(rolled_up, "the roll-up", 150)
    return [int(unpack_intervals(packed).ios.sum()) for (packed,) in rows]
