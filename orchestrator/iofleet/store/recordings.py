"""What the hosts of a campaign's clusters record about themselves while it runs."""

from __future__ import annotations

import json
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

from iofleet.errors import ForbiddenError
from iofleet.store import host_samples
from iofleet.store.database.pool import (
    Connection,
    column,
    exists,
    from_json,
    insert,
    one,
    to_json,
    update,
)
from iofleet.store.database.signals import host_topic, notify, notify_hosts
from iofleet.store.fleet import ONLINE, Host
from iofleet_agent.contract.back_ends import BackEndState
from iofleet_agent.contract.hosts import HostFacts
from iofleet_agent.contract.messages import Report

# How long a finished campaign waits for the drives' SMART logs.
SMART_WAIT_S = 10
_STOP = "UPDATE recordings SET stopped_at = epoch_now() WHERE stopped_at IS NULL"


@dataclass(frozen=True)
class Recording:
    host: str
    before: HostFacts | None
    after: HostFacts | None


@dataclass(frozen=True)
class BackEndNews:
    """Of a host that is in touch, and has a back end or has yet to say."""

    host: str
    # The back end's id, once the host knows it.
    system: str | None
    # The start of the recording's first sample.
    first_at: float | None
    # In order.
    states: list[BackEndState]


@dataclass(frozen=True)
class LastCheck:
    # When the last step of any kind ended.
    idle_since_at: float | None
    # Of the last step that was to be judged: its test's conditions, and the check's figures.
    expected: list[str]
    figures: dict[str, float]


def ensure(
    db: Connection, campaign_id: str, clusters: Sequence[str], own_hosts: Collection[str]
) -> None:
    """An offline host gets a recording too: its silence shows that the counters are incomplete."""
    unrecorded = """
        SELECT id FROM hosts h
        WHERE cluster = ANY(%s) AND retired_at IS NULL AND (NOT transient OR name = ANY(%s))
          AND NOT EXISTS (SELECT FROM recordings
                          WHERE host_id = h.id AND campaign_id = %s AND stopped_at IS NULL)
        ORDER BY id
    """
    for host_id in column(db, unrecorded, list(clusters), list(own_hosts), campaign_id):
        db.execute(f"{_STOP} AND host_id = %s", (host_id,))
        insert(db, "recordings", {"campaign_id": campaign_id, "host_id": host_id})
        notify(db, host_topic(host_id))


def stop(db: Connection, campaign_id: str) -> None:
    notify_hosts(db, column(db, f"{_STOP} AND campaign_id = %s RETURNING host_id", campaign_id))


def current(db: Connection, host_ids: Sequence[int]) -> dict[int, int]:
    """By the id of each host that has one."""
    rows = db.execute(
        "SELECT id, host_id FROM recordings WHERE host_id = ANY(%s) AND stopped_at IS NULL",
        (list(host_ids),),
    )
    return {row["host_id"]: row["id"] for row in rows}


def add_reports(db: Connection, reports: Sequence[tuple[Host, Report]]) -> None:
    """A restarted agent numbers its samples anew, so they are told apart by their times."""
    samples = [sample for _, report in reports for sample in report.host_samples]
    snapshots = [snapshot for _, report in reports for snapshot in report.snapshots]
    ids = {each.recording for each in samples} | {each.recording for each in snapshots}
    if not ids:
        return
    rows = db.execute(
        """
        SELECT id, host_id FROM recordings WHERE id = ANY(%s::bigint[])
        ORDER BY id FOR NO KEY UPDATE
        """,
        (list(ids),),
    )
    owners = {row["id"]: row["host_id"] for row in rows}
    for host, report in reports:
        own = {s.recording for s in report.host_samples} | {s.recording for s in report.snapshots}
        if any(owners.get(key, host.id) != host.id for key in own):
            raise ForbiddenError(f"the report holds a recording that is not one of {host.name}'s")
    host_samples.add(db, [sample for sample in samples if sample.recording in owners])
    for snapshot in snapshots:
        moment = "before" if snapshot.moment == "before" else "after"
        update(db, "recordings", snapshot.recording, **{moment: to_json(snapshot.facts)})
        if snapshot.moment == "after":
            host_samples.pack(db, snapshot.recording)


