"""The workers' samples, a row for each until their step is rolled up."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, starmap
from operator import itemgetter

import numpy as np
from psycopg.rows import DictRow, tuple_row

from iofleet.analysis.intervals import join_bunched
from iofleet.analysis.table import COLUMNS, Intervals, Latencies, Numbers, Rows
from iofleet.model.members import Member
from iofleet.model.step import Window
from iofleet.store.assignments import DRAIN_S
from iofleet.store.database.pool import Connection, from_json, one
from iofleet_agent.contract.messages import Job

_COLUMNS = {
    "assignment_id": "bigint",
    "sequence": "integer",
    "start_at": "float8",
    "end_at": "float8",
    "own_s": "float8",
    "cpu_ms": "bigint",
    "ramping": "boolean",
    "read_ios": "bigint",
    "read_bytes": "bigint",
    "read_latency_ns": "float8",
    "read_histogram": "bytea",
    "write_ios": "bigint",
    "write_bytes": "bigint",
    "write_latency_ns": "float8",
    "write_histogram": "bytea",
    "errors": "bigint",
}
# The numbers come as one value in the order of a table's columns, which spares an object for each.
_NUMBERS = """start_at end_at own_s cpu_ms read_ios read_bytes read_latency_ns
    write_ios write_bytes write_latency_ns errors"""
_ROW = f"""{" || ".join(f"float8send({name})" for name in _NUMBERS.split())},
    read_histogram, write_histogram, sequence"""
_FETCHED_ROWS = 5000
_OF_STEP = "FROM samples s JOIN assignments a ON a.id = s.assignment_id WHERE a.step_id = %s"
# Walks each worker's primary key back from its newest sample, so the cost doesn't grow with the
# step, and ingest has no second index to keep. The inner ORDER BY keeps the join from flattening.
_LATEST = f"""
SELECT s.*, a.worker_id FROM (
    SELECT id, worker_id FROM assignments
    WHERE step_id = %(step)s AND coalesce(worker_id = ANY(%(only)s::bigint[]), true)
    ORDER BY id OFFSET 0
) a, LATERAL (
    SELECT {_ROW} FROM samples WHERE assignment_id = a.id AND sequence > coalesce((
        SELECT sequence FROM samples WHERE assignment_id = a.id AND end_at <= %(at)s
        ORDER BY sequence DESC LIMIT 1), -1) AND start_at < %(until)s
    ORDER BY sequence) s
ORDER BY a.id, s.sequence
"""
# An outer ORDER BY would sort gigabytes. A lateral join keeps its sides' order, which is checked.
_WHOLE = f"""
SELECT s.*, a.worker_id
FROM (SELECT id, worker_id FROM assignments WHERE step_id = %s
      ORDER BY array_position(%s::bigint[], worker_id), id OFFSET 0) a,
     LATERAL (SELECT {_ROW} FROM samples WHERE assignment_id = a.id ORDER BY sequence OFFSET 0) s
"""
_NEWEST = "(SELECT * FROM samples WHERE assignment_id = a.id ORDER BY sequence DESC LIMIT %s) s"
_PACE_SAMPLES = 9
_ENDS = """
SELECT (SELECT start_at FROM samples WHERE assignment_id = a.id ORDER BY sequence LIMIT 1),
       (SELECT end_at FROM samples WHERE assignment_id = a.id ORDER BY sequence DESC LIMIT 1)
FROM assignments a WHERE step_id = %s
"""


@dataclass(frozen=True)
class WorkerSamples:
    """One worker's samples of a step."""

    worker_id: int
    samples: Intervals
    # The samples, with those that came in a bunch joined.
    intervals: Intervals
    # Whether their sequence numbers have no gap.
    contiguous: bool


def add_samples(db: Connection, rows: Sequence[tuple[object, ...]]) -> None:
    """Each row holds the table's columns in order. One that is stored already is passed over."""
    arrays = ", ".join(f"%b::{kind}[]" for kind in _COLUMNS.values())
    db.execute(
        f"""
        WITH added AS (
            INSERT INTO samples ({", ".join(_COLUMNS)}) SELECT * FROM unnest({arrays})
            ON CONFLICT DO NOTHING RETURNING assignment_id, start_at, end_at, ramping
        ), span AS (
            SELECT assignment_id, min(start_at) FILTER (WHERE NOT ramping) AS first_at,
                   max(end_at) AS last_at
            FROM added GROUP BY assignment_id
        )
        UPDATE assignments a SET
            first_at = least(a.first_at, span.first_at),
            last_at = greatest(a.last_at, span.last_at),
            busy_until = CASE WHEN a.action = 'load' AND a.busy_until IS NOT NULL
                THEN least(a.busy_until, span.last_at + (a.body->>'runtime_s')::int + %s)
                ELSE a.busy_until END
        FROM span WHERE a.id = span.assignment_id
        """,
        (*map(list, zip(*rows, strict=True)), DRAIN_S),
    )


