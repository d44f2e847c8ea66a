"""The rows of webhooks and their deliveries."""

from __future__ import annotations

import secrets
from dataclasses import dataclass
from typing import Literal

from iofleet.errors import NotFoundError
from iofleet.store.database.pool import Connection, from_json, one

DeliveryStatus = Literal["pending", "delivered", "failed"]


@dataclass(frozen=True)
class Delivery:
    id: str
    campaign_id: str
    status: DeliveryStatus
    attempts: int
    detail: str | None
    tried_at: float | None


@dataclass(frozen=True)
class Webhook:
    id: int
    name: str
    url: str
    created_at: float
    last_delivery: Delivery | None = None


@dataclass(frozen=True)
class Call:
    url: str
    secret: str
    body: str
    attempts: int


def add(db: Connection, name: str, url: str) -> tuple[Webhook, str]:
    """With its secret."""
    secret = secrets.token_hex(32)
    added = db.execute(
        "INSERT INTO webhooks (name, url, secret) VALUES (%s, %s, %s) RETURNING id, created_at",
        (name, url, secret),
    )
    return Webhook(name=name, url=url, **one(added)), secret


def list_webhooks(db: Connection) -> list[Webhook]:
    rows = db.execute(
        """
        SELECT id, name, url, created_at, (
            SELECT to_jsonb(d) - 'body' FROM deliveries d WHERE webhook_id = w.id
            ORDER BY created_at DESC LIMIT 1) AS last_delivery
        FROM webhooks w ORDER BY id
        """
    )
    return [from_json(Webhook, row) for row in rows]


def remove(db: Connection, webhook_id: int) -> None:
    if not db.execute("DELETE FROM webhooks WHERE id = %s", (webhook_id,)).rowcount:
        raise NotFoundError(f"there is no webhook {webhook_id}; see `iofleet webhook list`")


def hold_ids(db: Connection) -> list[int]:
    """None of them can be removed until the transaction ends."""
    return [row["id"] for row in db.execute("SELECT id FROM webhooks ORDER BY id FOR KEY SHARE")]


def add_delivery(
    db: Connection, delivery_id: str, webhook_id: int, campaign_id: str, body: str
) -> None:
    db.execute(
        "INSERT INTO deliveries (id, webhook_id, campaign_id, body) VALUES (%s, %s, %s, %s)",
        (delivery_id, webhook_id, campaign_id, body),
    )


def pending_call(db: Connection, delivery_id: str) -> Call | None:
    row = db.execute(
        """
        SELECT url, secret, body, attempts FROM deliveries d JOIN webhooks w ON w.id = webhook_id
        WHERE d.id = %s AND status = 'pending'
        """,
        (delivery_id,),
    ).fetchone()
    return Call(**row) if row else None


def record_attempt(
    db: Connection, delivery_id: str, attempt: int, status: DeliveryStatus, detail: str
) -> bool:
    """False if the webhook is gone, or another run of the job has recorded this attempt."""
    recorded = db.execute(
        """
        UPDATE deliveries SET status = %s, detail = %s, attempts = %s, tried_at = epoch_now()
        WHERE id = %s AND attempts < %s
        """,
        (status, detail, attempt, delivery_id, attempt),
    )
    return bool(recorded.rowcount)


def count_pending(db: Connection, since_at: float) -> int:
    counted = db.execute(
        "SELECT count(*) FROM deliveries WHERE status = 'pending' AND created_at >= %s", (since_at,)
    )
    return int(one(counted)["count"])
