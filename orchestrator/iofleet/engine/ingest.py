"""Takes in what agents report. Sending a report twice changes nothing."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence

from iofleet.errors import ForbiddenError, InputError
from iofleet.store import assignments, fleet, recordings
from iofleet.store.database.pool import Connection
from iofleet_agent.contract import histogram
from iofleet_agent.contract.messages import Flow, Outcome, Report, Sample

_COLUMNS = {
    "assignment_id": "bigint",
    "sequence": "integer",
    "start_at": "float8",
    "end_at": "float8",
    "own_s": "float8",
    "cpu_ms": "bigint",
    "ramping": "boolean",
    "read_ios": "bigint",
    "read_bytes": "bigint",
    "read_latency_ns": "float8",
    "read_histogram": "bytea",
    "write_ios": "bigint",
    "write_bytes": "bigint",
    "write_latency_ns": "float8",
    "write_histogram": "bytea",
}
_NO_FLOW = Flow(0, 0, 0, "")
# A sample's times are on our own clock; this only keeps nonsense from sizing a series.
_SLACK_S = 24 * 3600


def ingest(db: Connection, reports: Sequence[tuple[fleet.Host, Report]]) -> None:
    """All of them, or none."""
    all_samples = [sample for _, report in reports for sample in report.samples]
    outcomes = [outcome for _, report in reports for outcome in report.outcomes]
    ids = {s.assignment for s in all_samples} | {o.assignment for o in outcomes}
    rows = db.execute(
        """
        SELECT id, host_id, coalesce(start_by_at, epoch_now()) AS start_by_at,
               epoch_now() AS now_at, intervals IS NOT NULL AS rolled_up
        FROM assignments WHERE id = ANY(%s::bigint[]) ORDER BY id FOR NO KEY UPDATE
        """,
        (list(ids),),
    )
    # An id that is missing here was deleted with its campaign, and what remains of it is dropped.
    known = {row["id"]: row for row in rows}
    for host, report in reports:
        own = {s.assignment for s in report.samples} | {o.assignment for o in report.outcomes}
        if any(known[key]["host_id"] != host.id for key in own if key in known):
            raise ForbiddenError(f"the report holds an assignment that is not one of {host.name}'s")
    # What comes for a step that has been rolled up was sent before.
    taking = {key for key, row in known.items() if not row["rolled_up"]}
    samples = [sample for sample in all_samples if sample.assignment in taking]
    for sample in samples:
        row = known[sample.assignment]
        earliest, latest = row["start_by_at"] - _SLACK_S, row["now_at"] + _SLACK_S
        if not (earliest <= sample.start_at <= sample.end_at <= latest):
            raise _malformed(sample, "its times are not those of its assignment")
    if samples:
        _store_samples(db, samples)
    for outcome in outcomes:
        _check_totals(outcome)
        assignments.record_outcome(db, outcome)
    for host, report in reports:
        inspected = (outcome.facts for outcome in report.outcomes if outcome.facts)
        fleet.record_facts(db, host.id, [*report.facts, *inspected])
    recordings.add_reports(db, reports)


def _store_samples(db: Connection, samples: Sequence[Sample]) -> None:
    arrays = ", ".join(f"%b::{kind}[]" for kind in _COLUMNS.values())
    db.execute(
        f"""
        WITH added AS (
            INSERT INTO samples ({", ".join(_COLUMNS)}) SELECT * FROM unnest({arrays})
            ON CONFLICT DO NOTHING RETURNING assignment_id, start_at, end_at, ramping
        ), span AS (
            SELECT assignment_id, min(start_at) FILTER (WHERE NOT ramping) AS first_at,
                   max(end_at) AS last_at
            FROM added GROUP BY assignment_id
        )
        UPDATE assignments a SET
            first_at = least(a.first_at, span.first_at),
            last_at = greatest(a.last_at, span.last_at),
            busy_until = CASE WHEN a.action = 'load' AND a.busy_until IS NOT NULL
                THEN least(a.busy_until, span.last_at + (a.body->>'runtime_s')::int + %s)
                ELSE a.busy_until END
        FROM span WHERE a.id = span.assignment_id
        """,
        (*(list(column) for column in zip(*map(_row, samples), strict=True)), assignments.DRAIN_S),
    )


def _row(sample: Sample) -> tuple[object, ...]:
    if not math.isfinite(sample.own_s) or min(sample.sequence, sample.cpu_ms) < 0:
        raise _malformed(sample, "a number is negative or not finite")
    row: list[object] = [sample.assignment, sample.sequence]
    row += [float(sample.start_at), float(sample.end_at), float(sample.own_s), sample.cpu_ms]
    row.append(sample.ramping)
    for flow in (sample.read or _NO_FLOW, sample.write or _NO_FLOW):
        try:
            packed = _checked_histogram(flow)
        except ValueError as problem:
            raise _malformed(sample, str(problem)) from None
        row += [flow.ios, flow.bytes, float(flow.latency_sum_ns), packed]
    return tuple(row)


def _check_totals(outcome: Outcome) -> None:
    for totals in outcome.totals:
        try:
            _checked_histogram(totals.flow)
            if not (0 < totals.seconds < math.inf and math.isfinite(totals.start_at)):
                raise ValueError("a time is out of range")
        except ValueError as problem:
            raise InputError(f"the totals of assignment {outcome.assignment}: {problem}") from None


def _checked_histogram(flow: Flow) -> bytes:
    if not all(0 <= value < 2**63 for value in (flow.ios, flow.bytes, flow.latency_sum_ns)):
        raise ValueError("a count is out of range")
    try:
        packed = base64.b64decode(flow.histogram, validate=True)
        histogram.layout(packed)
    except ValueError:
        raise ValueError("its histogram can't be read") from None
    return packed


def _malformed(sample: Sample, reason: str) -> InputError:
    return InputError(f"sample {sample.sequence} of assignment {sample.assignment}: {reason}")
