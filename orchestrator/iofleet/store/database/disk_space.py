"""Tells a full disk from the database's other outages.

PostgreSQL says so when a table can't grow. When its WAL can't, it panics: at most one connection
hears why, and its log may lie on the same disk.
"""

from __future__ import annotations

import contextlib
import errno
import logging
import math
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psycopg

from iofleet.errors import UnavailableError

log = logging.getLogger(__name__)

# What recovery may take: two segments of WAL.
LEAST_FREE_BYTES = 32 * 2**20
# Faults that are closer than this belong to one outage. Agents and the scheduler retry sooner.
RECENT_S = 15


def shortage(folder: Path) -> str | None:
    """The warning, if the embedded PostgreSQL in `folder` has too little space to start."""
    try:
        free = shutil.disk_usage(folder).free
    except OSError:
        return None
    return full_disk(folder) if free < LEAST_FREE_BYTES else None


def full_disk(folder: Path | None) -> str:
    if folder is None:
        return "the database's disk is full; make room there, and start PostgreSQL if it stopped"
    return f"the database's disk is full; make room on the file system of {folder}"


def is_disk_full(error: BaseException) -> bool:
    if "shared memory" in str(error):
        return False
    # A connection that is refused or dies has only words.
    unheard = isinstance(error, psycopg.OperationalError) and error.sqlstate is None
    return isinstance(error, psycopg.errors.DiskFull) or (unheard and "No space left" in str(error))


class DiskSpace:
    """One orchestrator's view, for any thread. `folder` is that of its embedded PostgreSQL."""

    def __init__(
        self, folder: Path | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._folder = folder
        self._clock = clock
        self._lacked_s = -math.inf

    @property
    def warning(self) -> str | None:
        """While the disk is known to be full, and for a moment after."""
        return full_disk(self._folder) if self._clock() - self._lacked_s < RECENT_S else None

    def explain(self, error: BaseException) -> str | None:
        """The warning, if a full disk is behind the error. The first of an outage is logged."""
        known = self.warning
        if not (is_disk_full(error) or (_is_down(error) and (known or self._is_short()))):
            return None
        self._lacked_s = self._clock()
        if not known:
            log.error("%s (%s)", full_disk(self._folder), " ".join(str(error).split()))
        return full_disk(self._folder)

    def _is_short(self) -> bool:
        return self._folder is not None and shortage(self._folder) is not None


@contextlib.contextmanager
def naming_a_full_disk(data_dir: Path, disk_space: DiskSpace) -> Iterator[None]:
    """For a start, which writes to the data folder and to the database."""
    try:
        yield
    except OSError as problem:
        if problem.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UnavailableError(
            f"the data folder's disk is full; make room on the file system of {data_dir}"
        ) from None
    except psycopg.OperationalError as problem:
        if warning := disk_space.explain(problem):
            raise UnavailableError(warning) from None
        raise


def _is_down(error: BaseException) -> bool:
    return isinstance(error, psycopg.OperationalError) and (
        error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))
    )
