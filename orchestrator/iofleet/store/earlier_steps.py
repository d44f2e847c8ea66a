"""How long the latest steps on some clusters took."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence

from iofleet.model.pace import Pace, Pass
from iofleet.store.database.pool import Connection

_LATEST = """
    SELECT id, members, started_at FROM campaigns
    WHERE clusters && %(clusters)s AND imported IS NULL AND status = 'completed'
    ORDER BY created_at DESC"""
# A pause this much above the median was a break or a wait for the back end, and won't recur.
_UNUSUAL_S = 20


def pace_of(db: Connection, clusters: Iterable[str]) -> Pace:
    wanted = {"clusters": sorted(set(clusters))}
    passes = db.execute(
        f"""
        SELECT s.plan->>'action' AS action, s.finished_at - s.started_at AS whole_s, c.members,
            (SELECT max(last_at) - min(first_at) FROM assignments WHERE step_id = s.id) AS took_s,
            (SELECT json_object_agg(worker_id, body->'targets') FROM assignments
             WHERE step_id = s.id) AS paths
        FROM ({_LATEST} LIMIT 200) c JOIN steps s ON s.campaign_id = c.id
        WHERE s.status = 'completed' AND s.plan->>'action' <> 'load'
        ORDER BY s.started_at DESC LIMIT 40
        """,
        wanted,
    )
    found = []
    for row in passes:
        sizes = [
            {
                (member["host"], target["path"]): target["size_bytes"] or 0
                for target in member["facts"]["targets"]
                if target["path"] in ((row["paths"] or {}).get(str(member["id"])) or ())
            }
            for member in row["members"]
        ]
        if moved := [total for own in sizes if (total := sum(own.values()))]:
            targets = frozenset(target for own in sizes for target in own)
            took_s = row["took_s"] or row["whole_s"]
            found.append(Pass(row["action"], took_s, moved, targets, row["whole_s"] - took_s))
    extras = db.execute(
        f"""
        SELECT coalesce(later.started_at, s.finished_at) - s.started_at
            - (s.warmed_at - s.loaded_at) - (s.plan->>'duration_s')::float8 AS extra_s
        FROM ({_LATEST} LIMIT 10) c JOIN steps s ON s.campaign_id = c.id
        LEFT JOIN steps later ON later.campaign_id = c.id AND later.number = s.number + 1
        WHERE s.status = 'completed' AND s.warmed_at IS NOT NULL AND s.loaded_at IS NOT NULL
        ORDER BY s.started_at DESC LIMIT 30
        """,
        wanted,
    )
    between_s = _usual([row["extra_s"] for row in extras])
    openings = db.execute(
        f"""
        SELECT s.started_at - c.started_at AS opening_s
        FROM ({_LATEST} LIMIT 10) c JOIN steps s ON s.campaign_id = c.id AND s.number = 1
        WHERE c.started_at IS NOT NULL
        """,
        wanted,
    )
    return Pace(found, between_s, _usual([row["opening_s"] for row in openings]) or 0)


def _usual(pauses_s: Sequence[float]) -> float | None:
    """A mean, since the pauses add up, and those around writes are longer than the others."""
    if not pauses_s:
        return None
    bound_s = statistics.median_low(pauses_s) + _UNUSUAL_S
    return statistics.fmean(max(0.0, each) for each in pauses_s if each <= bound_s)
