"""What a webhook is told. It is fixed when the campaign ends, so that a retry says the same."""

from __future__ import annotations

import json
import logging
import uuid

import psycopg

from iofleet.compare.outcome import campaign_outcome
from iofleet.engine.results import campaign_document
from iofleet.model.exit_codes import NO_ANSWER
from iofleet.model.result import CampaignDocument
from iofleet.model.summary import worst_verdict
from iofleet.store import campaigns, webhooks
from iofleet.store.database.pool import Connection
from iofleet.store.jobs import defer

log = logging.getLogger(__name__)

EVENT = "campaign.ended"
_COPIED = {"id", "name", "status", "error", "tags", "clusters", "finished_at"}


def announce(db: Connection, campaign_id: str) -> None:
    """Call it in the transaction that ends the campaign."""
    webhook_ids = webhooks.hold_ids(db)
    if not webhook_ids:
        return
    fields = _fields(db, campaign_id)
    for webhook_id in webhook_ids:
        delivery_id = str(uuid.uuid4())
        body = {"event": EVENT, "delivery_id": delivery_id, **fields, "text": _line(fields)}
        webhooks.add_delivery(db, delivery_id, webhook_id, campaign_id, json.dumps(body))
        defer(db, "deliver", delivery_id=delivery_id)


def _fields(db: Connection, campaign_id: str) -> dict[str, object]:
    try:
        with db.transaction():
            result = campaign_document(db, campaign_id, detail=False)
    except psycopg.OperationalError:
        raise
    except Exception:
        # A result that can't be read must not keep its campaign from ending.
        log.exception("the result of campaign %s can't be read", campaign_id)
        campaign = campaigns.get(db, campaign_id)
        known = {name: getattr(campaign, name) for name in _COPIED}
        return known | {"finished_at": None, "exit_code": NO_ANSWER, "gate": None, "verdict": None}
    return webhook_fields(result)


def webhook_fields(result: CampaignDocument) -> dict[str, object]:
    return result.model_dump(mode="json", include=_COPIED) | {
        "exit_code": campaign_outcome(result).exit_code,
        "gate": result.gate.outcome if result.gate else None,
        "verdict": worst_verdict(s.verdict for s in result.loads if s.status == "completed"),
    }


def _line(fields: dict[str, object]) -> str:
    judged = "".join(f", {name} {fields[name]}" for name in ("gate", "verdict") if fields[name])
    # Chat services take <...> for a mention or a link.
    name = str(fields["name"]).replace("<", "(").replace(">", ")")
    ending = f"{fields['status']}{judged}, exit code {fields['exit_code']}"
    return f"iofleet: {name} ({fields['id']}) {ending}"
