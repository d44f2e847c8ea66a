"""Work handed to agents, and how it ended.

`busy_until` is the latest time at which an assignment's I/O may still be going on. It is set when
an agent takes the work and cleared only when the agent has seen it end.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from psycopg.rows import tuple_row

from iofleet.planning.jobs import Work
from iofleet.store.database.pool import (
    Connection,
    array_of,
    column,
    exists,
    from_json,
    json_text,
    to_json,
)
from iofleet.store.database.signals import SCHEDULER, notify, notify_hosts
from iofleet.store.fleet import Host
from iofleet_agent.contract.messages import FILL_CHUNK_S, Assignment, Job, Outcome

# Between a job's runtime being up and its last I/O completing.
DRAIN_S = 5


class AssignmentState(NamedTuple):
    """How far one assignment has come."""

    id: int
    worker_id: int
    # When all of its jobs were running.
    first_at: float | None
    last_at: float | None
    host_seen_at: float
    # None until its group's turn comes.
    start_by_at: float | None
    outcome: Outcome | None
    taken: bool = True
    group_name: str | None = None
    delay_s: float = 0.0


def assign(
    db: Connection,
    work: Sequence[Work],
    start_by_at: float | None,
    *,
    campaign_id: str | None = None,
    step_id: str | None = None,
) -> list[int]:
    """Queues the work. What has a delay or no time waits for `release`."""
    rows = db.execute(
        """
        INSERT INTO assignments (campaign_id, step_id, worker_id, host_id, action, body,
                                 group_name, delay_s, start_by_at)
        SELECT %s, %s, worker, host_id, action, body::json, group_name, delay_s,
               CASE WHEN delay_s = 0 THEN %s::float8 END
        FROM unnest(%b::bigint[], %b::text[], %b::text[], %b::text[], %b::float8[])
             WITH ORDINALITY work (worker, action, body, group_name, delay_s, turn)
        JOIN workers ON id = worker ORDER BY turn RETURNING id, host_id, start_by_at
        """,
        (
            campaign_id,
            step_id,
            start_by_at,
            [each.worker_id for each in work],
            [each.assignment.action for each in work],
            [json_text(each.assignment) for each in work],
            [each.group for each in work],
            [float(each.delay_s) for each in work],
        ),
    ).fetchall()
    notify_hosts(db, (row["host_id"] for row in rows if row["start_by_at"] is not None))
    return [row["id"] for row in rows]


def release(db: Connection, step_id: str, delay_s: float, start_by_at: float) -> None:
    """Lets the step's work begin that was held back by no more than `delay_s`."""
    query = """
        UPDATE assignments SET start_by_at = %s
        WHERE step_id = %s AND delay_s <= %s AND start_by_at IS NULL AND outcome IS NULL
        RETURNING host_id
    """
    notify_hosts(db, column(db, query, start_by_at, step_id, delay_s))


class Taken(NamedTuple):
    """The ids of what an agent should be running, and of what it has yet to report as stopped."""

    running: list[int]
    stopped: list[int]


def take_orders(db: Connection, hosts: Sequence[Host]) -> dict[int, Taken]:
    """By host id. No other instance of an agent is ever handed the same work."""
    agents = "unnest(%(hosts)s::bigint[], %(instances)s::text[]) agent (host, instance)"
    # An answer lets the agent go on with a fill, so its renewal waits for a lock and skips none.
    chunk_ends_at = "epoch_now() + %(fill)s + %(drain)s"
    values = {"hosts": [host.id for host in hosts], "instances": [host.instance for host in hosts]}
    db.execute(
        f"""
        WITH renewed AS (
            UPDATE assignments SET busy_until = {chunk_ends_at} WHERE id IN (
                SELECT id FROM assignments JOIN {agents} ON host_id = host AND taken_by = instance
                WHERE outcome IS NULL AND NOT stopped AND action NOT IN ('inspect', 'load')
                ORDER BY id FOR NO KEY UPDATE OF assignments))
        UPDATE assignments a SET taken_by = due.instance, busy_until = CASE action
            WHEN 'load' THEN start_by_at + (body->>'runtime_s')::int + %(drain)s
            WHEN 'inspect' THEN NULL
            ELSE {chunk_ends_at} END
        FROM (
            SELECT id, instance FROM assignments JOIN {agents} ON host_id = host
            WHERE outcome IS NULL AND NOT stopped AND taken_by IS NULL AND start_by_at > epoch_now()
            FOR NO KEY UPDATE OF assignments SKIP LOCKED) due
        WHERE a.id = due.id
        """,
        values | {"drain": DRAIN_S, "fill": 2 * FILL_CHUNK_S},
    )
    rows = db.cursor(binary=True, row_factory=tuple_row).execute(
        f"""
        SELECT host_id, array_agg(DISTINCT id) FILTER (WHERE NOT stopped),
               array_agg(DISTINCT id) FILTER (WHERE stopped)
        FROM assignments JOIN {agents} ON host_id = host AND taken_by = instance
        WHERE outcome IS NULL OR presumed GROUP BY host_id
        """,
        values,
    )
    taken = {key: Taken(running or [], stopped or []) for key, running, stopped in rows.fetchall()}
    return {host.id: taken.get(host.id) or Taken([], []) for host in hosts}


