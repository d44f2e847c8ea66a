from __future__ import annotations

import httpx
from fastapi import APIRouter
from pydantic import BaseModel, Field

from iofleet.api.context import ADMIN, Services
from iofleet.api.parameters import RowId
from iofleet.errors import InputError
from iofleet.model.values import PRINTABLE, Time
from iofleet.store import webhooks

router = APIRouter(prefix="/webhooks", tags=["webhooks"], dependencies=[ADMIN])

_EXAMPLE = "https://chat.example.com/hooks/storage"


class WebhookRequest(BaseModel):
    url: str = Field(max_length=2000, pattern=PRINTABLE, examples=[_EXAMPLE])
    name: str = Field("", max_length=200, pattern=PRINTABLE, description="What it is for.")


class DeliveryDocument(BaseModel):
    id: str
    campaign_id: str
    status: webhooks.DeliveryStatus
    attempts: int
    detail: str | None = Field(description="How the latest attempt went.")
    tried_at: Time | None


class WebhookDocument(BaseModel):
    id: int
    name: str
    url: str = Field(description="Without its password.")
    created_at: Time
    last_delivery: DeliveryDocument | None


class NewWebhook(WebhookDocument):
    secret: str = Field(description="The key of each call's signature. Shown only this once.")


@router.post("", status_code=201, summary="Have an address called whenever a campaign ends")
def add_webhook(request: WebhookRequest, services: Services) -> NewWebhook:
    _check_address(request.url)
    with services.pool.connection() as db:
        webhook, secret = webhooks.add(db, request.name, request.url)
    return NewWebhook(**vars(_document(webhook)), secret=secret)


@router.get("", summary="List the webhooks, each with its latest delivery")
def list_webhooks(services: Services) -> list[WebhookDocument]:
    with services.pool.connection() as db:
        return [_document(webhook) for webhook in webhooks.list_webhooks(db)]


@router.delete("/{webhook_id}", status_code=204, summary="Remove a webhook")
def remove_webhook(webhook_id: RowId, services: Services) -> None:
    with services.pool.connection() as db:
        webhooks.remove(db, webhook_id)


def _check_address(url: str) -> None:
    try:
        address = httpx.URL(url)
        sound = address.scheme in ("http", "https") and address.host and " " not in url
    except (httpx.InvalidURL, ValueError):
        sound = False
    if not (sound and (address.port is None or 0 < address.port < 2**16)):
        raise InputError(f'"{url[:200]}" is not an address; write {_EXAMPLE}', field="url")


def _document(webhook: webhooks.Webhook) -> WebhookDocument:
    address, last = httpx.URL(webhook.url), webhook.last_delivery
    hidden = address.copy_with(username=address.username, password="***")
    return WebhookDocument(
        id=webhook.id,
        name=webhook.name,
        url=str(hidden) if address.password else webhook.url,
        created_at=webhook.created_at,
        last_delivery=DeliveryDocument(**vars(last)) if last else None,
    )
