"""The rows of campaigns and their events. With those of its steps, a campaign's whole state."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from psycopg.types.json import Jsonb

from iofleet.errors import ConflictError, NotFoundError
from iofleet.model.campaign import Campaign, CampaignStatus, Event
from iofleet.model.comparison import Comparison
from iofleet.model.members import Member, compact
from iofleet.model.spec import Spec
from iofleet.specs.tags import checked_tags
from iofleet.store.database.pool import (
    Connection,
    column,
    exists,
    from_json,
    from_json_text,
    insert,
    large_json,
    now,
    one,
    to_json,
    update,
)
from iofleet.store.database.signals import SCHEDULER, notify
from iofleet_agent.contract import VERSION


@dataclass(frozen=True)
class Receipt:
    """Who asked for a campaign, and with what."""

    token_id: int
    source: str
    request_digest: bytes
    idempotency_key: str | None


_KEY_TAKEN = "that Idempotency-Key was used for another request; send a new one"
_CAMPAIGN = ", ".join(name for name in Campaign.__annotations__ if name != "members")
# A running campaign is read many times a second, and may have thousands of members. The lists
# that were read last are kept by their hashes, up to this many lists and members.
_KEPT_LISTS, _KEPT_MEMBERS = 32, 15_000
_kept: dict[int, list[Member]] = {}
_reading = threading.Lock()


@dataclass(frozen=True)
class Standing:
    """All that a tick needs of a campaign which has no step running."""

    status: CampaignStatus
    clusters: list[str]
    queued_at: float
    cancelled_at: float | None


def _members(db: Connection, campaign_id: str, key: int, count: int) -> list[Member] | None:
    """Those with that hash; None if they have been replaced meanwhile."""
    if (members := _kept.get(key)) is not None:
        return _keep(key, members)
    # As rows, since a list takes twice its size to parse, and a connection's buffer never shrinks.
    query = """
        SELECT json_array_elements(members)::text FROM campaigns WHERE id = %s AND members_hash = %s
    """
    # Several threads may have missed the same list.
    with _reading:
        members = _kept.get(key) or [
            compact(from_json_text(Member, text)) for text in column(db, query, campaign_id, key)
        ]
        return _keep(key, members) if len(members) == count else None


def _keep(key: int, members: list[Member]) -> list[Member]:
    """Threads only ever swap `_kept` whole."""
    global _kept
    newest, room = {key: members}, _KEPT_MEMBERS - len(members)
    for other, some in _kept.items():
        if other != key and len(some) <= room and len(newest) < _KEPT_LISTS:
            newest[other], room = some, room - len(some)
    _kept = newest
    return list(members)


def new_row(spec: Spec, notes: list[str]) -> dict[str, object]:
    named = {"id": secrets.token_hex(6), "name": spec.name, "version": VERSION}
    return named | {"spec": to_json(spec), "notes": to_json(notes), "tags": Jsonb(spec.tags)}


def create(
    db: Connection, spec: Spec, members: list[Member], notes: list[str], receipt: Receipt
) -> str:
    """The new campaign's id, or that of a repeat of the request which got there first.

    The spec's baseline, if it has one, is a campaign's id by now.
    """
    taken = "ON CONFLICT (token_id, idempotency_key) DO NOTHING RETURNING id"
    columns = {
        "members": large_json(members, list[Member]),
        "clusters": sorted({member.cluster for member in members}),
        "baseline_id": spec.baseline,
    }
    row = insert(db, "campaigns", new_row(spec, notes) | vars(receipt) | columns, taken).fetchone()
    notify(db, SCHEDULER)
    if campaign_id := row["id"] if row else find_by_key(db, receipt):
        return str(campaign_id)
    raise ConflictError(_KEY_TAKEN)


def find_by_key(db: Connection, receipt: Receipt) -> str | None:
    """The id of the campaign that this request has made before, by its idempotency key."""
    row = db.execute(
        "SELECT id, request_digest FROM campaigns WHERE token_id = %s AND idempotency_key = %s",
        (receipt.token_id, receipt.idempotency_key),
    ).fetchone()
    if row and row["request_digest"] != receipt.request_digest:
        raise ConflictError(_KEY_TAKEN)
    return row["id"] if row else None


def get(db: Connection, campaign_id: str) -> Campaign:
    query = f"SELECT {_CAMPAIGN}, members_hash, member_count FROM campaigns WHERE id = %s"
    while row := db.execute(query, (campaign_id,)).fetchone():
        members = _members(db, campaign_id, row["members_hash"], row["member_count"])
        if members is not None:
            return replace(from_json(Campaign, row | {"members": []}), members=members)
    raise NotFoundError(f'there is no campaign "{campaign_id}"; see `iofleet list`')


def retag(db: Connection, campaign_id: str, changes: Mapping[str, str | None]) -> None:
    """None takes a tag off."""
    db.execute("SELECT FROM campaigns WHERE id = %s FOR NO KEY UPDATE", (campaign_id,))
    merged = {**get(db, campaign_id).tags, **changes}
    tags = checked_tags({key: value for key, value in merged.items() if value is not None})
    update(db, "campaigns", campaign_id, tags=Jsonb(tags))


def active_ids(db: Connection, since_at: float) -> list[str]:
    """Those that the scheduler is to advance: the running ones first, then the queue in order."""
    query = """
        SELECT id FROM campaigns
        WHERE status IN ('queued', 'running') AND (queued_at >= %s OR cancelled_at IS NOT NULL)
        ORDER BY status = 'queued', queued_at
    """
    return column(db, query, since_at)


def is_active(db: Connection, campaign_id: str) -> bool:
    query = "SELECT FROM campaigns WHERE id = %s AND status IN ('queued', 'running')"
    return exists(db, query, campaign_id)


def is_restored(db: Connection, campaign_id: str) -> bool:
    """Whether it came from an archive."""
    return exists(db, "SELECT FROM campaigns WHERE id = %s AND restored", campaign_id)


def lock_active(db: Connection, campaign_id: str, *, wait: bool = False) -> Standing | None:
    """None if it has ended or, unless we `wait`, if someone else is advancing it."""
    row = db.execute(
        f"""
        SELECT status, clusters, queued_at, cancelled_at FROM campaigns
        WHERE id = %s AND status IN ('queued', 'running')
        FOR NO KEY UPDATE {"" if wait else "SKIP LOCKED"}
        """,
        (campaign_id,),
    ).fetchone()
    return Standing(**row) if row else None


def queued_ahead(db: Connection, campaign: Standing, since_at: float) -> bool:
    query = """
        SELECT FROM campaigns
        WHERE status = 'queued' AND queued_at >= %s AND queued_at < %s AND clusters && %s
    """
    return exists(db, query, since_at, campaign.queued_at, campaign.clusters)


def request_cancel(db: Connection, campaign_id: str) -> None:
    db.execute(
        """
        UPDATE campaigns SET cancelled_at = coalesce(cancelled_at, epoch_now())
        WHERE id = %s AND status IN ('queued', 'running')
        """,
        (campaign_id,),
    )
    notify(db, SCHEDULER)


def requeue(db: Connection, campaign_id: str, since_at: float) -> None:
    """Takes up a campaign that ended early, or that nobody is advancing."""
    db.execute(
        """
        UPDATE campaigns SET status = 'queued', queued_at = epoch_now(), error = NULL,
            refused = false, cancelled_at = NULL, finished_at = NULL
        WHERE id = %s AND (status IN ('failed', 'cancelled')
                           OR status IN ('queued', 'running') AND queued_at < %s)
        """,
        (campaign_id, since_at),
    )
    notify(db, SCHEDULER)


def mark_running(db: Connection, campaign_id: str) -> None:
    db.execute(
        """
        UPDATE campaigns SET status = 'running', inspected = false,
            started_at = coalesce(started_at, epoch_now())
        WHERE id = %s
        """,
        (campaign_id,),
    )


def save_members(db: Connection, campaign_id: str, members: Sequence[Member]) -> None:
    update(db, "campaigns", campaign_id, inspected=True, members=large_json(members, list[Member]))


def set_clusters(db: Connection, campaign_id: str, clusters: list[str]) -> None:
    update(db, "campaigns", campaign_id, clusters=clusters)


def save_spec(db: Connection, campaign_id: str, spec: Spec, notes: list[str]) -> None:
    update(db, "campaigns", campaign_id, spec=to_json(spec), notes=to_json(notes))


def save_comparison(db: Connection, campaign_id: str, comparison: Comparison | None) -> None:
    update(db, "campaigns", campaign_id, comparison=comparison and to_json(comparison))


def finish(
    db: Connection, campaign_id: str, status: CampaignStatus, error: str | None, *, refused: bool
) -> None:
    ending = {"status": status, "error": error, "refused": refused, "finished_at": now(db)}
    update(db, "campaigns", campaign_id, **ending)
    notify(db, SCHEDULER)


def source_of(db: Connection, campaign_id: str) -> str:
    """The spec's text, as it was sent."""
    row = one(db.execute("SELECT source FROM campaigns WHERE id = %s", (campaign_id,)))
    return str(row["source"])


def stored_comparison(db: Connection, campaign_id: str) -> Comparison | None:
    row = one(db.execute("SELECT comparison FROM campaigns WHERE id = %s", (campaign_id,)))
    return from_json(Comparison, row["comparison"]) if row["comparison"] else None


def post_event(db: Connection, campaign_id: str, text: str) -> Event:
    """What someone did to the system meanwhile. It is timed on the clock of the samples."""
    status = get(db, campaign_id).status
    if status != "running":
        raise ConflictError(f"campaign {campaign_id} is {status}; only a running one takes events")
    row = {"campaign_id": campaign_id, "text": text}
    return Event(**one(insert(db, "events", row, "RETURNING at, text")))


def events_of(db: Connection, campaign_id: str, since_at: float = 0.0) -> list[Event]:
    rows = db.execute(
        "SELECT at, text FROM events WHERE campaign_id = %s AND at >= %s ORDER BY at",
        (campaign_id, float(since_at)),
    )
    return [Event(**row) for row in rows]
