"""Runs of the hosts' actions: the orders for them, and their results.

A run is open from when an agent takes it until that agent says that nothing is left to put back,
or somebody releases it. No length of silence closes one that has an undo.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from iofleet.model.actions import ActionRun, Role
from iofleet.model.grouping import grouped
from iofleet.store.database.pool import Connection, column, from_json, insert, to_json, update
from iofleet.store.database.signals import SCHEDULER, notify, notify_hosts
from iofleet.store.fleet import Host
from iofleet_agent.contract.actions import ActionOrder, ActionResult

ORDER = "array_position('{before,fault,after}', role), start_at, turn, host"
_LIVE = "NOT settled AND released_at IS NULL"
OPEN = f"{_LIVE} AND taken_by IS NOT NULL"
_REFUSED = "json_build_object('id', id, 'revision', 0, 'refusal', %s::text, 'settled', true)"


@dataclass(frozen=True, kw_only=True)
class Order:
    """What is asked of a host."""

    role: Role
    # Its place among the step's actions of that role. A hook's hosts share one.
    turn: int
    name: str
    host: str
    affects: list[str]
    has_undo: bool
    timeout_s: float
    start_at: float
    start_by_at: float
    hold_s: float


@dataclass(frozen=True, kw_only=True)
class ActionState(Order):
    """How far it has come."""

    id: str
    taken: bool
    called_off_at: float | None
    result: ActionResult | None
    # It is settled or released.
    closed: bool


@dataclass(frozen=True)
class Hold:
    """An open run with an undo, which keeps every other campaign off its campaign's clusters."""

    campaign_id: str
    clusters: list[str]
    name: str
    host: str
    result: ActionResult | None
    # Its undo has failed, or is overdue. Otherwise it is a running step's, and all is well.
    stuck: bool


def of_step(db: Connection, step_id: str) -> list[ActionRun]:
    """Those that have been ordered so far: its `before` hooks, its faults, its `after` hooks."""
    rows = db.execute(
        f"""
        SELECT name, host, role, affects, result, healed_at FROM action_runs
        WHERE step_id = %s ORDER BY {ORDER}
        """,
        (step_id,),
    )
    return [from_json(ActionRun, row) for row in rows]


def progress_of_step(db: Connection, step_id: str) -> list[ActionState]:
    rows = db.execute(
        f"""
        SELECT *, taken_by IS NOT NULL AS taken, NOT ({_LIVE}) AS closed FROM action_runs
        WHERE step_id = %s ORDER BY {ORDER}
        """,
        (step_id,),
    )
    return [from_json(ActionState, row) for row in rows]


def new_id() -> str:
    return secrets.token_hex(16)


def add(db: Connection, campaign_id: str, step_id: str, order: Order, refusal: str | None) -> None:
    """With a refusal it is only put on record, and no agent hears of it."""
    run_id = new_id()
    row = vars(order) | {"id": run_id, "campaign_id": campaign_id, "step_id": step_id}
    insert(db, "action_runs", row)
    if refusal:
        refuse(db, [run_id], refusal)
        return
    query = """
        UPDATE action_runs r SET host_id = h.id FROM hosts h
        WHERE r.id = %s AND h.name = r.host RETURNING h.id
    """
    notify_hosts(db, column(db, query, run_id))


def refuse(db: Connection, ids: Sequence[str], reason: str) -> None:
    """Settles those of them that no agent has taken."""
    db.execute(
        f"""
        UPDATE action_runs SET settled = true, result = {_REFUSED}
        WHERE id = ANY(%s) AND taken_by IS NULL AND NOT settled
        """,
        (reason, list(ids)),
    )


def call_off(db: Connection, ids: Sequence[str]) -> None:
    """What has not begun never will, and the rest is undone now."""
    query = f"""
        UPDATE action_runs SET called_off_at = epoch_now()
        WHERE id = ANY(%s) AND {_LIVE} AND called_off_at IS NULL RETURNING host_id
    """
    notify_hosts(db, column(db, query, list(ids)))
    refuse(db, ids, "it was called off")


