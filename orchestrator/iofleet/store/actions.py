"""Runs of the hosts' actions: the orders for them, and their results."""

from __future__ import annotations

from iofleet.model.actions import ActionRun
from iofleet.store.database.pool import Connection, from_json

_IN_ORDER = "ORDER BY array_position('{before,fault,after}', role), start_at, turn, host"


def of_step(db: Connection, step_id: str) -> list[ActionRun]:
    """Those that have been ordered so far: its `before` hooks, its faults, its `after` hooks."""
    rows = db.execute(
        f"""
        SELECT name, host, role, affects, result, healed_at FROM action_runs
        WHERE step_id = %s {_IN_ORDER}
        """,
        (step_id,),
    )
    return [from_json(ActionRun, row) for row in rows]
