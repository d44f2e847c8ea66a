"""What the hosts of a campaign's clusters record about themselves while it runs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from psycopg.rows import tuple_row

from iofleet.errors import ForbiddenError, InputError
from iofleet.model.values import from_base64
from iofleet.store import host_samples
from iofleet.store.database.pool import (
    Connection,
    array_of,
    column,
    exists,
    from_json,
    one,
    to_json,
    update,
)
from iofleet.store.database.signals import notify_hosts
from iofleet.store.fleet import ONLINE, Host
from iofleet.store.host_blocks import Row, readings_of, row_of
from iofleet_agent.contract import counters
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
    """An offline host gets a recording too: its silence shows that the counters are incomplete.

    Of the transient hosts, those count that came with `own_hosts`: storage nodes have no workers.
    """
    unrecorded = """
        SELECT id FROM hosts h
        WHERE cluster = ANY(%s) AND retired_at IS NULL
          AND (NOT transient
               OR token_id IN (SELECT token_id FROM hosts WHERE transient AND name = ANY(%s)))
          AND NOT EXISTS (SELECT FROM recordings
                          WHERE host_id = h.id AND campaign_id = %s AND stopped_at IS NULL)
        ORDER BY id
    """
    if host_ids := column(db, unrecorded, list(clusters), list(own_hosts), campaign_id):
        db.execute(f"{_STOP} AND host_id = ANY(%s)", (host_ids,))
        db.execute(
            "INSERT INTO recordings (campaign_id, host_id) SELECT %s, unnest(%s::bigint[])",
            (campaign_id, host_ids),
        )
        notify_hosts(db, host_ids)


def stop(db: Connection, campaign_id: str) -> None:
    notify_hosts(db, column(db, f"{_STOP} AND campaign_id = %s RETURNING host_id", campaign_id))


def current(db: Connection, host_ids: Sequence[int]) -> dict[int, int]:
    """By the id of each host that has one."""
    rows = db.execute(
        "SELECT id, host_id FROM recordings WHERE host_id = ANY(%s) AND stopped_at IS NULL",
        (list(host_ids),),
    )
    return {row["host_id"]: row["id"] for row in rows}


def running_steps(db: Connection, host_ids: Sequence[int]) -> dict[int, str]:
    """By host id, the step that each records. A host that reads a back end is left out."""
    query = """
        SELECT host_id, s.id FROM recordings r JOIN hosts h ON h.id = host_id
             JOIN steps s ON s.campaign_id = r.campaign_id AND s.status = 'running'
        WHERE host_id = ANY(%s::bigint[]) AND r.stopped_at IS NULL AND h.back_end IS NULL
    """
    return dict(db.cursor(row_factory=tuple_row).execute(query, (array_of(host_ids),)).fetchall())


def add_reports(db: Connection, reports: Sequence[tuple[Host, Report]]) -> None:
    """A restarted agent numbers its samples anew, so they are told apart by their times."""
    rows: list[Row] = []
    claims: set[tuple[int, int]] = set()
    for host, report in reports:
        own = _rows_of(report)
        rows += own
        claims.update([(row.values[0], host.id) for row in own])
        claims.update([(snapshot.recording, host.id) for snapshot in report.snapshots])
    if not claims:
        return
    found = db.cursor(row_factory=tuple_row).execute(
        """
        SELECT id, host_id FROM recordings WHERE id = ANY(%s::bigint[])
        ORDER BY id FOR NO KEY UPDATE
        """,
        (array_of(key for key, _ in claims),),
    )
    owners: dict[int, int] = dict(found.fetchall())
    for key, host_id in claims:
        if owners.get(key, host_id) != host_id:
            name = next(host.name for host, _ in reports if host.id == host_id)
            raise ForbiddenError(f"the report holds a recording that is not one of {name}'s")
    host_samples.add(db, [row for row in rows if row.values[0] in owners])
    for snapshot in (snapshot for _, report in reports for snapshot in report.snapshots):
        moment = "before" if snapshot.moment == "before" else "after"
        update(db, "recordings", snapshot.recording, **{moment: to_json(snapshot.facts)})
        if snapshot.moment == "after":
            host_samples.pack(db, [snapshot.recording])


def _rows_of(report: Report) -> list[Row]:
    try:
        return [row_of(*sample) for sample in counters.split(from_base64(report.host_counters))]
    except ValueError as problem:
        raise InputError(f"a sample of the host's counters: {problem}") from None


def lag_behind(db: Connection, campaign_id: str, until_at: float) -> bool:
    """Whether a host that is in touch has yet to report up to that time."""
    query = f"""
        SELECT FROM recordings r JOIN hosts h ON h.id = r.host_id
        WHERE campaign_id = %s AND stopped_at IS NULL AND {ONLINE}
          AND (before IS NULL OR {host_samples.REACHED_AT} < %s)
    """
    return exists(db, query, campaign_id, until_at)


def back_end_news(
    db: Connection, campaign_id: str, since_at: float, *, silent_too: bool = False
) -> list[BackEndNews]:
    """With the readings from that time on. `silent_too` adds hosts that named one and are gone."""
    rows = db.execute(
        f"""
        SELECT h.name, before->'back_end'->>'id' AS system,
            least((SELECT start_at FROM host_samples WHERE recording_id = r.id
                   ORDER BY end_at LIMIT 1),
                  (SELECT start_at FROM host_blocks WHERE recording_id = r.id
                   ORDER BY end_at LIMIT 1)) AS first_at,
            ARRAY(SELECT reading::text FROM host_blocks, ROWS FROM (
                      json_array_elements(back_end), unnest(back_end_ends_at))
                      WITH ORDINALITY own (reading, came_at, number)
                  WHERE recording_id = r.id AND end_at > %(since_at)s AND came_at > %(since_at)s
                  ORDER BY end_at, number) AS packed,
            ARRAY(SELECT back_end::text FROM host_samples
                  WHERE recording_id = r.id AND end_at > %(since_at)s AND back_end IS NOT NULL
                  ORDER BY end_at) AS readings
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
        lists = [f"[{','.join(row['packed'])}]", *row["readings"]]
        states = [state for own in lists for state in readings_of(own)]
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