def stream(db: Connection, step_id: str, members: Sequence[Member]) -> Iterator[WorkerSamples]:
    """One worker after another, host by host, and all as they were at one moment."""
    order = [member.id for member in sorted(members, key=lambda member: member.host)]
    with db.cursor(f"samples_{step_id}", binary=True, row_factory=tuple_row) as cursor:
        cursor.execute(_WHOLE, (step_id, order))
        fetched = (
            row for rows in iter(lambda: cursor.fetchmany(_FETCHED_ROWS), []) for row in rows
        )
        for worker_id, rows in groupby(fetched, itemgetter(-1)):
            numbers, read, write, sequence, _ = zip(*rows, strict=True)
            if any(before >= after for before, after in pairwise(sequence)):
                raise RuntimeError(f"the samples of step {step_id} came out of order")
            own = _intervals(_table(numbers), read, write)
            yield WorkerSamples(
                worker_id, own, join_bunched(own), len(sequence) == sequence[-1] + 1
            )


def intervals_of(
    db: Connection, step_id: str, since_at: float, only: Collection[int] | None = None
) -> dict[int, Intervals]:
    """By worker id: those that end after the time."""
    workers, whole = latest(db, step_id, Window(since_at, math.inf), only)
    cuts = [*np.flatnonzero(np.diff(workers, prepend=-1)).tolist(), len(workers)]
    return {
        int(workers[own.start]): join_bunched(
            _intervals(whole.table[own], whole.read.packed[own], whole.write.packed[own])
        )
        for own in starmap(slice, pairwise(cuts))
    }


def latest(
    db: Connection, step_id: str, span: Window, only: Collection[int] | None = None
) -> tuple[Rows, Intervals]:
    """The samples that touch a recent span in one table, and each row's worker id."""
    values = {
        "at": float(span.start_at),
        "until": float(span.end_at),
        "step": step_id,
        "only": None if only is None else list(only),
    }
    rows = db.cursor(binary=True, row_factory=tuple_row).execute(_LATEST, values).fetchall()
    numbers, read, write, _, workers = zip(*rows, strict=True) if rows else [()] * 5
    return np.array(workers, np.intp), _intervals(_table(numbers), read, write)


def _table(numbers: Iterable[bytes]) -> Numbers:
    return np.frombuffer(b"".join(numbers), ">f8").astype(np.float64).reshape(-1, COLUMNS)


def _intervals(table: Numbers, read: Sequence[bytes], write: Sequence[bytes]) -> Intervals:
    rows = np.arange(len(table))
    return Intervals(table, Latencies(read, rows), Latencies(write, rows))


def spans_of(db: Connection, step_id: str) -> list[tuple[float, float]]:
    """For each worker that has samples, the start of its first and the end of its last."""
    rows = db.execute(_ENDS, (step_id,))
    return [(row["start_at"], row["end_at"]) for row in rows if row["start_at"] is not None]


def bytes_moved(db: Connection, step_id: str) -> dict[int, int]:
    rows = db.execute(
        f"SELECT a.worker_id, sum(read_bytes + write_bytes) {_OF_STEP} GROUP BY a.worker_id",
        (step_id,),
    )
    return {row["worker_id"]: int(row["sum"]) for row in rows}


def ios_between(db: Connection, step_id: str, start_at: float, end_at: float) -> float:
    """Of all workers. A sample that reaches beyond the span counts in proportion."""
    summed = db.execute(
        f"""
        SELECT coalesce(sum((read_ios + write_ios) / (end_at - start_at)
                            * (least(end_at, %s) - greatest(start_at, %s))), 0) AS ios
        {_OF_STEP} AND end_at > greatest(start_at, %s) AND start_at < %s
        """,
        (end_at, start_at, step_id, start_at, end_at),
    )
    return float(one(summed)["ios"])


def paces_of(db: Connection, ids: Iterable[int]) -> list[tuple[int, float, list[Job]]]:
    """Each assignment's id, median length of its newest samples, and jobs; longest silent first."""
    rows = db.execute(
        f"""
        SELECT id, usual_s, body->'jobs' AS jobs FROM assignments a, LATERAL (
            SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY end_at - start_at) AS usual_s
            FROM {_NEWEST}) AS pace
        WHERE id = ANY(%s) AND usual_s IS NOT NULL ORDER BY last_at, id
        """,
        (_PACE_SAMPLES, list(ids)),
    )
    return [(row["id"], row["usual_s"], from_json(list[Job], row["jobs"])) for row in rows]


def newest_rates(db: Connection, ids: Iterable[int], count: int) -> dict[int, DictRow]:
    """By assignment: each direction's I/Os and bytes a second, over its `count` newest samples."""
    rates = (
        f"sum({name})::float8 / (max(end_at) - min(start_at)) AS {name}"
        for name in ("read_ios", "read_bytes", "write_ios", "write_bytes")
    )
    rows = db.execute(
        f"""
        SELECT a.id, recent.* FROM unnest(%s::bigint[]) a (id), LATERAL (
            SELECT {", ".join(rates)} FROM {_NEWEST} HAVING max(end_at) > min(start_at)) AS recent
        """,
        (list(ids), count),
    )
    return {row["id"]: row for row in rows}
