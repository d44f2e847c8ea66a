"""Replaces a finished step's samples by something a tenth of their size.

It keeps each worker's intervals and window histograms, the series of every worker and host, and the
cluster's histogram of each second. What goes is each worker's histogram of each second.
"""

from __future__ import annotations

from collections.abc import Iterator

from iofleet.analysis import figures, histograms
from iofleet.analysis.intervals import counted
from iofleet.analysis.series import grid_of
from iofleet.analysis.table import Intervals
from iofleet.engine.series import step_levels
from iofleet.errors import NotFoundError
from iofleet.model.step import Window
from iofleet.store import assignments, campaigns, rollups, samples, steps
from iofleet.store.database.pool import Pool, allow_long_pauses


def roll_up(pool: Pool, campaign_id: str, step_id: str) -> None:
    with pool.connection() as db:
        try:
            members = campaigns.get(db, campaign_id).members
            step = steps.get_step(db, campaign_id, step_id)
        except NotFoundError:
            return
        # An outcome comes after all of its samples. Without one, more may yet arrive.
        unended = assignments.awaits_outcomes(db, step_id)
        grid = grid_of(samples.spans_of(db, step_id))
        if not grid:
            return
        allow_long_pauses(db)
        hosts = {member.name: member.host for member in members}
        kept = []

        def workers() -> Iterator[samples.WorkerSamples]:
            for own in samples.stream(db, step_id, members):
                if not unended:
                    kept.append((*_kept(own.intervals, step.window), step_id, own.worker_id))
                yield own

        for level in step_levels(db, step, members, workers(), grid):
            rollups.add_series(db, step_id, grid, level, hosts)
        if kept:
            rollups.replace_samples(db, step_id, kept)


def _kept(intervals: Intervals, window: Window | None) -> tuple[bytes, bytes, bytes]:
    tallies = figures.of_worker(counted(intervals, window) if window else Intervals())
    read, write = histograms.pack(tallies.read.counts), histograms.pack(tallies.write.counts)
    return rollups.pack_intervals(intervals), read, write
