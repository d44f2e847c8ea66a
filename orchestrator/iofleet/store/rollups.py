"""What is kept of a finished step in place of its samples. Blobs are little-endian, deflated."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from iofleet.analysis.series import ScopedSeries, Series
from iofleet.analysis.table import ERRORS, Intervals
from iofleet.store.database.pool import Connection

COLUMNS = tuple(Series.__annotations__)
_LENGTH = struct.Struct("<H")


def add_series(
    db: Connection, step_id: str, grid: range, level: ScopedSeries, hosts: dict[str, str]
) -> None:
    host = hosts[level.name] if level.scope == "worker" else level.name or None
    seconds = None if level.histograms is None else pack_histograms(level.histograms)
    unmeasured = ["p50_us", "p99_us"] if level.scope == "worker" else []
    for name in ("errors", "lag_s"):
        if all(value is None for value in getattr(level.series, name)):
            unmeasured.append(name)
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


# An interval is ten doubles: start, end, fio's own length, CPU ms, and then I/Os, bytes and summed
# latency for reads and for writes. All first bytes come first, and so on, which deflates better.
def pack_intervals(intervals: Intervals) -> bytes:
    """Without their histograms, and without their errors, which the worker's series keeps."""
    numbers = np.ascontiguousarray(intervals.table[:, :ERRORS], "<f8")
    return zlib.compress(numbers.view(np.uint8).T.tobytes())


def pack_histograms(histograms: Iterable[bytes]) -> bytes:
    """Packed histograms, each after its length."""
    return zlib.compress(b"".join(_LENGTH.pack(len(each)) + each for each in histograms))


def unpack_histograms(packed: bytes) -> list[bytes]:
    data, at, histograms = zlib.decompress(packed), 0, []
    while at < len(data):
        (length,) = _LENGTH.unpack_from(data, at)
        at += _LENGTH.size + length
        histograms.append(data[at - length : at])
    return histograms