def close_step(db: Connection, step_id: str) -> None:
    """From now on only what has an undo stays open."""
    call_off(db, column(db, f"SELECT id FROM action_runs WHERE step_id = %s AND {_LIVE}", step_id))
    _release(db, "step_id = %s AND NOT has_undo", step_id)


def release(db: Connection, campaign_id: str) -> int:
    """How many were open."""
    return _release(db, "campaign_id = %s", campaign_id)


def _release(db: Connection, condition: str, value: str) -> int:
    query = f"""
        UPDATE action_runs SET released_at = epoch_now() WHERE {condition} AND {OPEN}
        RETURNING host_id
    """
    host_ids = column(db, query, value)
    notify_hosts(db, host_ids)
    return len(host_ids)


def take_orders(db: Connection, hosts: Sequence[Host]) -> dict[int, list[ActionOrder]]:
    """By host id. What one instance took, a later one gets only as called off."""
    instances = {host.id: host.instance for host in hosts}
    rows = db.execute(
        f"""
        SELECT id, host_id, name, start_at, start_by_at, hold_s, taken_by, called_off_at
        FROM action_runs WHERE host_id = ANY(%s) AND {_LIVE} ORDER BY {ORDER}
        """,
        (list(instances),),
    ).fetchall()
    taken = []
    for row in rows:
        instance = instances[row["host_id"]]
        if row["taken_by"] is None and not _take(db, row["id"], instance):
            continue
        called_off = row["called_off_at"] is not None or row["taken_by"] not in (None, instance)
        times = row["start_at"], row["start_by_at"], row["hold_s"]
        taken.append((row["host_id"], ActionOrder(row["id"], row["name"], *times, called_off)))
    by_host = grouped(taken, lambda pair: pair[0])
    return {host_id: [order for _, order in own] for host_id, own in by_host.items()}


def _take(db: Connection, run_id: str, instance: str | None) -> bool:
    query = """
        UPDATE action_runs SET taken_by = %s
        WHERE id = %s AND taken_by IS NULL AND NOT settled AND start_by_at > epoch_now()
    """
    return bool(db.execute(query, (instance, run_id)).rowcount)


def lock_reported(db: Connection, ids: Iterable[str]) -> dict[str, tuple[int, ActionResult | None]]:
    """By id, the host of each that an agent has taken, and its result so far."""
    rows = db.execute(
        """
        SELECT id, host_id, result FROM action_runs WHERE id = ANY(%s) AND taken_by IS NOT NULL
        ORDER BY id FOR NO KEY UPDATE
        """,
        (list(ids),),
    )
    return {
        row["id"]: (row["host_id"], row["result"] and from_json(ActionResult, row["result"]))
        for row in rows
    }


def record_result(db: Connection, host_id: int, result: ActionResult) -> None:
    # Its workers file may have gained an undo since the order was made.
    left_undone = bool(result.do and result.do.end_at is not None and not result.settled)
    db.execute(
        """
        UPDATE action_runs SET result = %s, revision = %s, settled = %s, has_undo = has_undo OR %s
        WHERE id = %s
        """,
        (to_json(result), result.revision, result.settled, left_undone, result.id),
    )
    if result.settled:
        notify_hosts(db, [host_id])
    notify(db, SCHEDULER)


def record_healing(db: Connection, run_id: str, healed_at: float | None) -> None:
    update(db, "action_runs", run_id, healed_at=healed_at)


def holds(db: Connection, campaign_id: str | None = None) -> list[Hold]:
    """Of one campaign, or of all.

    A step whose orchestrator is gone for good never closes, so time alone can make a run stuck.
    """
    rows = db.execute(
        f"""
        SELECT r.campaign_id, c.clusters, r.name, r.host, r.result,
               s.status <> 'running' OR r.result->'undo'->>'error' IS NOT NULL
                   OR epoch_now() > r.start_by_at + r.hold_s + 2 * r.timeout_s + 60 AS stuck
        FROM action_runs r JOIN campaigns c ON c.id = r.campaign_id JOIN steps s ON s.id = r.step_id
        WHERE {OPEN} AND has_undo AND r.campaign_id = coalesce(%s, r.campaign_id) ORDER BY {ORDER}
        """,
        (campaign_id,),
    )
    return [from_json(Hold, row) for row in rows]
