"""Takes in what agents report. Sending a report twice changes nothing.

The samples of all the reports that came together are checked and summed as one table.
"""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iofleet.analysis import histograms
from iofleet.analysis.block import ROW, Block, SentRows, first_fault, split
from iofleet.analysis.running_totals import RunningTotals
from iofleet.analysis.second_counts import SecondCounts
from iofleet.analysis.series import TIMED_FLOWS, sums_of
from iofleet.analysis.table import END_AT, START_AT, Intervals, Rows
from iofleet.engine import action_results, packing
from iofleet.engine.live.running_step import report_every_s
from iofleet.errors import ConflictError, ForbiddenError, InputError
from iofleet.model.grouping import grouped
from iofleet.model.values import from_base64
from iofleet.store import (
    assignments,
    fleet,
    live_seconds,
    recordings,
    running_totals,
    samples,
    steps,
)
from iofleet.store.assignments import Reported
from iofleet.store.database.pool import Connection, now
from iofleet.store.fleet import Host
from iofleet_agent.contract import histogram
from iofleet_agent.contract.blocks import FLOWS
from iofleet_agent.contract.messages import Outcome, Pace, Report

# A sample's times are on our own clock; this only keeps nonsense from sizing a series.
_SLACK_S = 24 * 3600
_FLUSH_FLOW = FLOWS.index("flush")


@dataclass(frozen=True)
class _Arrived:
    """Samples, as they were sent and as a table."""

    rows: SentRows
    block: Block
    # For each row, the index of its report.
    senders: Rows

    def only(self, chosen: NDArray[np.bool_]) -> _Arrived:
        if chosen.all():
            return self
        own, rows = self.block.own, self.rows[chosen]
        data = b"".join(own.packed(np.flatnonzero(chosen[own.rows])))
        return _Arrived(rows, Block.sent(rows, data), self.senders[chosen])

    def refusal(self, row: int, reason: str) -> InputError:
        sequence, assignment = self.block.sequences[row], self.block.assignments[row]
        return InputError(f"sample {sequence} of assignment {assignment}: {reason}")


def ingest(db: Connection, sent: Sequence[tuple[int, Report]]) -> list[Pace | None]:
    """All of them, or none. Each comes with the id of its sender's token."""
    hosts = fleet.own_hosts(db, [(token_id, report.host) for token_id, report in sent])
    reports = [(host, report) for host, (_, report) in zip(hosts, sent, strict=True)]
    arrived = _read([report for _, report in reports])
    outcomes = [outcome for _, report in reports for outcome in report.outcomes]
    claims = set(zip(arrived.senders.tolist(), arrived.block.assignments.tolist(), strict=True))
    claims |= {(n, o.assignment) for n, (_, report) in enumerate(reports) for o in report.outcomes}
    # An id that is missing here was deleted with its campaign, and what remains of it is dropped.
    known = assignments.lock_reported(db, {key for _, key in claims}) if claims else {}
    for sender, key in claims:
        if key in known and known[key].host_id != hosts[sender].id:
            name = hosts[sender].name
            raise ForbiddenError(f"the report holds an assignment that is not one of {name}'s")
    paces = _add_samples(db, arrived, hosts, known) if len(arrived.rows) else {}
    for outcome in outcomes:
        _check_totals(outcome)
    assignments.record_outcomes(db, outcomes)
    for host, report in reports:
        inspected = (outcome.facts for outcome in report.outcomes if outcome.facts)
        fleet.record_facts(db, host.id, [*report.facts, *inspected])
    recordings.add_reports(db, reports)
    action_results.add_reports(db, reports)
    paces |= _paces_without_load(db, reports)
    return [None if report.outcomes else paces.get(n) for n, (_, report) in enumerate(reports)]


def _paces_without_load(db: Connection, reports: Sequence[tuple[Host, Report]]) -> dict[int, Pace]:
    """A host's counters keep the pace of its campaign's step, also while that is being closed."""
    idle = {host.id: n for n, (host, report) in enumerate(reports) if not report.block}
    step_ids = recordings.running_steps(db, list(idle)) if idle else {}
    if not step_ids:
        return {}
    every_s = {step.id: report_every_s(step) for step in steps.by_id(db, set(step_ids.values()))}
    return {
        idle[key]: Pace(every_s[own]) for key, own in step_ids.items() if every_s.get(own, 1) > 1
    }


def _read(reports: Sequence[Report]) -> _Arrived:
    numbers, data, counts = [], [], []
    for report in reports:
        if report.samples is not None:
            # Neither dropped nor set aside, so that the upgraded agent sends them again.
            raise ConflictError(fleet.outdated(report.host))
        counts.append(0)
        if report.block:
            try:
                own, packed = split(from_base64(report.block))
            except ValueError as problem:
                raise InputError(f"the block of samples can't be read: {problem}") from None
            numbers.append(own.tobytes())
            data.append(packed)
            counts[-1] = len(own)
    rows = np.frombuffer(b"".join(numbers), ROW)
    senders = np.repeat(np.arange(len(reports)), counts)
    arrived = _Arrived(rows, Block.sent(rows, b"".join(data)), senders)
    if len(rows) and (fault := first_fault(arrived.block)):
        raise arrived.refusal(*fault)
    return arrived


