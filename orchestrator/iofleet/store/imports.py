"""The rows of an imported campaign."""

from __future__ import annotations

import secrets
from collections.abc import Mapping

from iofleet.importers.campaigns.assembly import Assembly
from iofleet.store.database.pool import Connection, now, to_json
from iofleet_agent.contract import VERSION


def save(db: Connection, assembly: Assembly, tags: Mapping[str, str], token_id: int) -> str:
    """It is dated by its files where they can, so that history and trends are in their order."""
    campaign_id, steps = secrets.token_hex(6), assembly.steps
    started_at = min((step.started_at for step in steps if step.started_at), default=None)
    created_at = started_at or now(db)
    db.execute(
        """
        INSERT INTO campaigns (id, name, version, source, spec, members, clusters, notes, status,
            error, token_id, created_at, started_at, finished_at, tags, imported)
        VALUES (%s, %s, %s, '', %s, '[]', '{}', %s, %s, %s, %s, %s, %s, %s, %s::jsonb, %s)
        """,
        (
            campaign_id,
            assembly.spec.name,
            VERSION,
            to_json(assembly.spec),
            to_json(assembly.notes),
            "failed" if assembly.error else "completed",
            assembly.error,
            token_id,
            created_at,
            started_at,
            max((step.finished_at for step in steps if step.finished_at), default=None),
            to_json(dict(tags)),
            to_json(assembly.imported),
        ),
    )
    # A row must have a started_at. Its document shows loaded_at, which is null if unknown.
    db.cursor().executemany(
        """
        INSERT INTO steps (id, campaign_id, number, attempt, plan, shape, status, error,
            started_at, loaded_at, finished_at, summary, breakdown)
        VALUES (%s, %s, %s, 1, %s, %s, %s, %s, %s, %s, %s, %s, %s)
        """,
        [
            (
                f"{campaign_id}-{number}",
                campaign_id,
                number,
                to_json(step.plan),
                to_json(step.shape),
                step.conclusion.status,
                step.conclusion.error,
                step.started_at or created_at,
                step.started_at,
                step.finished_at,
                to_json(step.conclusion.summary),
                to_json(step.conclusion.breakdown),
            )
            for number, step in enumerate(steps, start=1)
        ],
    )
    return campaign_id
