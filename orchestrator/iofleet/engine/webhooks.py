"""Tells other systems that a campaign has ended, and again later if that may help."""

from __future__ import annotations

import asyncio
import hmac
import json
import logging
import time
import uuid

import httpx
import psycopg

from iofleet.compare.outcome import campaign_outcome
from iofleet.engine.results import campaign_document
from iofleet.model.exit_codes import NO_ANSWER, REFUSED
from iofleet.model.members import listing
from iofleet.model.result import CampaignDocument
from iofleet.model.summary import narrowest_scope, worst_verdict
from iofleet.render.scopes import VOLUME_ONLY
from iofleet.store import actions, campaigns, webhooks
from iofleet.store.database.pool import Connection, Pool
from iofleet.store.jobs import defer
from iofleet_agent.contract import VERSION

log = logging.getLogger(__name__)

# For the whole call, since a receiver that trickles its answer would outlast any read time-out.
TIMEOUT_S = 5
WAITS_S = (1, 4, 16, 64, 256, 1024, 4096)
_WORTH_RETRYING = (408, 425, 429)
EVENT = "campaign.ended"
# Chat services take <...> for a mention or a link.
_PLAIN = str.maketrans("<>", "()")
_COPIED = {"id", "name", "status", "error", "tags", "clusters", "finished_at"}


def announce(db: Connection, campaign_id: str) -> None:
    """Call it in the transaction that ends the campaign, so that each retry says the same."""
    webhook_ids = webhooks.hold_ids(db)
    if not webhook_ids:
        return
    fields = _fields(db, campaign_id)
    text = _line(fields)
    if held := actions.holds(db, campaign_id):
        text += f"; an action was not undone, so {listing(held[0].clusters)} is held".translate(
            _PLAIN
        )
    for webhook_id in webhook_ids:
        delivery_id = str(uuid.uuid4())
        body = {"event": EVENT, "delivery_id": delivery_id, **fields, "text": text}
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
        unknown = dict.fromkeys(("finished_at", "gate", "verdict", "scope"))
        return known | unknown | {"exit_code": NO_ANSWER}
    return webhook_fields(result)


def webhook_fields(result: CampaignDocument) -> dict[str, object]:
    completed = [step for step in result.loads if step.status == "completed"]
    return result.model_dump(mode="json", include=_COPIED) | {
        "exit_code": campaign_outcome(result).exit_code,
        "gate": result.gate.outcome if result.gate else None,
        "verdict": worst_verdict(step.verdict for step in completed),
        "scope": narrowest_scope(step.scope for step in completed),
    }


def _line(fields: dict[str, object]) -> str:
    judged = "".join(f", {name} {fields[name]}" for name in ("gate", "verdict") if fields[name])
    judged += f", {VOLUME_ONLY}" if fields["scope"] == "volume" else ""
    name = str(fields["name"]).translate(_PLAIN)
    ending = f"{fields['status']}{judged}, exit code {fields['exit_code']}"
    if fields["exit_code"] == REFUSED:
        ending += f"; {fields['error']}".translate(_PLAIN)
    return f"iofleet: {name} ({fields['id']}) {ending}"


def deliver(pool: Pool, delivery_id: str) -> None:
    with pool.connection() as db:
        call = webhooks.pending_call(db, delivery_id)
    if call is None:
        return
    status, detail = attempt(call, delivery_id)
    if status == "pending" and call.attempts >= len(WAITS_S):
        status = "failed"
    with pool.connection() as db:
        recorded = webhooks.record_attempt(db, delivery_id, call.attempts + 1, status, detail)
        # Queued here, since raising would log a traceback for what is no fault of ours.
        if recorded and status == "pending":
            defer(db, "deliver", delay_s=WAITS_S[call.attempts], delivery_id=delivery_id)


def attempt(call: webhooks.Call, delivery_id: str) -> tuple[webhooks.DeliveryStatus, str]:
    try:
        code = asyncio.run(asyncio.wait_for(_post(call, delivery_id), TIMEOUT_S))
    except TimeoutError:
        return "pending", f"no answer within {TIMEOUT_S} s"
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as problem:
        return "pending", f"no answer: {ascii(str(problem) or type(problem).__name__)[1:-1][:200]}"
    if httpx.codes.is_success(code):
        return "delivered", f"answered {code}"
    if httpx.codes.is_redirect(code):
        return "failed", f"answered {code}; redirects are not followed, so add the final address"
    again = code in _WORTH_RETRYING or not httpx.codes.is_client_error(code)
    return "pending" if again else "failed", f"answered {code}"


async def _post(call: webhooks.Call, delivery_id: str) -> int:
    body = call.body.encode()
    signature = hmac.new(call.secret.encode(), body, "sha256").hexdigest()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"iofleet/{VERSION}",
        "X-Iofleet-Event": EVENT,
        "X-Iofleet-Delivery": delivery_id,
        "X-Iofleet-Signature": f"sha256={signature}",
    }
    local = httpx.URL(call.url).host in ("127.0.0.1", "localhost", "::1")
    async with (
        httpx.AsyncClient(timeout=None, follow_redirects=False, trust_env=not local) as client,
        client.stream("POST", call.url, content=body, headers=headers) as response,
    ):
        return response.status_code


def await_deliveries(pool: Pool, since_at: float, patience_s: float) -> int:
    """How many of those since that time are still pending afterwards."""
    deadline = time.monotonic() + patience_s
    while True:
        with pool.connection() as db:
            pending = webhooks.count_pending(db, since_at)
        if not pending or time.monotonic() > deadline:
            return pending
        time.sleep(0.1)
