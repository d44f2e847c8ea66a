"""Each assignment's running totals, from its first sample until its step is rolled up."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from psycopg.rows import tuple_row

from iofleet.analysis.running_totals import TOTALS, Received, RunningTotals
from iofleet.analysis.table import Numbers
from iofleet.store.assignments import DRAIN_S
from iofleet.store.database.pool import Connection, array_of, column

_NOTHING = np.zeros(1, TOTALS).tobytes()


def _unknown() -> bytes:
    row = np.zeros(1, TOTALS)
    row["sums"] = np.nan
    return row.tobytes()


def load(db: Connection, ids: Sequence[int]) -> RunningTotals:
    rows = db.cursor(binary=True, row_factory=tuple_row).execute(
        """
        SELECT coalesce(next_sequence, 0), nullif(gaps, '{}'),
               CASE WHEN assignment_id IS NULL THEN %b ELSE coalesce(totals, %b) END
        FROM unnest(%s::bigint[]) WITH ORDINALITY asked (id, n)
             LEFT JOIN tallies ON assignment_id = id ORDER BY n
        """,
        (_NOTHING, _unknown(), array_of(ids)),
    )
    found = rows.fetchall()
    received = [Received(next_sequence, gaps or []) for next_sequence, gaps, _ in found]
    totals = np.frombuffer(bytearray().join(row[2] for row in found), TOTALS)
    return RunningTotals(list(ids), received, totals)


def save(db: Connection, totals: RunningTotals, times: Numbers) -> None:
    """`times` has a column for each assignment, of its new samples: their first start, their first
    that is not ramping, and their last end. What they lack is infinite.
    """
    gaps = ";".join(array_of(each.gaps) if each.gaps else "{}" for each in totals.received)
    db.execute(
        f"""
        WITH new AS (
            SELECT * FROM unnest(%s::bigint[], %s::bigint[], string_to_array(%s, ';'),
                                 %s::float8[], %s::float8[], %s::float8[])
                WITH ORDINALITY new (id, next_sequence, gaps, start_at, first_at, last_at, n)
            WHERE start_at < 'infinity'
        ), tallied AS (
            INSERT INTO tallies AS t (assignment_id, next_sequence, gaps, start_at, totals)
            SELECT id, next_sequence, gaps::bigint[], start_at,
                   substr(%b, (n::int - 1) * {TOTALS.itemsize} + 1, {TOTALS.itemsize}) FROM new
            ON CONFLICT (assignment_id) DO UPDATE SET
                next_sequence = excluded.next_sequence, gaps = excluded.gaps,
                start_at = least(t.start_at, excluded.start_at), totals = excluded.totals
        )
        UPDATE assignments a SET
            first_at = least(a.first_at, nullif(new.first_at, 'infinity')),
            last_at = greatest(a.last_at, new.last_at),
            busy_until = CASE
                WHEN a.action = 'load' AND a.busy_until IS NOT NULL AND a.last_at IS NULL
                THEN least(a.busy_until, new.last_at + (a.body->>'runtime_s')::int + %s)
                ELSE a.busy_until END
        FROM new WHERE a.id = new.id
        """,
        (
            array_of(totals.ids),
            array_of(each.next_sequence for each in totals.received),
            gaps,
            *map(array_of, times.tolist()),
            totals.rows.tobytes(),
            DRAIN_S,
        ),
    )


def starts_of(db: Connection, step_id: str) -> list[float]:
    """For each assignment that has samples, the start of its first."""
    query = "SELECT start_at FROM tallies JOIN assignments ON id = assignment_id WHERE step_id = %s"
    return column(db, query, step_id)
