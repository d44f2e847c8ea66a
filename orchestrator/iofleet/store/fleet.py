"""Hosts and their workers."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from iofleet.errors import (
    BusyError,
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    UnauthorizedError,
)
from iofleet.model.actions import HostActions
from iofleet.model.members import FleetHost, FleetWorker, Member, compact
from iofleet.store import tokens
from iofleet.store.database.pool import (
    Connection,
    column,
    exists,
    from_json,
    from_json_text,
    insert,
    json_text,
    one,
    to_json,
)
from iofleet_agent.contract.actions import ActionFacts
from iofleet_agent.contract.messages import POLL_S, PROTOCOL, Poll, Registration, WorkerFacts

OFFLINE_AFTER_S = 3 * POLL_S
ONLINE = f"(h.instance IS NOT NULL AND h.seen_at > epoch_now() - {OFFLINE_AFTER_S})"
_WORKERS = f"""FROM workers w JOIN hosts h ON h.id = w.host_id
    WHERE w.retired_at IS NULL AND ({ONLINE} OR NOT h.transient)"""
_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]{2,45}\]|[A-Za-z0-9_.-]{1,254}):(?P<port>[0-9]{1,5})")
# A migration puts this in place of the instance of each agent that speaks an earlier protocol.
OUTDATED = "outdated"
_UPGRADE = "install the agent that `iofleet agent build` makes on the orchestrator"


@dataclass(frozen=True)
class Host:
    id: int
    name: str
    instance: str | None


def outdated(name: str) -> str:
    return f"the agent on {name} is of an earlier release than this orchestrator; {_UPGRADE}"


def register(db: Connection, token_id: int, registration: Registration) -> int:
    """Records a host and its workers. A host belongs to one token until that is revoked."""
    name = registration.host
    if registration.protocol != PROTOCOL:
        raise ConflictError(
            f"the agent on {name} is release {registration.version} and speaks protocol "
            f"{registration.protocol}, but this orchestrator speaks {PROTOCOL}; {_UPGRADE}"
        )
    if registration.node_exporter is not None:
        _check_address(registration.node_exporter)
    for action in registration.actions:
        if not 0 < action.timeout_s < math.inf:
            raise InputError(f"the timeout of the action {action.name!r} is not a length of time")
    db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", (name,))
    _check_claim(db, token_id, registration)
    told = ("cluster", "instance", "version", "transient", "node_exporter", "back_end")
    row = {key: getattr(registration, key) for key in told} | {"name": name, "token_id": token_id}
    row["actions"] = to_json(registration.actions, list[ActionFacts])
    renewed = ", ".join(f"{key} = excluded.{key}" for key in (*row, "seen_at", "retired_at"))
    known = f"ON CONFLICT (name) DO UPDATE SET {renewed} RETURNING id"
    host_id: int = one(insert(db, "hosts", row, known))["id"]
    _retire_workers(db, host_id)
    db.cursor().executemany(
        """
        INSERT INTO workers (host_id, name, facts) VALUES (%s, %s, %s)
        ON CONFLICT (host_id, name) DO UPDATE SET
            facts = excluded.facts, inspected_at = excluded.inspected_at, retired_at = NULL
        """,
        [(host_id, facts.name, to_json(facts)) for facts in registration.workers],
    )
    return host_id


def _check_address(address: str) -> None:
    """Prometheus will connect to it, so it holds no path, user or scheme."""
    match = _ADDRESS.fullmatch(address)
    if match is None or not 1 <= int(match["port"]) <= 65535:
        raise InputError(f"node_exporter {address!r} is not an address; write HOST:PORT")


def _check_claim(db: Connection, token_id: int, registration: Registration) -> None:
    held = db.execute(
        f"""
        SELECT h.token_id, h.transient, h.instance, {ONLINE} AS online
        FROM hosts h JOIN tokens t ON t.id = h.token_id
        WHERE h.name = %s AND t.revoked_at IS NULL
        """,
        (registration.host,),
    ).fetchone()
    if held is None:
        return
    if held["transient"]:
        if held["online"] and held["instance"] != registration.instance:
            raise BusyError(f"another `iofleet run` is using the host {registration.host}")
    elif held["token_id"] != token_id or (registration.transient and held["online"]):
        raise ForbiddenError(
            f"the host {registration.host} belongs to the agent with token {held['token_id']}; "
            f"set another `host` in the workers file, or `iofleet token revoke {held['token_id']}`"
        )


def own_hosts(db: Connection, claims: Sequence[tuple[int, str]]) -> list[Host]:
    """Each claim is a token's id and a host's name. Polls and reports rely on it to refuse a token
    that was revoked.
    """
    rows = db.execute(
        """
        SELECT h.id, h.name, instance, token_id, revoked_at
        FROM hosts h JOIN tokens t ON t.id = token_id WHERE h.name = ANY(%b)
        """,
        ([name for _, name in claims],),
    )
    known = {row["name"]: row for row in rows.fetchall()}
    for token_id, name in claims:
        row = known.get(name)
        if row and (row["token_id"], row["revoked_at"]) == (token_id, None):
            continue
        if tokens.is_revoked(db, token_id):
            raise UnauthorizedError(tokens.UNKNOWN)
        if name not in known:
            raise NotFoundError(f"no host {name} has registered; register first")
        raise ForbiddenError(f"the host {name} belongs to another agent's token")
    return [Host(known[name]["id"], name, known[name]["instance"]) for _, name in claims]


def record_heartbeats(db: Connection, polls: Mapping[int, Poll]) -> None:
    """`polls` are by host id."""

    def finite(seconds: float | None) -> float | None:
        return float(seconds) if seconds is not None and math.isfinite(seconds) else None

    db.execute(
        """
        UPDATE hosts SET seen_at = epoch_now(), clock_ahead_s = ahead_s, clock_error_s = error_s
        FROM unnest(%s::bigint[], %s::float8[], %s::float8[]) heard (host, ahead_s, error_s)
        WHERE id = host
        """,
        (
            list(polls),
            [finite(poll.clock_ahead_s) for poll in polls.values()],
            [finite(poll.clock_error_s) for poll in polls.values()],
        ),
    )


def record_departure(db: Connection, host_id: int) -> None:
    db.execute("UPDATE hosts SET instance = NULL WHERE id = %s", (host_id,))


def record_facts(db: Connection, host_id: int, workers: Iterable[WorkerFacts]) -> None:
    if newest := {facts.name: json_text(facts) for facts in workers}:
        db.execute(
            """
            UPDATE workers SET facts = told.facts::jsonb, inspected_at = epoch_now()
            FROM unnest(%b::text[], %b::text[]) told (name, facts)
            WHERE host_id = %s AND workers.name = told.name
            """,
            (list(newest), list(newest.values()), host_id),
        )


def workers_not_to_ask(db: Connection, inspected_since_at: float) -> set[int]:
    """Those that are offline, or were inspected since then."""
    query = f"SELECT w.id {_WORKERS} AND (NOT {ONLINE} OR w.inspected_at > %s)"
    return set(column(db, query, inspected_since_at))


def list_workers(db: Connection) -> list[FleetWorker]:
    """The fleet, offline workers included. Those of a transient agent leave with it."""
    rows = db.execute(
        f"""
        SELECT w.id, w.name, w.facts::text, w.inspected_at, h.name AS host, h.cluster, h.seen_at,
               h.version AS agent_version, h.transient, {ONLINE} AS online
        {_WORKERS} ORDER BY h.name, w.name
        """
    )
    return [from_json(FleetWorker, row | {"member": _member(row)}) for row in rows]


def _member(row: Mapping[str, Any]) -> Member:
    facts = from_json_text(WorkerFacts, row["facts"])
    return compact(Member(row["id"], row["name"], row["host"], row["cluster"], facts))


def retire_worker(db: Connection, host: str, name: str) -> None:
    """Takes a worker out of the fleet, until its agent registers it again."""
    retired = db.execute(
        """
        UPDATE workers SET retired_at = epoch_now()
        WHERE name = %s AND retired_at IS NULL AND host_id = (SELECT id FROM hosts WHERE name = %s)
        """,
        (name, host),
    )
    if not retired.rowcount:
        raise NotFoundError(f"there is no worker {host}/{name}; see `iofleet workers`")


def retire_host(db: Connection, name: str) -> None:
    """Takes a host and its workers out of the fleet, until its agent registers again."""
    row = db.execute(
        "UPDATE hosts SET retired_at = epoch_now() WHERE name = %s RETURNING id", (name,)
    ).fetchone()
    if row is None:
        raise NotFoundError(f"there is no host {name}; see `iofleet workers`")
    _retire_workers(db, row["id"])


def _retire_workers(db: Connection, host_id: int) -> None:
    db.execute(
        "UPDATE workers SET retired_at = epoch_now() WHERE host_id = %s AND retired_at IS NULL",
        (host_id,),
    )


def list_hosts(db: Connection) -> list[FleetHost]:
    rows = db.execute(
        f"""
        SELECT name, cluster, version AS agent_version, seen_at, {ONLINE} AS online,
               clock_ahead_s, clock_error_s, node_exporter FROM hosts h
        WHERE retired_at IS NULL AND ({ONLINE} OR NOT transient) ORDER BY cluster, name
        """
    )
    return [FleetHost(**row) for row in rows]


def actions_of(db: Connection, clusters: Sequence[str]) -> list[HostActions]:
    """Every host of the clusters by name, with or without workers or actions."""
    rows = db.execute(
        f"""
        SELECT name AS host, {ONLINE} AS online, actions, back_end FROM hosts h
        WHERE cluster = ANY(%s) AND retired_at IS NULL AND ({ONLINE} OR NOT transient) ORDER BY name
        """,
        (list(clusters),),
    )
    return [from_json(HostActions, row) for row in rows]


def count_workers(db: Connection) -> dict[tuple[str, str], int]:
    """By cluster and state."""
    rows = db.execute(
        f"""
        SELECT h.cluster, count(*),
               CASE WHEN NOT {ONLINE} THEN 'offline'
                    WHEN w.id IN (SELECT a.worker_id FROM assignments a
                                  JOIN steps s ON s.id = a.step_id
                                  WHERE s.status = 'running' AND a.outcome IS NULL) THEN 'busy'
                    WHEN w.facts->>'problem' IS NOT NULL THEN 'unusable'
                    ELSE 'ready' END AS state
        {_WORKERS} GROUP BY h.cluster, state
        """
    )
    return {(row["cluster"], row["state"]): row["count"] for row in rows}


def any_fell_silent(db: Connection, members: Sequence[Member], heard_since_at: float) -> bool:
    """Whether an agent that is offline, but has not left, was heard from since then."""
    query = f"""
        SELECT FROM workers w JOIN hosts h ON h.id = w.host_id
        WHERE w.id = ANY(%s) AND h.instance IS NOT NULL AND NOT {ONLINE} AND h.seen_at > %s
    """
    return exists(db, query, [member.id for member in members], heard_since_at)
