"""Running totals of the steps in progress.

A scrape adds the samples that have come since the last one, and keeps the sums in the database.
So its cost doesn't grow with the step, and every orchestrator, however new, has the same sums.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iofleet.analysis import histograms
from iofleet.store.database.pool import Connection
from iofleet_agent.contract.histogram import bucket_of

DIRECTIONS = ("read", "write")
# One of fio's buckets begins at each power of two, so no count is split or estimated.
EDGES_NS = tuple(2**power for power in range(14, 33))
_FIRST_BUCKETS = [0, *map(bucket_of, EDGES_NS)]

# A total has a row for each direction, and these columns. The last bucket has no upper edge.
IOS, BYTES, LATENCY_NS = range(3)
BUCKETS = slice(3, None)
_SHAPE = (len(DIRECTIONS), 3 + len(_FIRST_BUCKETS))
Sums = NDArray[np.float64]

# What one scrape reads at most, unless that leaves a worker less than its minimum.
MAX_SAMPLES = 100_000
_MIN_SAMPLES_EACH = 90


@dataclass
class RunningTotal:
    sums: Sums
    next_sequence: int = 0
    # More samples are stored than this scrape could read.
    behind: bool = False


def catch_up(db: Connection, assignments: Sequence[int]) -> dict[int, RunningTotal]:
    """The totals of these assignments, brought up to date. All others are dropped."""
    db.execute("SELECT pg_advisory_xact_lock(hashtext('iofleet tallies'))")
    db.execute(
        """
        DELETE FROM tallies t WHERE NOT EXISTS (
            SELECT FROM assignments a JOIN steps s ON s.id = a.step_id
            WHERE a.id = t.assignment_id AND s.status = 'running')
        """
    )
    if not assignments:
        return {}
    totals = {each: RunningTotal(np.zeros(_SHAPE)) for each in assignments} | _load(db, assignments)
    _save(db, {each: totals[each] for each in _add_new_samples(db, totals)})
    return totals


def _load(db: Connection, assignments: Sequence[int]) -> dict[int, RunningTotal]:
    rows = db.execute(
        "SELECT * FROM tallies WHERE assignment_id = ANY(%b::bigint[])",
        (list(assignments),),
        binary=True,
    )
    return {
        row["assignment_id"]: RunningTotal(
            np.frombuffer(row["sums"], "<f8").reshape(_SHAPE).copy(), row["next_sequence"]
        )
        for row in rows
    }


def _add_new_samples(db: Connection, totals: dict[int, RunningTotal]) -> list[int]:
    """Returns the assignments that had any. An agent reports each one's samples in order."""
    limit = max(MAX_SAMPLES // len(totals), _MIN_SAMPLES_EACH)
    rows = db.execute(
        """
        SELECT t.id, new.* FROM unnest(%b::bigint[], %b::integer[]) AS t (id, next_sequence),
        LATERAL (
            SELECT count(*), max(sequence),
                   ARRAY[sum(read_ios), sum(read_bytes), sum(read_latency_ns)] AS read,
                   ARRAY[sum(write_ios), sum(write_bytes), sum(write_latency_ns)] AS write,
                   array_agg(read_histogram) FILTER (WHERE read_histogram <> '') AS read_packed,
                   array_agg(write_histogram) FILTER (WHERE write_histogram <> '') AS write_packed
            FROM (SELECT * FROM samples WHERE assignment_id = t.id AND sequence >= t.next_sequence
                  ORDER BY sequence LIMIT %s) AS unread
        ) AS new WHERE new.count > 0
        """,
        (list(totals), [total.next_sequence for total in totals.values()], limit),
        binary=True,
    )
    changed = []
    for row in rows:
        total = totals[row["id"]]
        total.next_sequence, total.behind = row["max"] + 1, row["count"] == limit
        for sums, direction in zip(total.sums, DIRECTIONS, strict=True):
            sums[: BUCKETS.start] += row[direction]
            counts = histograms.merged(row[f"{direction}_packed"] or ())
            sums[BUCKETS] += np.add.reduceat(counts, _FIRST_BUCKETS)
        changed.append(row["id"])
    return changed


def _save(db: Connection, totals: dict[int, RunningTotal]) -> None:
    db.execute(
        """
        INSERT INTO tallies SELECT * FROM unnest(%b::bigint[], %b::integer[], %b::bytea[])
        ON CONFLICT (assignment_id) DO UPDATE SET
            next_sequence = excluded.next_sequence, sums = excluded.sums
        """,
        (
            list(totals),
            [total.next_sequence for total in totals.values()],
            [total.sums.astype("<f8").tobytes() for total in totals.values()],
        ),
    )