def bodies(db: Connection, ids: Sequence[int]) -> dict[int, Assignment]:
    """An inspection that was forgotten just now is missing."""
    if not ids:
        return {}
    query = "SELECT id, start_by_at, body FROM assignments WHERE id = ANY(%b::bigint[])"
    return {
        row["id"]: from_json(Assignment, row.pop("body") | row)
        for row in db.execute(query, (list(ids),)).fetchall()
    }


def stop(db: Connection, ids: Sequence[int]) -> None:
    """Calls work off. What no agent has taken yet ends here."""
    query = """
        UPDATE assignments SET stopped = true, outcome = CASE WHEN taken_by IS NULL
            THEN json_build_object('assignment', id, 'status', 'stopped') END
        WHERE id IN (SELECT id FROM assignments WHERE id = ANY(%s) AND outcome IS NULL
                     ORDER BY id FOR NO KEY UPDATE)
        RETURNING host_id
    """
    notify_hosts(db, column(db, query, list(ids)))


def presume_lost(db: Connection, ids: Sequence[int], reason: str) -> None:
    """Ends work for which no outcome came. Its `busy_until` stands until one does."""
    stop(db, ids)
    db.execute(
        """
        UPDATE assignments SET presumed = true, outcome = json_build_object(
            'assignment', id, 'status', 'lost', 'error', %s::text, 'may_still_run', true)
        WHERE id = ANY(%s) AND outcome IS NULL
        """,
        (reason, list(ids)),
    )
    notify(db, SCHEDULER)


def abandon(db: Connection, host_id: int, *, unless_taken_by: str, reason: str) -> None:
    """Ends the work that an agent which is now gone had taken."""
    query = "SELECT id FROM assignments WHERE host_id = %s AND outcome IS NULL AND taken_by <> %s"
    if ids := column(db, query, host_id, unless_taken_by):
        presume_lost(db, ids, reason)


class Reported(NamedTuple):
    """What a report on an assignment is checked against."""

    host_id: int | None
    step_id: str | None
    start_by_at: float | None
    last_at: float | None
    rolled_up: bool


def lock_reported(db: Connection, ids: Iterable[int]) -> dict[int, Reported]:
    rows = db.cursor(binary=True, row_factory=tuple_row).execute(
        """
        SELECT id, host_id, step_id, start_by_at, last_at, intervals IS NOT NULL
        FROM assignments WHERE id = ANY(%s::bigint[]) ORDER BY id FOR NO KEY UPDATE
        """,
        (array_of(ids),),
    )
    return {row[0]: Reported._make(row[1:]) for row in rows.fetchall()}


def record_outcomes(db: Connection, outcomes: Sequence[Outcome]) -> None:
    """The agent's first outcome stands. A later one tells that the job has been seen to end."""
    if outcomes:
        db.cursor().executemany(
            """
            UPDATE assignments SET presumed = false,
                outcome = CASE WHEN outcome IS NULL OR presumed THEN %s ELSE outcome END,
                busy_until = CASE WHEN %s THEN busy_until END
            WHERE id = %s
            """,
            [(to_json(replace(o, facts=None)), o.may_still_run, o.assignment) for o in outcomes],
        )


def progress_of_step(db: Connection, step_id: str) -> list[AssignmentState]:
    return _progress(db, "a.step_id = %s", step_id)


def cohorts_of_step(db: Connection, step_id: str) -> list[AssignmentState]:
    """A few states that stand for all: of those at the same stage, the hindmost and the foremost.

    They have the id 0, and of an outcome only its status. The assignments on hosts that one of
    the step's faults can affect stand for themselves.
    """
    rows = db.cursor(binary=True, row_factory=tuple_row).execute(
        """
        SELECT CASE WHEN apart THEN a.id ELSE 0 END, CASE WHEN apart THEN worker_id ELSE 0 END,
               start_by_at, outcome->>'status', taken_by IS NOT NULL, group_name, delay_s,
               min(first_at), min(last_at), min(seen), max(first_at), max(last_at), max(seen)
        FROM assignments a LEFT JOIN (
            SELECT id, coalesce(seen_at, 0) AS seen, name = ANY(ARRAY(
                SELECT unnest(affects) FROM action_runs WHERE step_id = %(step)s)) AS apart
            FROM hosts) h ON h.id = a.host_id
        WHERE step_id = %(step)s GROUP BY 1, 2, 3, 4, 5, 6, 7, first_at IS NULL, last_at IS NULL
        """,
        {"step": step_id},
    )
    return [
        AssignmentState(
            key,
            worker,
            first_at,
            last_at,
            seen_at or 0.0,
            by_at,
            status and Outcome(key, status),
            taken,
            group,
            delay_s,
        )
        for key, worker, by_at, status, taken, group, delay_s, *times in rows.fetchall()
        for first_at, last_at, seen_at in dict.fromkeys([tuple(times[:3]), tuple(times[3:])])
    ]


