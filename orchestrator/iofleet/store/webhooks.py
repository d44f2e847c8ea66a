"""The rows of webhooks and their deliveries."""

from __future__ import annotations

import secrets
from dataclasses import dataclass
from typing import Literal

import httpx
from pydantic import BaseModel, Field, field_serializer

from iofleet.errors import InputError, NotFoundError
from iofleet.model.values import Time
from iofleet.store.database.pool import Connection, column, insert, one

EXAMPLE_URL = "https://chat.example.com/hooks/storage"
DeliveryStatus = Literal["pending", "delivered", "failed"]


class Delivery(BaseModel):
    id: str
    campaign_id: str
    status: DeliveryStatus
    attempts: int
    detail: str | None = Field(description="How the latest attempt went.")
    tried_at: Time | None


class Webhook(BaseModel):
    id: int
    name: str
    url: str = Field(description="Without its password.")
    created_at: Time
    last_delivery: Delivery | None

    @field_serializer("url")
    def _without_password(self, url: str) -> str:
        address = httpx.URL(url)
        hidden = address.copy_with(username=address.username, password="***")
        return str(hidden) if address.password else url


@dataclass(frozen=True)
class Call:
    url: str
    secret: str
    body: str
    attempts: int


def add(db: Connection, name: str, url: str) -> tuple[Webhook, str]:
    """With its secret."""
    _check_address(url)
    secret = secrets.token_hex(32)
    added = insert(db, "webhooks", {"name": name, "url": url, "secret": secret}, "RETURNING *")
    return Webhook(**one(added), last_delivery=None), secret


def _check_address(url: str) -> None:
    try:
        address = httpx.URL(url)
        sound = address.scheme in ("http", "https") and address.host and " " not in url
    except (httpx.InvalidURL, ValueError):
        sound = False
    if not (sound and (address.port is None or 0 < address.port < 2**16)):
        raise InputError(f'"{url[:200]}" is not an address; write {EXAMPLE_URL}', field="url")


def list_webhooks(db: Connection) -> list[Webhook]:
    rows = db.execute(
        """
        SELECT id, name, url, created_at, (
            SELECT to_jsonb(d) - 'body' FROM deliveries d WHERE webhook_id = w.id
            ORDER BY created_at DESC LIMIT 1) AS last_delivery
        FROM webhooks w ORDER BY id
        """
    )
    return [Webhook(**row) for row in rows]


def remove(db: Connection, webhook_id: int) -> None:
    if not db.execute("DELETE FROM webhooks WHERE id = %s", (webhook_id,)).rowcount:
        raise NotFoundError(f"there is no webhook {webhook_id}; see `iofleet webhook list`")


def hold_ids(db: Connection) -> list[int]:
    """None of them can be removed until the transaction ends."""
    return column(db, "SELECT id FROM webhooks ORDER BY id FOR KEY SHARE")


def add_delivery(
    db: Connection, delivery_id: str, webhook_id: int, campaign_id: str, body: str
) -> None:
    row = {"id": delivery_id, "webhook_id": webhook_id, "campaign_id": campaign_id, "body": body}
    insert(db, "deliveries", row)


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
