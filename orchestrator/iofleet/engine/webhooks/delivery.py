"""Calls a webhook, and again later if that may help."""

from __future__ import annotations

import asyncio
import hmac
import time

import httpx

from iofleet.engine.webhooks.announce import EVENT
from iofleet.store import webhooks
from iofleet.store.database.pool import Pool
from iofleet.store.jobs import defer
from iofleet_agent.contract import VERSION

# For the whole call, since a receiver that trickles its answer would outlast any read time-out.
TIMEOUT_S = 5
WAITS_S = (1, 4, 16, 64, 256, 1024, 4096)
_WORTH_RETRYING = (408, 425, 429)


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
