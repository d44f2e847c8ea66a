"""The routes that agents call. The protocol is in the agent's contract/messages.py."""

from __future__ import annotations

import logging

from fastapi import APIRouter, Request

from iofleet.api.context import AGENT, Caller, Services
from iofleet.api.direct_route import DirectRoute
from iofleet.api.polls import Polls
from iofleet.api.reports import Reports
from iofleet.store import assignments, fleet
from iofleet.store.database.pool import now
from iofleet.store.database.signals import host_topic, notify
from iofleet_agent.contract import messages

log = logging.getLogger(__name__)

router = APIRouter(prefix="/agent", tags=["agents"], dependencies=[AGENT])
frequent = APIRouter(
    prefix="/agent", tags=["agents"], dependencies=[AGENT], route_class=DirectRoute
)


@router.post("/register", status_code=204, summary="Announce a host and its workers")
def register(registration: messages.Registration, caller: Caller, services: Services) -> None:
    with services.pool.connection() as db:
        host_id = fleet.register(db, caller.id, registration)
        reason = f"its agent on {registration.host} was restarted"
        assignments.abandon(db, host_id, unless_taken_by=registration.instance, reason=reason)
        notify(db, host_topic(host_id))
    host, count = registration.host, len(registration.workers)
    log.info("%r has registered %d workers", host, count, extra={"host": host})


@router.get("/clock", summary="Read the clock that samples are timed on")
def clock(services: Services) -> messages.Clock:
    with services.pool.connection() as db:
        return messages.Clock(now(db))


@frequent.post("/poll", summary="Wait for a change in this host's assignments")
async def poll(request: Request, body: messages.Poll) -> messages.Orders:
    polls: Polls = request.app.state.polls
    return await polls.orders(request.state.token.id, body)


@frequent.post("/report", status_code=204, summary="Hand in samples and outcomes; safe to repeat")
async def report(request: Request, body: messages.Report) -> None:
    reports: Reports = request.app.state.reports
    await reports.take(request.state.token.id, body)


@router.post("/leave", status_code=204, summary="Say that the agent is shutting down")
def leave(farewell: messages.Farewell, caller: Caller, services: Services) -> None:
    with services.pool.connection() as db:
        (host,) = fleet.own_hosts(db, [(caller.id, farewell.host)])
        if host.instance == farewell.instance:
            fleet.record_departure(db, host.id)
            reason = f"its agent on {host.name} was shut down"
            assignments.abandon(db, host.id, unless_taken_by="", reason=reason)