def _add_samples(
    db: Connection, arrived: _Arrived, hosts: Sequence[Host], known: Mapping[int, Reported]
) -> dict[int, Pace]:
    """Returns how the senders are to report from now on, where that is not at once."""
    # What comes for a step that has been rolled up was sent before.
    taking = {key: own.step_id for key, own in known.items() if own.step_id and not own.rolled_up}
    now_at = now(db)
    paces: dict[int, Pace] = {}
    for step in steps.by_id(db, set(taking.values())):
        ids = sorted(key for key, step_id in taking.items() if step_id == step.id)
        own = arrived.only(np.isin(arrived.block.assignments, ids))
        start_by_at = np.array([known[key].start_by_at or now_at for key in ids])
        earliest_at = start_by_at[np.searchsorted(ids, own.block.assignments)] - _SLACK_S
        table = own.block.table
        odd = (table[:, START_AT] < earliest_at) | (table[:, END_AT] > now_at + _SLACK_S)
        if odd.any():
            raise own.refusal(int(odd.argmax()), "its times are not those of its assignment")
        if (every_s := report_every_s(step)) > 1:
            paces |= dict.fromkeys(own.senders.tolist(), Pace(every_s))
        totals = running_totals.load(db, ids)
        new = own.only(_are_new(own.block, totals))
        if not len(new.rows):
            continue
        stacks = list(new.block.own.stacked(np.arange(len(new.block.own.rows))))
        _add_to_totals(db, new, totals, stacks)
        _add_to_seconds(db, step.id, new.block, stacks, now_at)
        blocks = _loose_blocks(step.id, new, hosts)
        samples.add(db, [block for _, block in blocks])
        by_host = grouped((known[key] for key in ids), lambda each: each.host_id)
        due = []
        for host, block in blocks:
            heard = (each.last_at for each in by_host[host.id])
            before_at = max(filter(None, heard), default=block.start_at)
            if packing.is_due(host, before_at, block.end_at, every_s):
                due.append(host)
        if due:
            packing.pack(db, step, due, now_at)
    return paces


def _are_new(block: Block, totals: RunningTotals) -> NDArray[np.bool_]:
    received = dict(zip(totals.ids, totals.received, strict=True))
    numbered = zip(block.assignments.tolist(), block.sequences.tolist(), strict=True)
    return np.array([received[key].take(sequence) for key, sequence in numbered], np.bool_)


def _add_to_totals(
    db: Connection, new: _Arrived, totals: RunningTotals, stacks: Sequence[histograms.Stack]
) -> None:
    owners, whole = np.searchsorted(totals.ids, new.block.assignments), Intervals(new.block.table)
    totals.add(new.block, owners, stacks)
    times = np.repeat([[math.inf], [math.inf], [-math.inf]], len(totals.ids), axis=1)
    np.minimum.at(times[0], owners, whole.start_at)
    np.minimum.at(times[1], owners, np.where(new.rows["ramping"], math.inf, whole.start_at))
    np.maximum.at(times[2], owners, whole.end_at)
    running_totals.save(db, totals, times)


def _add_to_seconds(
    db: Connection, step_id: str, block: Block, stacks: Sequence[histograms.Stack], now_at: float
) -> None:
    whole, reach_s = Intervals(block.table), live_seconds.REACH_S
    first = math.floor(max(whole.start_at.min(), now_at - reach_s))
    grid = range(first, math.ceil(min(whole.end_at.max(), now_at + reach_s)))
    if not grid:
        return
    counts = live_seconds.Counts(SecondCounts(), SecondCounts())
    for which, buckets, matrix in stacks:
        flows = block.own.flows[which]
        for own, of_it in zip(counts, (flows < TIMED_FLOWS, flows == _FLUSH_FLOW), strict=True):
            if len(rows := block.own.rows[which[of_it]]):
                times = whole.start_at[rows], whole.end_at[rows]
                own.spread(*times, buckets.start, matrix[of_it], grid)
    live_seconds.add(db, step_id, grid, sums_of(whole, grid), counts)


def _loose_blocks(
    step_id: str, new: _Arrived, hosts: Sequence[Host]
) -> list[tuple[Host, samples.LooseBlock]]:
    """One for each report."""
    senders, firsts = np.unique(new.senders, return_index=True)
    own = new.block.own
    rows = np.append(firsts, len(new.rows))
    offsets = np.append(0, own.lengths.cumsum())[own.rows.searchsorted(rows)].tolist()
    extents = samples.extents(new.block.table, firsts)
    return [
        (
            hosts[sender],
            samples.LooseBlock(
                step_id,
                hosts[sender].name,
                *extents[n],
                new.rows[rows[n] : rows[n + 1]].tobytes(),
                own.data[offsets[n] : offsets[n + 1]],
            ),
        )
        for n, sender in enumerate(senders.tolist())
    ]


def _check_totals(outcome: Outcome) -> None:
    for totals in outcome.totals:
        flow, problem = totals.flow, None
        try:
            histogram.layout(base64.b64decode(flow.histogram, validate=True))
        except ValueError:
            problem = "its histogram can't be read"
        if not all(0 <= value < 2**63 for value in (flow.ios, flow.bytes, flow.latency_sum_ns)):
            problem = "a count is out of range"
        if not (0 < totals.seconds < math.inf and math.isfinite(totals.start_at)):
            problem = "a time is out of range"
        if problem:
            raise InputError(f"the totals of assignment {outcome.assignment}: {problem}")
