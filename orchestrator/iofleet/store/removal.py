"""Deleting campaigns, by hand or by age."""

from __future__ import annotations

import contextlib
import logging

from iofleet.errors import ConflictError, NotFoundError
from iofleet.model.campaign import ACTIVE, Campaign
from iofleet.store import actions, campaigns
from iofleet.store.database.pool import Connection, Pool, column, one

log = logging.getLogger(__name__)


def delete(db: Connection, campaign_id: str) -> None:
    """With its steps, samples and recordings."""
    db.execute("SELECT FROM campaigns WHERE id = %s FOR UPDATE", (campaign_id,))
    if reason := reason_to_keep(db, campaigns.get(db, campaign_id)):
        raise ConflictError(f"campaign {campaign_id} {reason}")
    db.execute("DELETE FROM campaigns WHERE id = %s", (campaign_id,))
    log.info("campaign %s is deleted", campaign_id, extra={"campaign": campaign_id})


def reason_to_keep(db: Connection, campaign: Campaign) -> str | None:
    if campaign.status in ACTIVE:
        return f"is {campaign.status}; cancel it first"
    uses = one(
        db.execute(
            """
            SELECT (SELECT min(name) FROM baselines WHERE campaign_id = %(id)s) AS baseline,
                   (SELECT min(id) FROM campaigns
                    WHERE status IN ('queued', 'running') AND baseline_id = %(id)s) AS gated,
                   EXISTS (SELECT FROM assignments
                           WHERE campaign_id = %(id)s AND busy_until > epoch_now()) AS busy
            """,
            {"id": campaign.id},
        )
    )
    if uses["baseline"]:
        return f'is the baseline "{uses["baseline"]}"; `iofleet baseline remove` that first'
    if uses["gated"]:
        return f"is the baseline of campaign {uses['gated']}; wait until that has ended"
    if held := actions.holds(db, campaign.id):
        return (
            f"holds its cluster, since {held[0].name} on {held[0].host} has not been undone; "
            f"put that back, and then `iofleet release {campaign.id}`"
        )
    if uses["busy"]:
        # Its lease would go with it.
        return f"has a job that may still run; wait, or `iofleet release {campaign.id}`"
    return None


def expire(pool: Pool, keep_s: float, timestamp: int = 0) -> None:
    """A periodic job, which is why it is given a timestamp.

    An imported campaign bears its file's date, so it would go at once; those are kept.
    """
    query = """
        SELECT id FROM campaigns c
        WHERE finished_at < epoch_now() - %s AND imported IS NULL AND NOT restored
            AND NOT EXISTS (SELECT FROM campaigns later WHERE later.baseline_id = c.id
                                AND later.finished_at >= epoch_now() - %s)
    """
    with pool.connection() as db:
        old = column(db, query, keep_s, keep_s)
    for campaign_id in old:
        with contextlib.suppress(ConflictError, NotFoundError), pool.connection() as db:
            delete(db, campaign_id)
