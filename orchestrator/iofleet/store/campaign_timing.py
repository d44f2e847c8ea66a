"""How long a campaign ran, and whether it had its clusters to itself from start to end."""

from __future__ import annotations

from dataclasses import dataclass

from iofleet.model.campaign import Campaign
from iofleet.store.database.pool import Connection, one
from iofleet.store.leases import RENEWAL_S

# Steps follow each other at once, so a longer gap means that no orchestrator was running.
_LONGEST_GAP_S = 60


@dataclass(frozen=True)
class CampaignTiming:
    # Without its breaks.
    took_s: float | None = None
    # None unless it was interrupted.
    break_s: float | None = None
    # The campaigns that had a step on its clusters between its first and its last.
    others: tuple[str, ...] = ()


def timing_of(db: Connection, campaign: Campaign) -> CampaignTiming:
    if campaign.imported or campaign.started_at is None or campaign.finished_at is None:
        return CampaignTiming()
    # A step that lost its orchestrator is only closed when the campaign goes on, so it counts
    # until its lease would have lapsed after its last sample. Some steps complete without any,
    # and one with actions goes on after its load.
    own = one(
        db.execute(
            """
            WITH spans AS (
                SELECT started_at, lead(started_at) OVER (ORDER BY number) AS next_at,
                       least(finished_at, %(lease_s)s + coalesce(
                           (SELECT finished_at FROM action_runs
                            WHERE step_id = steps.id AND status = 'completed' LIMIT 1),
                           (SELECT max(last_at) FROM assignments
                            WHERE campaign_id = %(id)s AND step_id = steps.id AND action = 'load'),
                           CASE WHEN status <> 'completed' THEN started_at END)) AS end_at
                FROM steps WHERE campaign_id = %(id)s)
            SELECT sum(end_at - started_at) AS took_s, max(next_at - end_at) AS longest_gap_s,
                   min(started_at) AS first_at, max(started_at) AS last_at
            FROM spans
            """,
            {"id": campaign.id, "lease_s": RENEWAL_S},
        )
    )
    others = db.execute(
        """
        SELECT id FROM campaigns c
        WHERE id <> %(id)s AND clusters && %(clusters)s AND started_at < %(last_at)s AND EXISTS (
            SELECT FROM steps
            WHERE campaign_id = c.id AND started_at BETWEEN %(first_at)s AND %(last_at)s)
        ORDER BY started_at
        """,
        own | {"id": campaign.id, "clusters": campaign.clusters},
    )
    between = tuple(row["id"] for row in others)
    whole_s = campaign.finished_at - campaign.started_at
    resumed = campaign.queued_at > campaign.started_at
    if not (resumed or between or (own["longest_gap_s"] or 0) > _LONGEST_GAP_S):
        return CampaignTiming(whole_s)
    return CampaignTiming(own["took_s"], whole_s - (own["took_s"] or 0), between)
