"""Replaces a finished step's samples by what is shown of them.

It keeps each assignment's intervals and window histograms, the series of every worker and host,
and the cluster's histogram of each second.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from iofleet.analysis import figures
from iofleet.analysis.intervals import counted, join_bunched
from iofleet.analysis.table import Intervals
from iofleet.engine.series import sampled_grid, step_levels
from iofleet.errors import NotFoundError
from iofleet.model.members import Member
from iofleet.model.step import Step
from iofleet.store import assignments, campaigns, live_seconds, rollups, samples, steps
from iofleet.store.database.pool import Connection, Pool, allow_long_pauses
from iofleet.store.rollups import Row


def roll_up(pool: Pool, campaign_id: str, step_id: str) -> None:
    with pool.connection() as db:
        try:
            members = campaigns.get(db, campaign_id).members
            step = steps.get_step(db, campaign_id, step_id, breakdown=False)
        except NotFoundError:
            return
        # An outcome comes after all of its samples. Without one, more may yet arrive.
        unended = assignments.awaits_outcomes(db, step_id)
        allow_long_pauses(db)
        kept: dict[int, Row] = {}
        for row in rolled(db, step, members, None if unended else kept):
            rollups.add_series(db, step_id, row)
        if kept:
            rollups.replace_samples(db, step_id, kept)
        live_seconds.forget(db, step_id)


def rolled(
    db: Connection, step: Step, members: Sequence[Member], kept: dict[int, Row] | None
) -> Iterator[Row]:
    """The rows of its series. Meanwhile each assignment's columns are put into `kept`."""
    hosts = {member.name: member.host for member in members}

    def each_load(key: int, own: samples.LoadSamples) -> None:
        if kept is not None:
            intervals = join_bunched(own.whole())
            within = counted(intervals, step.window) if step.window else Intervals()
            kept[key] = rollups.kept_row(intervals, figures.of_worker(within))

    if grid := sampled_grid(db, step):
        for level in step_levels(db, step, members, grid, each_load):
            yield rollups.series_row(grid, level, hosts)
