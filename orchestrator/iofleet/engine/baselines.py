"""Names for the campaigns that others are held to."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import BaseModel

from iofleet.compare.exit_codes import PASSED
from iofleet.engine.results import campaign_document
from iofleet.errors import ConflictError, InputError, NotFoundError
from iofleet.model.campaign import Campaign
from iofleet.model.members import listing
from iofleet.model.values import Time
from iofleet.store import campaigns
from iofleet.store.database.pool import Connection, one


class Baseline(BaseModel):
    name: str
    campaign_id: str
    campaign_name: str
    created_at: Time


def list_baselines(db: Connection) -> list[Baseline]:
    rows = db.execute(
        """
        SELECT b.name, b.campaign_id, c.name AS campaign_name, c.created_at
        FROM baselines b JOIN campaigns c ON c.id = b.campaign_id ORDER BY b.name
        """
    )
    return [Baseline(**row) for row in rows]


def set_baseline(db: Connection, name: str, campaign_id: str) -> Baseline:
    if not name.strip():
        raise InputError("a baseline needs a name, such as main")
    campaign = completed(db, campaign_id)
    db.execute(
        """
        INSERT INTO baselines VALUES (%s, %s)
        ON CONFLICT (name) DO UPDATE SET campaign_id = excluded.campaign_id
        """,
        (name, campaign.id),
    )
    return Baseline(
        name=name,
        campaign_id=campaign.id,
        campaign_name=campaign.name,
        created_at=campaign.created_at,
    )


def remove_baseline(db: Connection, name: str) -> None:
    if not db.execute("DELETE FROM baselines WHERE name = %s", (name,)).rowcount:
        raise NotFoundError(f'there is no baseline "{name}"; see `iofleet baseline list`')


def resolve(
    db: Connection, reference: str, clusters: Sequence[str] | None = None, *, gated: bool = True
) -> Campaign:
    """By its id, a baseline's name, or its own name.

    Of that name it takes the newest that completed on these `clusters` and, if `gated`, passed:
    otherwise a regression would pass the next time, against itself.
    """
    query = """
        SELECT coalesce((SELECT id FROM campaigns WHERE id = %(it)s),
                        (SELECT campaign_id FROM baselines WHERE name = %(it)s)) AS id
    """
    if fixed := one(db.execute(query, {"it": reference}))["id"]:
        return campaigns.get(db, fixed)
    namesakes = db.execute(
        """
        SELECT id, clusters FROM campaigns WHERE name = %s AND status = 'completed'
        ORDER BY created_at DESC
        """,
        (reference,),
    ).fetchall()
    if not namesakes:
        raise NotFoundError(
            f"\"{reference}\" is no campaign's id, no baseline and no completed campaign's name; "
            "see `iofleet list`, or name one with `iofleet baseline set NAME ID`"
        )
    for row in namesakes:
        if clusters is not None and set(row["clusters"]) != set(clusters):
            continue
        if not gated or campaign_document(db, row["id"], detail=False).exit_code == PASSED:
            return campaigns.get(db, row["id"])
    where = f" on {listing(sorted(set(clusters)))}" if clusters else ""
    raise NotFoundError(
        f'no campaign named "{reference}" has passed{where}, with no invalid step; run one '
        "without a baseline, or give a campaign's id"
    )


def completed(db: Connection, reference: str, clusters: Sequence[str] | None = None) -> Campaign:
    campaign = resolve(db, reference, clusters)
    if campaign.status != "completed":
        raise ConflictError(
            f"campaign {campaign.id} is {campaign.status}; a baseline has to be completed"
        )
    return campaign
