"""What a webhook is told. It is fixed when the campaign ends, so that a retry says the same."""

from __future__ import annotations

import json
import logging
import uuid

import psycopg

from iofleet.compare.exit_codes import NO_ANSWER
from iofleet.engine.results import campaign_document
from iofleet.model.summary import worst_verdict
from iofleet.store import campaigns, webhooks
from iofleet.store.database.pool import Connection
from iofleet.store.jobs import defer

log = logging.getLogger(__name__)

EVENT = "campaign.ended"
_COPIED = {"id", "name", "status", "error", "tags", "clusters", "finished_at", "exit_code"}


def announce(db: Connection, campaign_id: str) -> None:
    """Call it in the transaction that ends the campaign."""
    webhook_ids = webhooks.hold_ids(db)
    if not webhook_ids:
        return
    news = _news(db, campaign_id)
    for webhook_id in webhook_ids:
        delivery_id = str(uuid.uuid4())
        body = {"event": EVENT, "delivery_id": delivery_id, **news, "text": _line(news)}
        webhooks.add_delivery(db, delivery_id, webhook_id, campaign_id, json.dumps(body))
        defer(db, "deliver", delivery_id=delivery_id)


def _news(db: Connection, campaign_id: str) -> dict[str, object]:
    try:
        with db.transaction():
            result = campaign_document(db, campaign_id, detail=False)
    except psycopg.OperationalError:
        raise
    except Exception:
        # A result that can't be read must not keep its campaign from ending.
        log.exception("the result of campaign %s can't be read", campaign_id)
        campaign = campaigns.get(db, campaign_id)
        known = {name: getattr(campaign, name) for name in _COPIED - {"exit_code"}}
        return known | {"finished_at": None, "exit_code": NO_ANSWER, "gate": None, "verdict": None}
    verdicts = {s.verdict for s in result.steps if s.status == "completed" and s.kind != "prepare"}
    return result.model_dump(mode="json", include=_COPIED) | {
        "gate": result.gate.outcome if result.gate else None,
        "verdict": worst_verdict(verdicts),
    }


def _line(news: dict[str, object]) -> str:
    judged = "".join(f", {name} {news[name]}" for name in ("gate", "verdict") if news[name])
    # Chat services take <...> for a mention or a link.
    name = str(news["name"]).replace("<", "(").replace(">", ")")
    return f"iofleet: {name} ({news['id']}) {news['status']}{judged}, exit code {news['exit_code']}"
