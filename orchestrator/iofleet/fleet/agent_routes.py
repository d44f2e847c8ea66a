"""The routes that agents call. The protocol is in the agent's contract/messages.py."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from dataclasses import replace

from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool

from iofleet.api.context import AGENT, Caller, Services
from iofleet.db.pool import now
from iofleet.db.signals import SCHEDULER, host_topic, notify
from iofleet.errors import ConflictError
from iofleet.fleet import assignments, recordings, store
from iofleet.results.ingest import ingest
from iofleet_agent.contract import messages

log = logging.getLogger(__name__)

router = APIRouter(prefix="/agent", tags=["agents"], dependencies=[AGENT])


@router.post("/register", status_code=204, summary="Announce a host and its workers")
def register(registration: messages.Registration, caller: Caller, services: Services) -> None:
    with services.pool.connection() as db:
        host_id = store.register(db, caller.id, registration)
        reason = f"its agent on {registration.host} was restarted"
        assignments.abandon(db, host_id, unless_taken_by=registration.instance, reason=reason)
        notify(db, host_topic(host_id))
    host, count = registration.host, len(registration.workers)
    log.info("%r has registered %d workers", host, count, extra={"host": host})


@router.get("/clock", summary="Read the clock that samples are timed on")
def clock(services: Services) -> messages.Clock:
    with services.pool.connection() as db:
        return messages.Clock(now(db))


@router.post("/poll", summary="Wait for a change in this host's assignments")
async def poll(request: messages.Poll, caller: Caller, services: Services) -> messages.Orders:
    def find_host() -> store.Host:
        with services.pool.connection() as db:
            host = store.own_host(db, caller.id, request.host)
            if host.instance == request.instance:
                store.record_heartbeat(db, host.id, request)
            return host

    def look() -> messages.Orders:
        with services.pool.connection() as db:
            host = store.own_host(db, caller.id, request.host)
            if host.instance != request.instance:
                raise ConflictError(
                    f"another agent has registered as {request.host}; give each its own `host`"
                )
            return replace(
                assignments.take_orders(db, host), recording=recordings.current(db, host.id)
            )

    deadline = time.monotonic() + messages.POLL_S
    known = (set(request.assignments), set(request.stopped), request.recording)
    with services.signals.event(host_topic((await run_in_threadpool(find_host)).id)) as changed:
        while True:
            changed.clear()
            orders = await run_in_threadpool(look)
            wanted = (
                {each.id for each in orders.assignments},
                set(orders.stopped),
                orders.recording,
            )
            left_s = deadline - time.monotonic()
            if wanted != known or left_s <= 0 or services.signals.closing.is_set():
                return orders
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), left_s)


@router.post("/report", status_code=204, summary="Hand in samples and outcomes; safe to repeat")
def report(body: messages.Report, caller: Caller, services: Services) -> None:
    with services.pool.connection() as db:
        ingest(db, store.own_host(db, caller.id, body.host), body)
    services.signals.wake(SCHEDULER)


@router.post("/leave", status_code=204, summary="Say that the agent is shutting down")
def leave(farewell: messages.Farewell, caller: Caller, services: Services) -> None:
    with services.pool.connection() as db:
        host = store.own_host(db, caller.id, farewell.host)
        if host.instance == farewell.instance:
            store.record_departure(db, host.id)
            reason = f"its agent on {host.name} was shut down"
            assignments.abandon(db, host.id, unless_taken_by="", reason=reason)
