"""Things that people or scripts did to the system while a campaign ran."""

from __future__ import annotations

from iofleet.errors import ConflictError
from iofleet.model.campaign import Event
from iofleet.store import campaigns
from iofleet.store.database.pool import Connection, insert, one


def post(db: Connection, campaign_id: str, text: str) -> Event:
    """It is timed on the clock that the samples are on."""
    status = campaigns.get(db, campaign_id).status
    if status != "running":
        raise ConflictError(f"campaign {campaign_id} is {status}; only a running one takes events")
    row = {"campaign_id": campaign_id, "text": text}
    return Event(**one(insert(db, "events", row, "RETURNING at, text")))


def of_campaign(db: Connection, campaign_id: str, since_at: float = 0.0) -> list[Event]:
    rows = db.execute(
        "SELECT at, text FROM events WHERE campaign_id = %s AND at >= %s ORDER BY at",
        (campaign_id, float(since_at)),
    )
    return [Event(**row) for row in rows]
