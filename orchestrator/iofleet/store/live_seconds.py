"""A running step's newest seconds, summed over the cluster as the samples arrive.

A second may have several rows, which add up. Whoever adds to it takes the rows that nobody else
holds and leaves one in their place, so no orchestrator ever waits for another.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from psycopg.rows import tuple_row

from iofleet.analysis.second_counts import SecondCounts, Sheet
from iofleet.analysis.series import COVERED, SUMS, Sums
from iofleet.store.block_format import pack_sheets, unpack_sheets
from iofleet.store.database.pool import Connection

# Seconds that are further than this from now are of no use to a live view.
REACH_S = 600
_COLUMNS = "second, sums, counts, flush_counts"
_UNHELD = "ctid = ANY(ARRAY(SELECT ctid FROM live_seconds WHERE {} FOR UPDATE SKIP LOCKED))"


class Counts(NamedTuple):
    """Latencies, in the order of their columns."""

    reads_and_writes: SecondCounts
    flushes: SecondCounts


def add(db: Connection, step_id: str, grid: range, sums: Sums, counts: Counts) -> None:
    """It uses up `sums` and `counts`."""
    seconds = (grid.start + np.flatnonzero(sums[COVERED])).tolist()
    which = _UNHELD.format("step_id = %s AND second = ANY(%s::bigint[])")
    query = f"DELETE FROM live_seconds WHERE {which} RETURNING {_COLUMNS}"
    cursor = db.cursor(binary=True, row_factory=tuple_row)
    _sum_up(cursor.execute(query, (step_id, seconds)).fetchall(), grid, sums, counts)
    cursor.execute(
        f"""
        INSERT INTO live_seconds (step_id, {_COLUMNS})
        SELECT %s, * FROM unnest(%b::bigint[], %b::bytea[], %b::bytea[], %b::bytea[])
        """,
        (
            step_id,
            seconds,
            [sums[:, second - grid.start].astype("<f8").tobytes() for second in seconds],
            *(_packed(own, seconds) for own in counts),
        ),
    )


def _packed(counts: SecondCounts, seconds: Iterable[int]) -> list[bytes]:
    packed = {
        second: pack_sheets([Sheet(sheet.seconds[n : n + 1], sheet.low, sheet.counts[n : n + 1])])
        for sheet in counts.take()
        for n, second in enumerate(sheet.seconds.tolist())
    }
    return [packed.get(second, b"") for second in seconds]


def read(db: Connection, step_id: str, grid: range) -> tuple[Sums, Counts]:
    query = f"""
        SELECT {_COLUMNS} FROM live_seconds WHERE step_id = %s AND second >= %s AND second < %s
    """
    cursor = db.cursor(binary=True, row_factory=tuple_row)
    sums, counts = np.zeros((SUMS, len(grid))), Counts(SecondCounts(), SecondCounts())
    _sum_up(cursor.execute(query, (step_id, grid.start, grid.stop)), grid, sums, counts)
    return sums, counts


def _sum_up(
    rows: Iterable[tuple[int, bytes, bytes, bytes]], grid: range, sums: Sums, counts: Counts
) -> None:
    for second, own_sums, *packed in rows:
        sums[:, second - grid.start] += np.frombuffer(own_sums, "<f8")
        for own, sheets in zip(counts, packed, strict=True):
            for sheet in unpack_sheets(sheets):
                own.add(sheet)


def forget(db: Connection, step_id: str, before_at: float = 2**62) -> None:
    which = _UNHELD.format("step_id = %s AND second < %s")
    db.execute(f"DELETE FROM live_seconds WHERE {which}", (step_id, int(before_at)))
