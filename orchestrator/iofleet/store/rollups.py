"""What is kept of a finished step in place of its samples. Blobs are little-endian, deflated."""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from psycopg import postgres
from psycopg.adapt import Dumper
from psycopg.pq import Format

from iofleet.analysis import histograms
from iofleet.analysis.figures import Tallies
from iofleet.analysis.series import Column, ScopedSeries, Series
from iofleet.analysis.table import ERRORS, Intervals
from iofleet.store.database.pool import Connection, column
from iofleet_agent.contract.blocks import FLOWS

COLUMNS = tuple(Series.__annotations__)
_IF_MEASURED = ("errors", "lag_s", "trim_iops", "flush_iops")
_KEPT = ("intervals", *(f"{way}_histogram" for way in FLOWS))
# By column.
Row = dict[str, Any]
# Counts are mostly noise, so trying harder saves little.
_LEVEL = 3
_LENGTH = struct.Struct("<H")
_REAL = postgres.types["real"]
# Its dimensions, whether it has a null, its values' type, its length and its first index.
_ARRAY_HEAD = struct.Struct(">5i")


def lock(db: Connection, step_id: str) -> None:
    """One roll-up at a time, or one would read the samples that another is deleting."""
    db.execute("SELECT pg_advisory_xact_lock(hashtext('roll-up'), hashtext(%s))", (step_id,))


def overdue(db: Connection, patience_s: float) -> list[tuple[str, str]]:
    """The campaigns and ids of the ended steps that have samples, and await no more of them.

    A step with a job is left to it, even if that has failed for good. One from an archive stays
    as it came.
    """
    query = """
        SELECT campaign_id, id FROM steps s
        WHERE status <> 'running' AND EXISTS (SELECT FROM blocks WHERE step_id = s.id)
            AND NOT (SELECT restored FROM campaigns WHERE id = campaign_id)
            AND (finished_at < epoch_now() - %s OR NOT EXISTS (
                SELECT FROM assignments WHERE step_id = s.id AND (outcome IS NULL OR presumed)))
            AND NOT EXISTS (
                SELECT FROM procrastinate_jobs
                WHERE task_name = 'roll_up' AND args->>'step_id' = s.id)
    """
    return [(row["campaign_id"], row["id"]) for row in db.execute(query, (patience_s,))]


def forget_provisional_series(db: Connection, step_id: str) -> None:
    """Those of a step that still has its samples."""
    query = """
        DELETE FROM series
        WHERE step_id = %(step)s AND EXISTS (SELECT FROM blocks WHERE step_id = %(step)s)
    """
    db.execute(query, {"step": step_id})


def series_row(grid: range, level: ScopedSeries, hosts: Mapping[str, str]) -> Row:
    row: Row = {name: getattr(level.series, name) for name in COLUMNS}
    for name in _IF_MEASURED:
        if row[name].count(None) == len(grid):
            row[name] = None
    if level.scope == "worker":
        row["p50_us"] = row["p99_us"] = None
    return row | {
        "start_at": grid.start,
        "scope": level.scope,
        "name": level.name,
        "host": hosts[level.name] if level.scope == "worker" else level.name or None,
        "histograms": None if level.histograms is None else pack_histograms(level.histograms),
    }


class _RealsDumper(Dumper):
    """A column as a real[]. As text, or value by value, it takes half of a roll-up's time."""

    format = Format.BINARY
    oid = _REAL.array_oid

    def dump(self, obj: Column) -> bytes:
        numbers = np.array(obj, np.float64)
        null = np.isnan(numbers)
        # Each value comes after its length. A null has the length -1, and no value.
        words = np.empty((len(numbers), 2), ">i4")
        words[:, 0], words.view(">f4")[:, 1] = np.where(null, -1, 4), numbers
        head = _ARRAY_HEAD.pack(1, bool(null.any()), _REAL.oid, len(numbers), 1)
        return head + np.delete(words, 2 * np.flatnonzero(null) + 1).tobytes()


def add_series(db: Connection, step_id: str, row: Row) -> None:
    cursor = db.cursor()
    cursor.adapters.register_dumper(list, _RealsDumper)
    cursor.execute(
        f"""
        INSERT INTO series (step_id, {", ".join(row)}) VALUES (%s{", %s" * len(row)})
        ON CONFLICT DO NOTHING
        """,
        (step_id, *row.values()),
    )


def kept_row(intervals: Intervals, window: Tallies) -> Row:
    """An assignment's columns."""
    packed = {f"{way}_histogram": histograms.pack(getattr(window, way).counts) for way in FLOWS}
    return {"intervals": pack_intervals(intervals), **packed}


def replace_samples(db: Connection, step_id: str, kept: Iterable[tuple[int, Row]]) -> None:
    """`kept` has each assignment's id and its `kept_row`, of which the first stands."""
    # In the order in which ingest locks them.
    query = "SELECT id FROM assignments WHERE step_id = %s ORDER BY id FOR NO KEY UPDATE"
    db.execute("DELETE FROM tallies WHERE assignment_id = ANY(%s)", (column(db, query, step_id),))
    changes = ", ".join(f"{name} = %b" for name in _KEPT)
    db.cursor().executemany(
        f"UPDATE assignments SET {changes} WHERE id = %s AND intervals IS NULL",
        ((*(row[name] for name in _KEPT), key) for key, row in kept),
    )
    db.execute("DELETE FROM blocks WHERE step_id = %s", (step_id,))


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
    """Without their histograms, and without errors, trims and flushes, which the series keep."""
    numbers = np.ascontiguousarray(intervals.table[:, :ERRORS], "<f8")
    return zlib.compress(numbers.view(np.uint8).T.tobytes(), _LEVEL)


def pack_histograms(seconds: Iterable[bytes]) -> bytes:
    """Packed histograms, each after its length."""
    deflater, packed = zlib.compressobj(_LEVEL), io.BytesIO()
    packed.writelines(deflater.compress(_LENGTH.pack(len(each)) + each) for each in seconds)
    packed.write(deflater.flush())
    return packed.getvalue()


def unpack_histograms(packed: bytes) -> list[bytes]:
    data, at, seconds = zlib.decompress(packed), 0, []
    while at < len(data):
        (length,) = _LENGTH.unpack_from(data, at)
        at += _LENGTH.size + length
        seconds.append(data[at - length : at])
    return seconds
