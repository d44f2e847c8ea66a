from __future__ import annotations

from fastapi import APIRouter
from pydantic import BaseModel, Field

from iofleet.api.context import ADMIN, RowId, Services
from iofleet.model.values import PRINTABLE
from iofleet.store import webhooks

router = APIRouter(prefix="/webhooks", tags=["webhooks"], dependencies=[ADMIN])


class WebhookRequest(BaseModel):
    url: str = Field(max_length=2000, pattern=PRINTABLE, examples=[webhooks.EXAMPLE_URL])
    name: str = Field("", max_length=200, pattern=PRINTABLE, description="What it is for.")


class NewWebhook(webhooks.Webhook):
    secret: str = Field(description="The key of each call's signature. Shown only this once.")


@router.post("", status_code=201, summary="Have an address called whenever a campaign ends")
def add_webhook(request: WebhookRequest, services: Services) -> NewWebhook:
    webhook, secret = services.run(webhooks.add, request.name, request.url)
    return NewWebhook(**vars(webhook), secret=secret)


@router.get("", summary="List the webhooks, each with its latest delivery")
def list_webhooks(services: Services) -> list[webhooks.Webhook]:
    return services.run(webhooks.list_webhooks)


@router.delete("/{webhook_id}", status_code=204, summary="Remove a webhook")
def remove_webhook(webhook_id: RowId, services: Services) -> None:
    services.run(webhooks.remove, webhook_id)
