"""The routes that agents call. Polls and reports that come together share a transaction.

The protocol is in the agent's contract/messages.py.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import random
import time
from typing import Any

from fastapi import APIRouter, Request

from iofleet.api.batching import Gathering, in_one_transaction
from iofleet.api.context import AGENT, Caller, Services
from iofleet.engine import agents
from iofleet.engine.ingest import ingest
from iofleet.store.database.pool import Pool, now
from iofleet.store.database.signals import REPORTS, Signals, host_topic
from iofleet_agent.contract import messages
from iofleet_agent.contract.drivers import driver_of
from iofleet_agent.contract.messages import EARLY_S, POLL_S, Assignment, Orders, Pace, Poll, Report

_GATHER_POLLS_S, _GATHER_REPORTS_S = 0.25, 0.04
# A larger report is a backlog, which the other agents should not wait for.
_MOST_SHARED_BYTES = 500_000
# A batch costs as much as twenty reports, so those that come seconds apart wait for each other:
# this long for each host that keeps a pace, up to a bound.
_GATHER_EACH_PACED_S, _GATHER_PACED_S = 0.0004, 0.25
# With so many polls held, each is held longer, and those of agents at work wait for each other. An
# agent waits POLL_S + 5.
_MANY_POLLS, _GATHER_MANY_POLLS_S, _LONG_POLL_S = 200, 0.5, POLL_S + 3
_APART_S, _REPORT_EVERY_S = 0.004, 1.0


class Polls:
    """Holds each until its orders change."""

    def __init__(self, pool: Pool, signals: Signals) -> None:
        self._signals = signals
        self._free_s = 0.0
        self._held: set[asyncio.Event] = set()
        self._gathering = Gathering()
        self._read = in_one_transaction(pool, agents.orders_for, _GATHER_POLLS_S)

    async def orders(self, token_id: int, poll: Poll) -> Orders | None:
        changed, loop = asyncio.Event(), asyncio.get_running_loop()
        wake = functools.partial(loop.call_soon_threadsafe, changed.set)
        many = len(self._held) >= _MANY_POLLS
        # Unevenly, or the agents that one step woke would come back together for ever.
        deadline = time.monotonic() + (_LONG_POLL_S if many else POLL_S) - random.uniform(0, 2)
        with contextlib.ExitStack() as stack:
            self._held.add(changed)
            stack.callback(self._held.remove, changed)

            def listen(host_id: int) -> None:
                stack.enter_context(self._signals.calling(host_topic(host_id), wake))

            if many and poll.assignments:
                await self._gathering.join(_GATHER_MANY_POLLS_S)
            orders = await self._read(agents.OrdersRequest(token_id, poll, listen))
            # After a quiet wait it doesn't read again: the agent's next poll does so at once.
            with contextlib.suppress(TimeoutError):
                while not (agents.is_news(orders, poll) or self._signals.closing.is_set()):
                    async with asyncio.timeout(deadline - time.monotonic()):
                        await changed.wait()
                    changed.clear()
                    orders = await self._read(agents.OrdersRequest(token_id, poll))
        work = orders.assignments if orders else []
        if any(_takes_turns(each) for each in work if each.id not in poll.assignments):
            # Loads that begin together report together, each second.
            await asyncio.sleep(self._turn_s(_REPORT_EVERY_S))
        elif many and orders and set(orders.stopped) - set(poll.stopped):
            # A host that stops sends all that it holds, and what waits to be stored takes memory.
            await asyncio.sleep(min(self._turn_s(POLL_S), deadline - time.monotonic()))
        return orders

    def _turn_s(self, most_s: float) -> float:
        """How long a host waits, so that those that have news at once hear it one after another."""
        now_s = time.monotonic()
        wait_s = max(0.0, self._free_s - now_s) % most_s
        self._free_s = now_s + wait_s + _APART_S
        return wait_s


class Reports:
    def __init__(self, pool: Pool) -> None:
        self._store = in_one_transaction(pool, ingest, _GATHER_REPORTS_S)
        # The hosts that were last answered with a pace.
        self._paced: set[str] = set()
        self._gathering = Gathering()

    async def take(self, token_id: int, report: Report) -> Pace | None:
        if report.host in self._paced:
            wait_s = min(_GATHER_EACH_PACED_S * len(self._paced), _GATHER_PACED_S)
            await self._gathering.join(wait_s)
        backlog = len(report.block) + len(report.host_counters) > _MOST_SHARED_BYTES
        pace = await (self._store.alone if backlog else self._store)((token_id, report))
        if pace is None:
            self._paced.discard(report.host)
            return None
        self._paced.add(report.host)
        return until_its_turn(report.host, pace, time.time())


def until_its_turn(host: str, pace: Pace, now_at: float) -> Pace:
    """Each host has its own moment in the period, or those answered together would stay so."""
    turn_s, early_s = random.Random(host).uniform(0, pace.every_s), min(EARLY_S, pace.every_s / 2)
    return Pace(max(1.0, early_s + (turn_s - now_at - early_s) % pace.every_s))


def _takes_turns(work: Assignment) -> bool:
    """Processes that time their own windows have to begin together."""
    self_timed = any(driver_of(job.options).self_timed for job in work.jobs)
    return work.action == "load" and not self_timed


router = APIRouter(prefix="/agent", tags=["agents"], dependencies=[AGENT])


@router.post("/register", status_code=204, summary="Announce a host and its workers")
def register(registration: messages.Registration, caller: Caller, services: Services) -> None:
    services.run(agents.register, caller.id, registration)


@router.get("/clock", summary="Read the clock that samples are timed on")
def clock(services: Services) -> messages.Clock:
    return messages.Clock(services.run(now))


@router.post("/leave", status_code=204, summary="Say that the agent is shutting down")
def leave(farewell: messages.Farewell, caller: Caller, services: Services) -> None:
    services.run(agents.leave, caller.id, farewell)


def frequent_routes(pool: Pool, signals: Signals) -> APIRouter:
    """Those that api/shortcut.py serves."""
    routes = APIRouter(prefix="/agent", tags=["agents"], dependencies=[AGENT])
    polls, reports = Polls(pool, signals), Reports(pool)
    unchanged: dict[int | str, Any] = {204: {"description": "The last orders stand."}}

    @routes.post(
        "/poll", summary="Wait for a change in this host's assignments", responses=unchanged
    )
    async def poll(request: Request, body: Poll) -> Orders | None:
        return await polls.orders(request.state.token.id, body)

    @routes.post(
        "/report",
        status_code=204,
        response_model=None,
        responses={200: {"model": Pace, "description": "Taken; report less often."}},
        summary="Hand in samples and outcomes; safe to repeat",
    )
    async def report(request: Request, body: Report) -> Pace | None:
        # It is committed before the answer goes out.
        pace = await reports.take(request.state.token.id, body)
        signals.wake(REPORTS)
        return pace

    return routes
