"""A running campaign as server-sent events."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator

import psycopg
from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from iofleet.api.context import VIEWER, AppServices, Name, Services
from iofleet.engine.live.feed import Feed, status_of
from iofleet.engine.live.progress import progress_of
from iofleet.errors import NotFoundError
from iofleet.store import campaigns

router = APIRouter(prefix="/campaigns", tags=["campaigns"], dependencies=[VIEWER])

_TICK_S, _SLOWEST_TICK_S = 0.1, 3
_STATUS_EVERY_S = 1
# A token is checked when a stream begins, so a revoked one must not keep its stream for good.
_LONGEST_S = 600
_EVENT = {
    "type": "object",
    "properties": {
        "event": {"type": "string", "examples": ["status", "seconds", "faults", "done"]},
        "data": {"type": "string", "contentMediaType": "application/json"},
    },
}


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get(
    "/{campaign_id}/live",
    summary="Follow a campaign second by second, as server-sent events",
    response_class=EventStream,
    status_code=200,
    responses={200: {"content": {EventStream.media_type: {"schema": _EVENT}}}},
)
def follow(campaign_id: Name, services: Services) -> EventStream:
    """`status` and any `faults` come each second, `seconds` with new figures, and `done` last."""
    services.run(campaigns.get, campaign_id)
    # Without the second header, nginx holds events back until its buffer is full.
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return EventStream(_stream(services, campaign_id), headers=headers)


async def _stream(services: AppServices, campaign_id: str) -> AsyncIterator[str]:
    feed = Feed(campaign_id)
    yield "retry: 1000\n\n"
    status_due, end_due = 0.0, time.monotonic() + _LONGEST_S
    while not services.signals.closing.is_set() and time.monotonic() < end_due:
        began = time.monotonic()
        try:
            if time.monotonic() >= status_due:
                status_due = time.monotonic() + _STATUS_EVERY_S
                warning = services.disk_space.warning
                progress = await run_in_threadpool(services.run, progress_of, campaign_id, warning)
                found = status_of(progress)
                if found["phase"] == "done":
                    yield _event("done", found)
                    return
                yield _event("status", found)
                if shaded := await run_in_threadpool(services.run, feed.faults):
                    yield _event("faults", shaded)
            if fresh := await run_in_threadpool(services.run, feed.seconds):
                yield _event("seconds", fresh)
        except (psycopg.OperationalError, NotFoundError):
            # The response has begun. The client connects again, and learns the reason then.
            return
        # With thousands of workers, a viewer must leave most of the time to their reports.
        await asyncio.sleep(max(_TICK_S, min(3 * (time.monotonic() - began), _SLOWEST_TICK_S)))


def _event(name: str, data: dict[str, object]) -> str:
    return f"event: {name}\ndata: {json.dumps(data, separators=(',', ':'))}\n\n"
