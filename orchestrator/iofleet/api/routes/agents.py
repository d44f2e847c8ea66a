"""The routes that agents call. The protocol is in the agent's contract/messages.py."""

from __future__ import annotations

from fastapi import APIRouter, Request

from iofleet.api.agent_requests import Polls, Reports
from iofleet.api.context import AGENT, Caller, Services
from iofleet.api.direct_route import DirectRoute
from iofleet.engine import agents
from iofleet.store.database.pool import now
from iofleet_agent.contract import messages

router = APIRouter(prefix="/agent", tags=["agents"], dependencies=[AGENT])
frequent = APIRouter(
    prefix="/agent", tags=["agents"], dependencies=[AGENT], route_class=DirectRoute
)


@router.post("/register", status_code=204, summary="Announce a host and its workers")
def register(registration: messages.Registration, caller: Caller, services: Services) -> None:
    with services.pool.connection() as db:
        agents.register(db, caller.id, registration)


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
        agents.leave(db, caller.id, farewell)
