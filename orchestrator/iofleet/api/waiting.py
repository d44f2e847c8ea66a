"""Holds a request until its campaign has ended, without a thread or a database connection."""

from __future__ import annotations

import asyncio
import time
from typing import Annotated

from fastapi import Query, Request
from starlette.concurrency import run_in_threadpool

from iofleet.api.context import Services
from iofleet.api.parameters import Name
from iofleet.store import campaigns

MOST_WAIT_S = 3600
_POLL_S = 0.5
_WAIT = "Answer when the campaign has ended, or after this many seconds. Check `status`."


async def until_ended(
    campaign_id: Name,
    request: Request,
    services: Services,
    wait: Annotated[float, Query(ge=0, le=MOST_WAIT_S, description=_WAIT, examples=[60])] = 0,
) -> None:
    def is_active() -> bool:
        with services.pool.connection() as db:
            return campaigns.is_active(db, campaign_id)

    deadline = time.monotonic() + wait
    while (left_s := deadline - time.monotonic()) > 0 and await run_in_threadpool(is_active):
        await asyncio.sleep(min(left_s, _POLL_S))
        if services.signals.closing.is_set() or await request.is_disconnected():
            return
