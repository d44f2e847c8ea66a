"""Names for the campaigns that others are held to."""

from __future__ import annotations

from pydantic import BaseModel

from iofleet.api.values import Time
from iofleet.campaigns import store
from iofleet.db.pool import Connection
from iofleet.errors import ConflictError, InputError, NotFoundError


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


def resolve(db: Connection, reference: str, *, gated: bool = True) -> store.Campaign:
    """By its id, a baseline's name, or its own name.

    Of that name it takes the newest that completed and, if `gated`, passed its own baseline if it
    had one: otherwise a regression would pass the next time, against itself.
    """
    row = db.execute(
        """
        SELECT coalesce(
            (SELECT id FROM campaigns WHERE id = %(it)s),
            (SELECT campaign_id FROM baselines WHERE name = %(it)s),
            (SELECT id FROM campaigns WHERE name = %(it)s AND status = 'completed'
                 AND (NOT %(gated)s OR baseline_id IS NULL OR comparison->>'outcome' = 'pass')
             ORDER BY created_at DESC LIMIT 1)) AS id
        """,
        {"it": reference, "gated": gated},
    ).fetchone()
    if row is None or row["id"] is None:
        raise NotFoundError(
            f"\"{reference}\" is no campaign's id, no baseline and no completed campaign's name; "
            "see `iofleet list`, or name one with `iofleet baseline set NAME ID`"
        )
    return store.get(db, row["id"])


def completed(db: Connection, reference: str) -> store.Campaign:
    campaign = resolve(db, reference)
    if campaign.status != "completed":
        raise ConflictError(
            f"campaign {campaign.id} is {campaign.status}; a baseline has to be completed"
        )
    return campaign
