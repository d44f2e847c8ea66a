"""Reads stored samples back."""

from __future__ import annotations

from iofleet.analysis.intervals import Interval, Traffic, join_bunched
from iofleet.db.pool import Connection, one

_OF_STEP = "FROM samples s JOIN assignments a ON a.id = s.assignment_id WHERE a.step_id = %s"
# Walks each worker's primary key back from its newest sample, so the cost doesn't grow with the
# step, and ingest has no second index to keep. The inner ORDER BY keeps the join from flattening.
_LATEST = """
SELECT a.worker_id, s.* FROM assignments a, LATERAL (
    SELECT * FROM samples WHERE assignment_id = a.id AND sequence > coalesce((
        SELECT sequence FROM samples WHERE assignment_id = a.id AND end_at <= %s
        ORDER BY sequence DESC LIMIT 1), -1)
    ORDER BY sequence) s
WHERE a.step_id = %s ORDER BY a.id, s.sequence
"""


def intervals_of(db: Connection, step_id: str, since_at: float = 0.0) -> dict[int, list[Interval]]:
    """By worker id, in order."""
    if since_at:
        rows = db.execute(_LATEST, (float(since_at), step_id), binary=True)
    else:
        whole = f"SELECT a.worker_id, s.* {_OF_STEP} ORDER BY a.id, s.sequence"
        rows = db.execute(whole, (step_id,), binary=True)
    workers: dict[int, list[Interval]] = {}
    for row in rows:
        read, write = (
            Traffic(
                row[f"{way}_ios"],
                row[f"{way}_bytes"],
                row[f"{way}_latency_ns"],
                (row[f"{way}_histogram"],),
            )
            for way in ("read", "write")
        )
        interval = Interval(
            row["start_at"], row["end_at"], row["own_s"], row["cpu_ms"], read, write
        )
        workers.setdefault(row["worker_id"], []).append(interval)
    return {worker_id: join_bunched(intervals) for worker_id, intervals in workers.items()}


def stock_of(db: Connection, step_id: str) -> dict[int, tuple[int, bool]]:
    """By worker id: how many samples are stored, and whether their sequence has no gap."""
    rows = db.execute(
        f"SELECT a.worker_id, count(*), max(s.sequence) {_OF_STEP} GROUP BY a.worker_id", (step_id,)
    )
    return {row["worker_id"]: (row["count"], row["count"] == row["max"] + 1) for row in rows}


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
