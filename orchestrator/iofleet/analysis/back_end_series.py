"""What lay behind a load, second by second: the back end's readings and the drives' counters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from iofleet.analysis.second_counts import pieces_of
from iofleet.analysis.series import Column, column_of
from iofleet.analysis.table import Numbers
from iofleet.model.grouping import grouped
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState, Pool
from iofleet_agent.contract.hosts import HostFacts

# A second that is further than this from any reading is unknown.
REACH_S = 10
FIGURES = (
    "degraded_objects",
    "misplaced_objects",
    "recovery_bytes_per_s",
    "scrubbing_parts",
    "read_iops",
    "write_iops",
)
# How much of a second a host's samples have to cover. Its clock is corrected as it runs.
_COVERED = 0.95


@dataclass(frozen=True)
class BackEnd:
    """One storage system, with the pools of all the hosts that ask it."""

    facts: BackEndFacts
    hosts: list[str]


@dataclass(frozen=True)
class ConditionSpan:
    condition: str
    # In seconds from the series' start.
    from_s: int
    to_s: int
    # The evidence in its first reading.
    detail: str


@dataclass(frozen=True)
class BackEndSeries:
    """Each second has the nearest reading's figures; null where there is none, or it lacks one."""

    kind: str
    id: str | None
    hosts: list[str]
    conditions: list[ConditionSpan]
    # Whether any host had an answer for that second.
    answered: list[bool]
    degraded_objects: Column
    misplaced_objects: Column
    recovery_bytes_per_s: Column
    scrubbing_parts: Column
    read_iops: Column
    write_iops: Column


@dataclass(frozen=True)
class DriveSeries:
    """All drives together; null in a second in which any of them was not counted."""

    read_iops: Column
    write_iops: Column


def back_ends_of(hosts: Iterable[tuple[str, HostFacts | None]]) -> list[BackEnd]:
    named = [(host, facts.back_end) for host, facts in hosts if facts and facts.back_end]

    def system(facts: BackEndFacts) -> tuple[str, str | None]:
        """A host that got no answer is taken to ask the only one of its kind."""
        known = {each.id for _, each in named if each.id and each.kind == facts.kind}
        return facts.kind, facts.id or (known.pop() if len(known) == 1 else None)

    back_ends = []
    for own in grouped(named, lambda pair: system(pair[1])).values():
        pools = {pool.name: pool for _, facts in own for pool in facts.pools}
        best = min((facts for _, facts in own), key=lambda f: (not f.id, bool(f.problem)))
        merged = replace(best, pools=[pools[name] for name in sorted(pools)])
        back_ends.append(BackEnd(merged, [host for host, _ in own]))
    return back_ends


def copies_of(pool: Pool) -> str | None:
    if pool.erasure_coding:
        return f"erasure coding {'+'.join(map(str, pool.erasure_coding))}"
    if pool.replicas is None:
        return None
    return "1 copy" if pool.replicas == 1 else f"{pool.replicas} copies"


def back_end_series(
    back_end: BackEnd, readings: Mapping[str, Sequence[BackEndState]], grid: range
) -> BackEndSeries:
    """`readings` are by host. A figure is that of the first host that has it, and never a sum."""
    nearest = (_nearest(readings[host], grid) for host in back_end.hosts)
    seconds = [[each for each in own if each] for own in zip(*nearest, strict=True)]
    figures: dict[str, Column] = {
        name: [next((r.figures[name] for r in own if name in r.figures), None) for own in seconds]
        for name in FIGURES
    }
    facts, answered = back_end.facts, [bool(own) for own in seconds]
    return BackEndSeries(facts.kind, facts.id, back_end.hosts, _spans(seconds), answered, **figures)


def _nearest(readings: Sequence[BackEndState], grid: range) -> list[BackEndState | None]:
    if not readings:
        return [None] * len(grid)
    ordered = sorted(readings, key=lambda reading: reading.at)
    times, middles = np.array([reading.at for reading in ordered]), np.array(grid) + 0.5
    places = ((times[1:] + times[:-1]) / 2).searchsorted(middles)
    near = abs(times[places] - middles) <= REACH_S
    return [
        ordered[place] if is_near and not ordered[place].problem else None
        for place, is_near in zip(places.tolist(), near.tolist(), strict=True)
    ]


def _spans(seconds: Sequence[Sequence[BackEndState]]) -> list[ConditionSpan]:
    states = [
        {k: v for each in reversed(own) for k, v in each.conditions.items()} for own in seconds
    ]
    spans = []
    for name in sorted({name for state in states for name in state}):
        first = 0
        for holds, run in groupby(name in state for state in states):
            stop = first + len(list(run))
            if holds:
                spans.append(ConditionSpan(name, first, stop, states[first][name]))
            first = stop
    return sorted(spans, key=lambda span: span.from_s)


def counted_drives(hosts: Mapping[str, HostFacts | None]) -> dict[str, set[str]]:
    """By host, the drives whose I/O adds up to the storage's. Empty if some may be missing.

    Agents on one kernel see the same drives, and a guest's disk is in front of the listed ones.
    """
    known = {host: facts for host, facts in hosts.items() if facts and not facts.drives_problem}
    if len(known) < len(hosts):
        return {}
    listed = any(drive.listed for facts in known.values() for drive in facts.drives)
    owners: dict[tuple[str, str], str] = {}
    for host, facts in known.items():
        for drive in facts.drives:
            if drive.listed or not (listed and drive.virtual):
                owners.setdefault((facts.machine or host, drive.name), host)
    return {
        host: {name for _, name in drives}
        for host, drives in grouped(owners, owners.__getitem__).items()
    }


def drive_series(hosts: Iterable[Numbers], grid: range) -> DriveSeries:
    """Each host has a row for each sample: its start, its end, and its read and write IOPS."""
    sums, whole = np.zeros((2, len(grid))), np.ones(len(grid))
    for table in hosts:
        start_at, end_at, *rates = table.T
        rows, seconds, shares = pieces_of(start_at, end_at, grid)
        parts_s = (end_at - start_at)[rows] * shares
        covered = np.bincount(seconds, parts_s, len(grid))
        whole *= covered >= _COVERED
        for total, rate in zip(sums, rates, strict=True):
            ios = np.bincount(seconds, rate[rows] * parts_s, len(grid))
            total += ios / np.maximum(covered, _COVERED)
    return DriveSeries(*(column_of(total, whole) for total in sums))
