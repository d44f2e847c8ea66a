"""Replaces a finished step's samples by what is shown of them.

It keeps each assignment's intervals and window histograms, the series of every worker and host,
and the cluster's histogram of each second.
"""

from __future__ import annotations

import math
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from iofleet.analysis import figures
from iofleet.analysis.intervals import counted, join_bunched
from iofleet.analysis.table import Intervals
from iofleet.engine.series import sampled_grid, step_levels
from iofleet.errors import NotFoundError
from iofleet.model.members import Member
from iofleet.model.step import Step
from iofleet.store import assignments, campaigns, live_seconds, rollups, samples, steps
from iofleet.store.database.pool import Connection, Pool, allow_long_pauses, now
from iofleet.store.jobs import defer
from iofleet.store.rollups import Row

# Beyond this, the assignments' columns wait in a file. Written at once, they would lock their rows.
_MOST_HELD_BYTES = 8 * 2**20
# A silent agent may come back with more samples. Its step's are kept for this long after its end.
PATIENCE_S = 24 * 3600


def roll_up(pool: Pool, campaign_id: str, step_id: str) -> None:
    """While more samples may come, it only writes the series; `catch_up` then has it repeated."""
    with pool.connection() as db, tempfile.SpooledTemporaryFile(_MOST_HELD_BYTES) as kept:
        rollups.lock(db, step_id)
        try:
            members = campaigns.get(db, campaign_id).members
            step = steps.get_step(db, campaign_id, step_id, breakdown=False)
        except NotFoundError:
            return
        # An outcome comes after all of its samples. Without one, more may yet arrive.
        awaited = assignments.awaited_of_step(db, step_id)
        final = not awaited or (step.finished_at or math.inf) < now(db) - PATIENCE_S
        allow_long_pauses(db)
        rollups.forget_provisional_series(db, step_id)

        def keep(key: int, row: Row) -> None:
            pickle.dump((key, row), kept)

        for row in rolled(db, step, members, keep if final else None):
            rollups.add_series(db, step_id, row)
        if kept.tell():
            # For those that have sent nothing: what they send later would pass for the whole step.
            for key in awaited:
                keep(key, rollups.kept_row(Intervals(), figures.Tallies()))
            rollups.replace_samples(db, step_id, _read_back(kept))
        live_seconds.forget(db, step_id)


def catch_up(pool: Pool, timestamp: int = 0) -> None:
    """Queues the ended steps that have samples and need not keep them.

    It is a periodic job, which is why it is given a timestamp.
    """
    with pool.connection() as db:
        for campaign_id, step_id in rollups.overdue(db, PATIENCE_S):
            defer(db, "roll_up", campaign_id=campaign_id, step_id=step_id)


def _read_back(kept: IO[bytes]) -> Iterator[tuple[int, Row]]:
    end = kept.tell()
    kept.seek(0)
    while kept.tell() < end:
        yield pickle.load(kept)


def rolled(
    db: Connection, step: Step, members: Sequence[Member], keep: Callable[[int, Row], None] | None
) -> Iterator[Row]:
    """The rows of its series. Meanwhile `keep` is given each assignment's id and columns."""
    hosts = {member.name: member.host for member in members}

    def each_load(key: int, own: samples.LoadSamples) -> None:
        if keep is not None:
            intervals = join_bunched(own.whole())
            within = counted(intervals, step.window) if step.window else Intervals()
            keep(key, rollups.kept_row(intervals, figures.of_worker(within)))

    if grid := sampled_grid(db, step):
        for level in step_levels(db, step, members, grid, each_load):
            yield rollups.series_row(grid, level, hosts)
