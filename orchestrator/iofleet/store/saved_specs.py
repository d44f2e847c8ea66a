"""The rows of saved specs."""

from __future__ import annotations

from dataclasses import dataclass

from iofleet.errors import NotFoundError
from iofleet.planning.consent import Consent
from iofleet.specs.schedule import Schedule
from iofleet.store.database.pool import Connection, exists, from_json, insert, to_json, update


@dataclass(frozen=True)
class SavedSpec:
    name: str
    text: str
    # These three outrank the text, as flags do.
    baseline: str | None
    allow_writes: bool
    allow_faults: bool
    schedule: Schedule | None
    consent: Consent
    # Those that it selected when it was saved, if it was held against the fleet.
    clusters: list[str]
    # Its runs are started in this token's name.
    token_id: int
    saved_at: float
    next_at: float | None


def save(db: Connection, saved: SavedSpec) -> None:
    row = vars(saved) | {
        "schedule": saved.schedule and to_json(saved.schedule),
        "consent": to_json(saved.consent),
    }
    changes = ", ".join(f"{name} = excluded.{name}" for name in row)
    insert(db, "saved_specs", row, f"ON CONFLICT (name) DO UPDATE SET {changes}")


def get(db: Connection, name: str) -> SavedSpec:
    row = db.execute("SELECT * FROM saved_specs WHERE name = %s", (name,)).fetchone()
    if row is None:
        raise _not_found(name)
    return from_json(SavedSpec, row)


def list_saved(db: Connection) -> list[SavedSpec]:
    rows = db.execute("SELECT * FROM saved_specs ORDER BY name")
    return [from_json(SavedSpec, row) for row in rows]


def remove(db: Connection, name: str) -> None:
    if not db.execute("DELETE FROM saved_specs WHERE name = %s", (name,)).rowcount:
        raise _not_found(name)


def _not_found(name: str) -> NotFoundError:
    return NotFoundError(f'there is no saved spec "{name}"; see `iofleet spec list`')


def due(db: Connection) -> list[SavedSpec]:
    rows = db.execute("SELECT * FROM saved_specs WHERE next_at <= epoch_now() ORDER BY next_at")
    return [from_json(SavedSpec, row) for row in rows]


def move_on(db: Connection, saved: SavedSpec, next_at: float) -> bool:
    """False if another orchestrator has done so, or the spec has been changed or removed."""
    moved = db.execute(
        "UPDATE saved_specs SET next_at = %s WHERE name = %s AND saved_at = %s AND next_at = %s",
        (next_at, saved.name, saved.saved_at, saved.next_at),
    )
    return bool(moved.rowcount)


def add_run(db: Connection, saved: SavedSpec, campaign_id: str) -> None:
    update(db, "campaigns", campaign_id, saved_spec=saved.name)


def mark_missed(db: Connection, campaign_id: str) -> None:
    update(db, "campaigns", campaign_id, missed=True)


def is_running(db: Connection, name: str) -> bool:
    query = "SELECT FROM campaigns WHERE saved_spec = %s AND status IN ('queued', 'running')"
    return exists(db, query, name)
