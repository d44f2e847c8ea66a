"""Agents join the fleet, ask for their orders and leave."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from iofleet.errors import ConflictError
from iofleet.store import actions, assignments, fleet, recordings
from iofleet.store.database.pool import Connection
from iofleet.store.database.signals import host_topic, notify
from iofleet_agent.contract.messages import Farewell, Orders, Poll, Registration

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OrdersRequest:
    token_id: int
    poll: Poll
    # Set in a poll's first request, its heartbeat. It gets the host's id before orders are read.
    listen: Callable[[int], object] | None = None


def register(db: Connection, token_id: int, registration: Registration) -> None:
    host, count = registration.host, len(registration.workers)
    host_id = fleet.register(db, token_id, registration)
    reason = f"its agent on {host} was restarted"
    assignments.abandon(db, host_id, unless_taken_by=registration.instance, reason=reason)
    notify(db, host_topic(host_id))
    log.info("%r has registered %d workers", host, count, extra={"host": host})


def leave(db: Connection, token_id: int, farewell: Farewell) -> None:
    (host,) = fleet.own_hosts(db, [(token_id, farewell.host)])
    if farewell.for_good:
        fleet.retire_host(db, host.name)
    if farewell.for_good or host.instance == farewell.instance:
        fleet.record_departure(db, host.id)
        reason = f"its agent on {host.name} was shut down"
        assignments.abandon(db, host.id, unless_taken_by="", reason=reason)


def orders_for(db: Connection, requests: Sequence[OrdersRequest]) -> list[Orders | None]:
    """None for an agent that is at work, and has its orders already."""
    hosts = fleet.own_hosts(db, [(request.token_id, request.poll.host) for request in requests])
    heard = {}
    for host, request in zip(hosts, requests, strict=True):
        if host.instance == fleet.OUTDATED:
            raise ConflictError(fleet.outdated(host.name))
        if host.instance != request.poll.instance:
            raise ConflictError(
                f"another agent has registered as {host.name}; give each its own `host`"
            )
        if request.listen:
            request.listen(host.id)
            heard[host.id] = request.poll
    if heard:
        fleet.record_heartbeats(db, heard)
    taken = assignments.take_orders(db, hosts)
    recorded = recordings.current(db, [host.id for host in hosts])
    ordered = actions.take_orders(db, hosts)
    answers: list[tuple[Orders, list[int]] | None] = []
    for host, request in zip(hosts, requests, strict=True):
        running, stopped = taken[host.id]
        rest = Orders([], stopped, recorded.get(host.id), ordered.get(host.id, []))
        known = running and not _differs(running, rest, request.poll)
        answers.append(None if known else (rest, running))
    bodies = assignments.bodies(db, [key for each in answers if each for key in each[1]])
    return [
        each and replace(each[0], assignments=[bodies[key] for key in each[1] if key in bodies])
        for each in answers
    ]


def is_news(orders: Orders | None, poll: Poll) -> bool:
    return orders is not None and _differs([each.id for each in orders.assignments], orders, poll)


def _differs(running: Sequence[int], orders: Orders, poll: Poll) -> bool:
    wanted = (set(running), set(orders.stopped), orders.recording)
    acting = {each.id: each.called_off for each in orders.actions}
    known = {key: key in poll.called_off for key in poll.actions}
    return wanted != (set(poll.assignments), set(poll.stopped), poll.recording) or acting != known
