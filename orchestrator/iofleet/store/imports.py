"""The rows of an imported campaign."""

from __future__ import annotations

from collections.abc import Mapping

from psycopg.types.json import Jsonb

from iofleet.importers.campaigns.assembly import Assembly
from iofleet.store import campaigns
from iofleet.store.database.pool import Connection, insert, now, to_json
from iofleet.store.steps import conclusion_columns


def save(db: Connection, assembly: Assembly, tags: Mapping[str, str], token_id: int) -> str:
    """It is dated by its files where they can, so that history and trends are in their order."""
    groups = [step.group for step in assembly.steps]
    started_at = min((each.started_at for each in groups if each.started_at), default=None)
    created_at = started_at or now(db)
    row = campaigns.new_row(assembly.spec, assembly.notes) | {
        "source": "",
        "members": "[]",
        "clusters": [],
        "status": "failed" if assembly.error else "completed",
        "error": assembly.error,
        "token_id": token_id,
        "created_at": created_at,
        "started_at": started_at,
        "finished_at": max((each.finished_at for each in groups if each.finished_at), default=None),
        "tags": Jsonb(dict(tags)),
        "imported": to_json(assembly.imported),
    }
    insert(db, "campaigns", row)
    for number, step in enumerate(assembly.steps, start=1):
        columns = {
            "id": f"{row['id']}-{number}",
            "campaign_id": row["id"],
            "number": number,
            "attempt": 1,
            "plan": to_json(step.plan),
            "shape": to_json(step.shape),
            # A row must have a started_at. Its document shows loaded_at, which is null if unknown.
            "started_at": step.group.started_at or created_at,
            "loaded_at": step.group.started_at,
            "finished_at": step.group.finished_at,
        }
        insert(db, "steps", columns | conclusion_columns(step.conclusion))
    return str(row["id"])
