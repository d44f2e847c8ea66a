"""Replaces a finished step's samples by something a tenth of their size.

It keeps each worker's intervals and window histograms, the series of every worker and host, and the
cluster's histogram of each second. What goes is each worker's histogram of each second.
"""

from __future__ import annotations

from iofleet.analysis import figures, histograms
from iofleet.analysis.intervals import Interval, Window, counted
from iofleet.analysis.series import Levels, Series, levels_of
from iofleet.campaigns import step_store, store
from iofleet.db.pool import Connection, Pool
from iofleet.errors import NotFoundError
from iofleet.results import packing, samples

COLUMNS = tuple(Series.__annotations__)


def roll_up(pool: Pool, campaign_id: str, step_id: str) -> None:
    with pool.connection() as db:
        try:
            members = store.get(db, campaign_id).members
            step = step_store.get_step(db, campaign_id, step_id)
        except NotFoundError:
            return
        # An outcome comes after all of its samples. Without one, more may yet arrive.
        unended = db.execute(
            "SELECT FROM assignments WHERE step_id = %s AND (outcome IS NULL OR presumed)",
            (step_id,),
        ).rowcount
        intervals = samples.intervals_of(db, step_id)
    if not intervals:
        return
    hosts = {member.name: member.host for member in members}
    named = {m.name: intervals[m.id] for m in members if m.id in intervals}
    levels, window = levels_of(named, hosts, undirected=step.plan.undirected), step.window
    kept = [] if unended else [(*_kept(own, window), step_id, i) for i, own in intervals.items()]
    with pool.connection() as db:
        _store_series(db, step_id, levels, hosts)
        if kept:
            _replace_samples(db, step_id, kept)


def _kept(intervals: list[Interval], window: Window | None) -> tuple[bytes, bytes, bytes]:
    tallies = figures.of_worker(counted(intervals, window) if window else [])
    read, write = histograms.pack(tallies.read.counts), histograms.pack(tallies.write.counts)
    return packing.pack_intervals(intervals), read, write


def _store_series(db: Connection, step_id: str, levels: Levels, hosts: dict[str, str]) -> None:
    seconds = packing.pack_histograms(map(histograms.pack, levels.histograms))
    rows = [
        ("cluster", "", None, seconds, levels.cluster),
        *(("host", name, name, None, series) for name, series in levels.hosts.items()),
        *(("worker", name, hosts[name], None, series) for name, series in levels.workers.items()),
    ]
    db.cursor().executemany(
        f"""
        INSERT INTO series (step_id, start_at, scope, name, host, histograms, {", ".join(COLUMNS)})
        VALUES (%s, %s, %s, %s, %s, %s{", %b::real[]" * len(COLUMNS)}) ON CONFLICT DO NOTHING
        """,
        [(step_id, levels.grid.start, *row[:4], *_arrays(row[0], row[4])) for row in rows],
    )


def _arrays(scope: str, series: Series) -> list[object]:
    unmeasured = ("p50_us", "p99_us") if scope == "worker" else ()
    return [None if name in unmeasured else getattr(series, name) for name in COLUMNS]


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
