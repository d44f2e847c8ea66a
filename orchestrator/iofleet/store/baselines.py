"""Names for the campaigns that others are held to."""

from __future__ import annotations

from pydantic import BaseModel

from iofleet.errors import InputError, NotFoundError
from iofleet.model.values import Time
from iofleet.store.database.pool import Connection, column, insert, one


class Baseline(BaseModel):
    name: str
    campaign_id: str
    campaign_name: str
    created_at: Time


def list_baselines(db: Connection) -> list[Baseline]:
    rows = db.execute(
        """
        SELECT b.name, b.campaign_id, c.name AS campaign_name, c.created_at
        FROM baselines b JOIN campaigns c ON c.id = b.campaign_id ORDER BY b.name
        """
    )
    return [Baseline(**row) for row in rows]


def names_of(db: Connection, campaign_id: str) -> list[str]:
    query = "SELECT name FROM baselines WHERE campaign_id = %s ORDER BY name"
    return column(db, query, campaign_id)


def remove_baseline(db: Connection, name: str) -> None:
    if not db.execute("DELETE FROM baselines WHERE name = %s", (name,)).rowcount:
        raise NotFoundError(f'there is no baseline "{name}"; see `iofleet baseline list`')


def set_baseline(db: Connection, name: str, campaign_id: str) -> Baseline:
    if not name.strip():
        raise InputError("a baseline needs a name, such as main")
    moved = "ON CONFLICT (name) DO UPDATE SET campaign_id = excluded.campaign_id"
    insert(db, "baselines", {"name": name, "campaign_id": campaign_id}, moved)
    return next(each for each in list_baselines(db) if each.name == name)


def campaign_id_of(db: Connection, id_or_baseline: str) -> str | None:
    query = """
        SELECT coalesce((SELECT id FROM campaigns WHERE id = %(it)s),
                        (SELECT campaign_id FROM baselines WHERE name = %(it)s)) AS id
    """
    return one(db.execute(query, {"it": id_or_baseline}))["id"] or None
