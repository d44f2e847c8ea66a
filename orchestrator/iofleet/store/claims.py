"""Which orchestrator is doing a campaign's job, such as the closing of a step.

A claim is a row, and no lock, so that it runs out when its owner dies or freezes.

The scheduler renews a claim while its job runs. If one runs out, another orchestrator does the job
again, and only the claim's owner may write.
"""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.store.database.pool import Connection, column, exists

RENEWAL_S = 10


def take(db: Connection, campaign_id: str, owner: str, *, counted: bool = True) -> int | None:
    """Which attempt at the job this is. None if another orchestrator is at it."""
    query = """
        INSERT INTO claims VALUES (%s, %s, epoch_now() + %s, 1) ON CONFLICT (campaign_id) DO UPDATE
        SET owner = excluded.owner, held_until = excluded.held_until,
            attempts = claims.attempts + %s
        WHERE claims.owner = excluded.owner OR claims.held_until < epoch_now() RETURNING attempts
    """
    return next(iter(column(db, query, campaign_id, owner, RENEWAL_S, int(counted))), None)


def renew(db: Connection, campaign_ids: Sequence[str], owner: str) -> None:
    db.execute(
        """
        UPDATE claims SET held_until = epoch_now() + %s WHERE campaign_id IN (
            SELECT campaign_id FROM claims WHERE campaign_id = ANY(%s) AND owner = %s
            FOR NO KEY UPDATE SKIP LOCKED)
        """,
        (RENEWAL_S, list(campaign_ids), owner),
    )


def is_held(db: Connection, campaign_id: str, owner: str) -> bool:
    """Even one that has run out is, until another orchestrator takes it."""
    query = "SELECT FROM claims WHERE campaign_id = %s AND owner = %s"
    return exists(db, query, campaign_id, owner)


def drop(db: Connection, campaign_id: str, owner: str | None = None) -> None:
    """Without an owner, whoever has it."""
    query = "DELETE FROM claims WHERE campaign_id = %s AND owner = coalesce(%s, owner)"
    db.execute(query, (campaign_id, owner))
