"""What is kept of a finished step in place of its samples."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from iofleet.analysis.series import ScopedSeries, Series
from iofleet.store import packing
from iofleet.store.database.pool import Connection

COLUMNS = tuple(Series.__annotations__)


def add_series(
    db: Connection, step_id: str, grid: range, level: ScopedSeries, hosts: dict[str, str]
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


def replace_samples(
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


def stored_series(
    db: Connection, step_id: str, of_workers: Collection[str]
) -> tuple[range, list[ScopedSeries]] | None:
    columns = (
        name if name in of_workers else f"CASE WHEN scope <> 'worker' THEN {name} END AS {name}"
        for name in COLUMNS
    )
    rows = db.execute(
        f"""
        SELECT scope, name, start_at, cardinality(workers) AS seconds, {", ".join(columns)}
        FROM series WHERE step_id = %s
        """,
        (step_id,),
    ).fetchall()
    if not rows:
        return None
    grid = range(rows[0]["start_at"], rows[0]["start_at"] + rows[0]["seconds"])
    unknown: list[Any] = [None] * len(grid)
    return grid, [
        ScopedSeries(row["scope"], row["name"], Series(*(row[name] or unknown for name in COLUMNS)))
        for row in rows
    ]
