"""Takes in what agents report. Sending a report twice changes nothing."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence

from iofleet.engine import action_results
from iofleet.errors import ForbiddenError, InputError
from iofleet.store import assignments, fleet, recordings
from iofleet.store.database.pool import Connection
from iofleet.store.samples import add_samples
from iofleet_agent.contract import histogram
from iofleet_agent.contract.messages import Flow, Outcome, Report, Sample

_NO_FLOW = Flow(0, 0, 0, "")
# A sample's times are on our own clock; this only keeps nonsense from sizing a series.
_SLACK_S = 24 * 3600


def ingest(db: Connection, sent: Sequence[tuple[int, Report]]) -> list[None]:
    """All of them, or none. Each comes with the id of its sender's token."""
    hosts = fleet.own_hosts(db, [(token_id, report.host) for token_id, report in sent])
    reports = [(host, report) for host, (_, report) in zip(hosts, sent, strict=True)]
    all_samples = [sample for _, report in reports for sample in report.samples]
    outcomes = [outcome for _, report in reports for outcome in report.outcomes]
    ids = {s.assignment for s in all_samples} | {o.assignment for o in outcomes}
    # An id that is missing here was deleted with its campaign, and what remains of it is dropped.
    known = assignments.lock_reported(db, ids)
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
        add_samples(db, [_row(sample) for sample in samples])
    for outcome in outcomes:
        _check_totals(outcome)
        assignments.record_outcome(db, outcome)
    for host, report in reports:
        inspected = (outcome.facts for outcome in report.outcomes if outcome.facts)
        fleet.record_facts(db, host.id, [*report.facts, *inspected])
    recordings.add_reports(db, reports)
    action_results.add_reports(db, reports)
    return [None] * len(sent)


def _row(sample: Sample) -> tuple[object, ...]:
    if not math.isfinite(sample.own_s) or min(sample.sequence, sample.cpu_ms) < 0:
        raise _malformed(sample, "a number is negative or not finite")
    if not 0 <= sample.errors < 2**63:
        raise _malformed(sample, "a count is out of range")
    row: list[object] = [sample.assignment, sample.sequence]
    row += [float(sample.start_at), float(sample.end_at), float(sample.own_s), sample.cpu_ms]
    row.append(sample.ramping)
    for flow in (sample.read or _NO_FLOW, sample.write or _NO_FLOW):
        try:
            packed = _checked_histogram(flow)
        except ValueError as problem:
            raise _malformed(sample, str(problem)) from None
        row += [flow.ios, flow.bytes, float(flow.latency_sum_ns), packed]
    return (*row, sample.errors)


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