def unended_of_step(db: Connection, step_id: str) -> list[int]:
    return column(db, "SELECT id FROM assignments WHERE step_id = %s AND outcome IS NULL", step_id)


def _progress(db: Connection, condition: str, value: object) -> list[AssignmentState]:
    """There may be thousands, so only their outcomes are validated."""
    rows = db.cursor(binary=True, row_factory=tuple_row).execute(
        f"""
        SELECT a.id, a.worker_id, a.first_at, a.last_at, coalesce(h.seen_at, 0), a.start_by_at,
               a.outcome, a.taken_by IS NOT NULL, a.group_name, a.delay_s
        FROM assignments a LEFT JOIN hosts h ON h.id = a.host_id WHERE {condition} ORDER BY a.id
        """,
        (value,),
    )
    return [
        AssignmentState._make(
            row if row[6] is None else (*row[:6], from_json(Outcome, row[6]), *row[7:])
        )
        for row in rows.fetchall()
    ]


def jobs_of_step(
    db: Connection, step_id: str, host_ids: list[int] | None = None
) -> dict[int, list[Job]]:
    """By assignment."""
    if host_ids is None:
        return _jobs(db, "step_id = %s", step_id)
    workers = "ARRAY(SELECT id FROM workers WHERE host_id = ANY(%s))"
    return _jobs(db, f"step_id = %s AND worker_id = ANY({workers})", step_id, host_ids)


def jobs_of(db: Connection, ids: Sequence[int]) -> dict[int, list[Job]]:
    return _jobs(db, "id = ANY(%s)", list(ids))


def _jobs(db: Connection, condition: str, *values: object) -> dict[int, list[Job]]:
    """Those whose jobs are the same share one list."""
    query = f"SELECT id, (body->'jobs')::text AS jobs FROM assignments WHERE {condition}"
    parsed = cache(lambda text: from_json(list[Job], json.loads(text)))
    return {row["id"]: parsed(row["jobs"]) for row in db.execute(query, values)}


def awaited_of_step(db: Connection, step_id: str) -> list[int]:
    """Those whose agents have yet to say how they ended."""
    query = "SELECT id FROM assignments WHERE step_id = %s AND (outcome IS NULL OR presumed)"
    return column(db, query, step_id)


def any_io(db: Connection, campaign_id: str) -> bool:
    """A scan is a part of the checks, and no load."""
    query = """
        SELECT FROM assignments WHERE campaign_id = %s AND last_at IS NOT NULL AND action <> 'scan'
    """
    return exists(db, query, campaign_id)


def _inspections(which: str | list[int]) -> str:
    """Those of a campaign, or those with the ids."""
    return "campaign_id = %s AND step_id IS NULL" if isinstance(which, str) else "id = ANY(%s)"


def has_inspection(db: Connection, campaign_id: str) -> bool:
    return exists(db, f"SELECT FROM assignments WHERE {_inspections(campaign_id)}", campaign_id)


def awaits_inspections(db: Connection, which: str | list[int]) -> bool:
    pending = "outcome IS NULL AND start_by_at >= (SELECT epoch_now())"
    return exists(db, f"SELECT FROM assignments WHERE {_inspections(which)} AND {pending}", which)


def prolong_inspection(db: Connection, campaign_id: str, until_at: float) -> None:
    query = f"""
        UPDATE assignments SET start_by_at = %s WHERE id IN (
            SELECT id FROM assignments WHERE {_inspections(campaign_id)}
            AND outcome IS NULL AND start_by_at < %s ORDER BY id FOR NO KEY UPDATE)
        RETURNING host_id
    """
    notify_hosts(db, column(db, query, until_at, campaign_id, until_at))


def unanswered_inspections(db: Connection, which: str | list[int]) -> dict[int, str | None]:
    """By worker id, with the agent's reason if it gave one."""
    query = f"""
        SELECT worker_id, outcome->>'error' AS error FROM assignments
        WHERE {_inspections(which)} AND outcome->>'status' IS DISTINCT FROM 'finished'
    """
    return {row["worker_id"]: row["error"] for row in db.execute(query, (which,))}


def forget_inspection(db: Connection, which: str | list[int]) -> None:
    """It has served its purpose. The agents stop what they still run of it."""
    query = f"""
        WITH gone AS (
            DELETE FROM assignments WHERE id IN (
                SELECT id FROM assignments WHERE {_inspections(which)} ORDER BY id FOR UPDATE)
            RETURNING host_id, outcome IS NULL AS running)
        SELECT DISTINCT host_id FROM gone WHERE running
    """
    notify_hosts(db, column(db, query, which))
