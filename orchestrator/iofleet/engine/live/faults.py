"""A running step's faults: in words, and as the bands of its charts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from iofleet.engine import back_end_health as health
from iofleet.model.actions import ActionRun, first_fault_at
from iofleet.model.values import JsonObject
from iofleet.render.fault_bands import bands_of
from iofleet.store import actions
from iofleet.store.database.pool import Connection


def fault_log(runs: Iterable[ActionRun]) -> list[str]:
    """A line for each thing that has happened, in order. A line never changes."""
    lines = []
    for run in runs:
        if run.role != "fault" or not run.result or not run.result.do:
            continue
        what, undo = f"fault {run.name} on {run.host}", run.result.undo
        lines.append((run.result.do.start_at, f"{what} began"))
        if undo and undo.end_at is not None:
            told = f"could not be undone: {undo.error}" if undo.error else "was undone"
            lines.append((undo.end_at, f"{what} {told}"))
    return [f"{datetime.fromtimestamp(at, UTC):%H:%M:%S} UTC: {line}" for at, line in sorted(lines)]


def in_force(runs: Iterable[ActionRun]) -> list[str]:
    return [
        f"{run.name} on {run.host}"
        for run in runs
        if run.role == "fault" and run.result and run.result.do and not run.result.settled
    ]


@dataclass
class Shading:
    """For one viewer of one step. It asks the readings, since healing is recorded only later."""

    campaign_id: str
    step_id: str
    origin_at: float
    _read_at: float = 0.0
    _lacking_at: set[float] = field(default_factory=set)

    def bands(self, db: Connection, now_at: float) -> list[JsonObject]:
        runs = actions.of_step(db, self.step_id)
        if (began_at := first_fault_at(runs)) is None:
            return []
        since_at, self._read_at = max(began_at, self._read_at - health.RECENT_S), now_at
        for system in health.systems_of(db, self.campaign_id, since_at):
            self._lacking_at |= {state.at for state in system.states if health.lacks_copies(state)}
        return bands_of(runs, self.origin_at, self._lacking_at)
