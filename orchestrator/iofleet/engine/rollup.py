"""Replaces a finished step's samples by something a tenth of their size.

It keeps each worker's intervals and window histograms, the series of every worker and host, and the
cluster's histogram of each second. What goes is each worker's histogram of each second.
"""

from __future__ import annotations

from collections.abc import Iterator

from iofleet.analysis import figures, histograms
from iofleet.analysis.intervals import counted
from iofleet.analysis.series import Level, Series, grid_of, levels_of
from iofleet.analysis.table import Intervals
from iofleet.errors import NotFoundError
from iofleet.model.step import Window
from iofleet.store import campaigns, packing, samples, steps
from iofleet.store.database.pool import Connection, Pool

COLUMNS = tuple(Series.__annotations__)


def roll_up(pool: Pool, campaign_id: str, step_id: str) -> None:
    with pool.connection() as db:
        try:
            members = campaigns.get(db, campaign_id).members
            step = steps.get_step(db, campaign_id, step_id)
        except NotFoundError:
            return
        # An outcome comes after all of its samples. Without one, more may yet arrive.
        unended = db.execute(
            "SELECT FROM assignments WHERE step_id = %s AND (outcome IS NULL OR presumed)",
            (step_id,),
        ).rowcount
        grid = grid_of(samples.spans_of(db, step_id))
        if not grid:
            return
        # A step of days takes a while between two statements. No campaign waits for this.
        db.execute("SET LOCAL idle_in_transaction_session_timeout = '10min'")
        names = {member.id: member.name for member in members}
        hosts = {member.name: member.host for member in members}
        kept = []

        def workers() -> Iterator[tuple[str, Intervals]]:
            for own in samples.stream(db, step_id, members):
                if not unended:
                    kept.append((*_kept(own.intervals, step.window), step_id, own.worker_id))
                yield names[own.worker_id], own.intervals

        for level in levels_of(workers(), hosts, grid, undirected=step.plan.undirected):
            _store_series(db, step_id, grid, level, hosts)
        if kept:
            _replace_samples(db, step_id, kept)


def _kept(intervals: Intervals, window: Window | None) -> tuple[bytes, bytes, bytes]:
    tallies = figures.of_worker(counted(intervals, window) if window else [])
    read, write = histograms.pack(tallies.read.counts), histograms.pack(tallies.write.counts)
    return packing.pack_intervals(intervals), read, write


def _store_series(
    db: Connection, step_id: str, grid: range, level: Level, hosts: dict[str, str]
) -> None:
    host = hosts[level.name] if level.scope == "worker" else level.name or None
    seconds = None if level.histograms is None else packing.pack_histograms(level.histograms)
    unmeasured = ("p50_us", "p99_us") if level.scope == "worker" else ()
    arrays = [None if name in unmeasured else getattr(level.series, name) for name in COLUMNS]
    db.execute(
        f"""
        INSERT INTO series (step_id, start_at, scope, name, host, histograms, {", ".join(COLUMNS)})
        VALUES (%s, %s, %s, %s, %s, %s{", %b::real[]" * len(COLUMNS)}) ON CONFLICT DO NOTHING
        """,
        (step_id, grid.start, level.scope, level.name, host, seconds, *arrays),
    )


def _replace_samples(
    db: Connection, step_id: str, kept: list[tuple[bytes, bytes, bytes, str, int]]
) -> None:
    # In the order in which ingest locks them.
    db.execute(
        "SELECT FROM assignments WHERE step_id = %s ORDER BY id FOR NO KEY UPDATE", (step_id,)
    )
    db.cursor().executemany(
        """
        UPDATE assignments SET intervals = %s, read_histogram = %s, write_histogram = %s
        WHERE step_id = %s AND worker_id = %s AND intervals IS NULL
        """,
        kept,
    )
    db.execute(
        "DELETE FROM samples USING assignments a WHERE a.id = assignment_id AND a.step_id = %s",
        (step_id,),
    )