def lag_behind(db: Connection, campaign_id: str, until_at: float) -> bool:
    """Whether a host that is in touch has yet to report up to that time."""
    query = f"""
        SELECT FROM recordings r JOIN hosts h ON h.id = r.host_id
        WHERE campaign_id = %s AND stopped_at IS NULL AND {ONLINE}
          AND (before IS NULL OR NOT EXISTS (
              SELECT FROM host_samples WHERE recording_id = r.id AND end_at >= %s
              UNION ALL SELECT FROM host_blocks WHERE recording_id = r.id AND end_at >= %s))
    """
    return exists(db, query, campaign_id, until_at, until_at)


def back_end_news(
    db: Connection, campaign_id: str, since_at: float, *, silent_too: bool = False
) -> list[BackEndNews]:
    """With the readings from that time on. `silent_too` adds hosts that named one and are gone."""
    rows = db.execute(
        f"""
        SELECT h.name, before->'back_end'->>'id' AS system,
            least((SELECT (body->>'start_at')::float8 FROM host_samples WHERE recording_id = r.id
                   ORDER BY end_at LIMIT 1),
                  (SELECT start_at FROM host_blocks WHERE recording_id = r.id
                   ORDER BY end_at LIMIT 1)) AS first_at,
            ARRAY(SELECT bodies FROM host_blocks
                  WHERE recording_id = r.id AND end_at > %(since_at)s ORDER BY end_at) AS blocks,
            ARRAY(SELECT body->>'back_end' FROM host_samples
                  WHERE recording_id = r.id AND end_at > %(since_at)s ORDER BY end_at) AS readings
        FROM recordings r JOIN hosts h ON h.id = r.host_id
        WHERE campaign_id = %(id)s AND stopped_at IS NULL
          AND ({ONLINE} OR %(silent_too)s AND before IS NOT NULL)
          AND (before IS NULL OR before->>'back_end' IS NOT NULL)
        ORDER BY h.name
        """,
        {"id": campaign_id, "since_at": since_at, "silent_too": silent_too},
    )
    news = []
    for row in rows:
        lines = [line for block in row["blocks"] for line in zlib.decompress(block).split(b"\n")]
        # Most of a block is older than is asked for.
        packed = takewhile(lambda body: body["end_at"] > since_at, map(json.loads, reversed(lines)))
        found = [state for body in reversed([*packed]) for state in body.get("back_end", [])]
        found += [state for own in row["readings"] for state in json.loads(own or "[]")]
        states = [from_json(BackEndState, state) for state in found]
        news.append(BackEndNews(row["name"], row["system"], row["first_at"], states))
    return news


def awaits_smart(db: Connection, campaign_id: str) -> bool:
    query = """
        SELECT FROM recordings
        WHERE campaign_id = %s AND after IS NULL AND stopped_at > epoch_now() - %s
          AND before::jsonb @? '$.drives[*].smart ? (@ != null)'
    """
    return exists(db, query, campaign_id, SMART_WAIT_S)


def of_campaign(db: Connection, campaign_id: str) -> list[Recording]:
    """A campaign that was resumed has several for each host, the earliest first."""
    rows = db.execute(
        """
        SELECT coalesce(h.name, r.host_name) AS host, before, after
        FROM recordings r LEFT JOIN hosts h ON h.id = r.host_id
        WHERE campaign_id = %s ORDER BY host, r.id
        """,
        (campaign_id,),
    )
    return [from_json(Recording, row) for row in rows]


def last_back_end_check(db: Connection, campaign_id: str, since_at: float) -> LastCheck:
    """Among the steps that began after that time."""
    query = """
        SELECT (SELECT max(finished_at) FROM steps WHERE campaign_id = %(id)s) AS idle_since_at,
               coalesce(judged.expected, '[]') AS expected,
               coalesce(judged.figures, '{}') AS figures
        FROM (SELECT) once LEFT JOIN (
            SELECT plan->'conditions' AS expected, found->'figures' AS figures
            FROM steps, json_array_elements(summary->'checks') found
            WHERE id IN (SELECT id FROM steps
                         WHERE campaign_id = %(id)s AND started_at > %(since_at)s
                           AND plan->>'kind' != 'prepare' ORDER BY number DESC LIMIT 1)
              AND found->>'name' = 'back_end') judged ON true
    """
    return LastCheck(**one(db.execute(query, {"id": campaign_id, "since_at": since_at})))
