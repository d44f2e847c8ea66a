"""Holds agents' polls until their orders change. Those that come together share a transaction."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from iofleet.api.batching import in_one_transaction
from iofleet.errors import ConflictError
from iofleet.store import assignments, fleet, recordings
from iofleet.store.database.pool import Connection, Pool
from iofleet.store.database.signals import Signals, host_topic
from iofleet_agent.contract.drivers import driver_of
from iofleet_agent.contract.messages import POLL_S, Assignment, Orders, Poll

_GATHER_S = 0.06
_APART_S, _REPORT_EVERY_S = 0.004, 1.0


@dataclass(frozen=True)
class _Look:
    token_id: int
    poll: Poll
    # For a poll's first look, which is its heartbeat. It gets the host's id before orders are read.
    listen: Callable[[int], object] | None = None


class Polls:
    def __init__(self, pool: Pool, signals: Signals) -> None:
        self._signals = signals
        self._free_s = 0.0
        self._look = in_one_transaction(pool, _look, _GATHER_S)

    async def orders(self, token_id: int, poll: Poll) -> Orders:
        changed, loop = asyncio.Event(), asyncio.get_running_loop()
        wake = functools.partial(loop.call_soon_threadsafe, changed.set)
        # Unevenly, or the agents that one step woke would come back together for ever.
        deadline = time.monotonic() + POLL_S * random.uniform(0.6, 1)
        with contextlib.ExitStack() as stack:

            def listen(host_id: int) -> None:
                stack.enter_context(self._signals.calling(host_topic(host_id), wake))

            orders = await self._look(_Look(token_id, poll, listen))
            # After a quiet wait it doesn't look again: the agent's next poll does so at once.
            with contextlib.suppress(TimeoutError):
                while not (_is_news(orders, poll) or self._signals.closing.is_set()):
                    await asyncio.wait_for(changed.wait(), deadline - time.monotonic())
                    changed.clear()
                    orders = await self._look(_Look(token_id, poll))
        if any(_takes_turns(a) for a in orders.assignments if a.id not in poll.assignments):
            await asyncio.sleep(self._turn_s())
        return orders

    def _turn_s(self) -> float:
        """Loads that begin together report together, each second. So hosts begin in turn."""
        now_s = time.monotonic()
        wait_s = max(0.0, self._free_s - now_s) % _REPORT_EVERY_S
        self._free_s = now_s + wait_s + _APART_S
        return wait_s


def _takes_turns(work: Assignment) -> bool:
    """Processes that time their own windows have to begin together."""
    self_timed = any(driver_of(job.options).self_timed for job in work.jobs)
    return work.action == "load" and not self_timed


def _is_news(orders: Orders, poll: Poll) -> bool:
    wanted = ({each.id for each in orders.assignments}, set(orders.stopped), orders.recording)
    return wanted != (set(poll.assignments), set(poll.stopped), poll.recording)


def _look(db: Connection, looks: Sequence[_Look]) -> list[Orders]:
    hosts = fleet.own_hosts(db, [(look.token_id, look.poll.host) for look in looks])
    heard = {}
    for host, look in zip(hosts, looks, strict=True):
        if host.instance != look.poll.instance:
            raise ConflictError(
                f"another agent has registered as {host.name}; give each its own `host`"
            )
        if look.listen:
            look.listen(host.id)
            heard[host.id] = look.poll
    if heard:
        fleet.record_heartbeats(db, heard)
    orders = assignments.take_orders(db, hosts)
    running = recordings.current(db, [host.id for host in hosts])
    return [replace(own, recording=running.get(h.id)) for h, own in zip(hosts, orders, strict=True)]
