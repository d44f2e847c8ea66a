"""One campaign at a time in a cluster, since neighbours spoil each other's numbers.

A lease is in force while its campaign keeps renewing it, for as long as any of that campaign's
jobs may still be running, and until every action that it ran has been undone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from iofleet.store.actions import OPEN
from iofleet.store.database.pool import Connection, column, exists

RENEWAL_S = 10
_BUSY_UNTIL = f"""greatest(
    (SELECT max(busy_until) FROM assignments
     WHERE campaign_id = leases.campaign_id AND busy_until IS NOT NULL),
    (SELECT max(CASE WHEN has_undo THEN 'infinity' ELSE start_by_at + timeout_s END)
     FROM action_runs WHERE campaign_id = leases.campaign_id AND {OPEN}))"""
_UNTIL = f"greatest(leases.held_until, {_BUSY_UNTIL})"


@dataclass(frozen=True)
class Lease:
    cluster: str
    campaign_id: str
    # Infinite while an action has yet to be undone.
    until_at: float
    # Whether its campaign is being advanced. If not, only what it left behind holds it.
    renewed: bool


def hold(db: Connection, campaign_id: str, clusters: Sequence[str]) -> bool:
    """Takes or renews the leases on all of the clusters, or on none."""
    with db.transaction() as attempt:
        taken = db.execute(
            f"""
            INSERT INTO leases SELECT cluster, %s, epoch_now() + %s
            FROM unnest(%s::text[]) AS cluster ORDER BY cluster
            ON CONFLICT (cluster) DO UPDATE
                SET campaign_id = excluded.campaign_id, held_until = excluded.held_until
                WHERE leases.campaign_id = excluded.campaign_id OR {_UNTIL} < epoch_now()
            """,
            (campaign_id, RENEWAL_S, list(clusters)),
        )
        held = taken.rowcount == len(clusters)
        # A raised Rollback would escape if the database went away just now.
        attempt.force_rollback = not held
    return held


def is_renewed(db: Connection, campaign_id: str) -> bool:
    query = "SELECT FROM leases WHERE campaign_id = %s AND held_until > epoch_now()"
    return exists(db, query, campaign_id)


def release(db: Connection, campaign_id: str) -> None:
    db.execute(
        f"DELETE FROM leases WHERE campaign_id = %s AND coalesce({_BUSY_UNTIL}, 0) < epoch_now()",
        (campaign_id,),
    )
    db.execute("UPDATE leases SET held_until = 0 WHERE campaign_id = %s", (campaign_id,))


def mark_jobs_ended(db: Connection, campaign_id: str) -> None:
    db.execute("UPDATE assignments SET busy_until = NULL WHERE campaign_id = %s", (campaign_id,))
    release(db, campaign_id)


def own_jobs_may_run(db: Connection, campaign_id: str) -> bool:
    query = "SELECT FROM assignments WHERE campaign_id = %s AND busy_until > epoch_now()"
    return exists(db, query, campaign_id)


def workers_that_may_run(db: Connection, campaign_id: str) -> set[int]:
    query = "SELECT worker_id FROM assignments WHERE campaign_id = %s AND busy_until > epoch_now()"
    return set(column(db, query, campaign_id))


def in_force(db: Connection) -> list[Lease]:
    rows = db.execute(
        f"""
        SELECT cluster, campaign_id, {_UNTIL} AS until_at, held_until > epoch_now() AS renewed
        FROM leases WHERE {_UNTIL} > epoch_now() ORDER BY cluster
        """
    )
    return [Lease(**row) for row in rows]
