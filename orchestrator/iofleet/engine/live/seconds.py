"""A running step's live seconds: which ones can be told yet, and their totals."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field

from iofleet.analysis.block import Block, Ids
from iofleet.analysis.intervals import join_bunched, pauses_apart, regular
from iofleet.analysis.second_counts import Percentiles
from iofleet.analysis.series import Column, Series, Sums, column_of, series_from, sums_of
from iofleet.analysis.table import Intervals
from iofleet.engine.live.running_step import report_every_s, reporting
from iofleet.model.step import Step, Window
from iofleet.store import live_seconds, samples
from iofleet.store.assignments import AssignmentState
from iofleet.store.database.pool import Connection

# A worker that is further behind than this, and the time between its reports, doesn't hold the
# live figures back.
_LAG_S = 2
# Splitting a late interval takes the worker's usual rate from those before it.
_CONTEXT_S = 9
_MOST_REMEMBERED = 64


@dataclass(frozen=True)
class LiveSeries(Series):
    flush_p50_us: Column
    flush_p99_us: Column


# By step, second, and how many workers have reported past it. Clients ask several times a second.
_remembered: dict[tuple[str, int, int], LiveSeries] = {}


class Live(BaseModel):
    """The latest second that the workers have reported whole."""

    iops: float
    bytes_per_s: float
    p50_us: float | None
    p99_us: float | None
    workers: int = Field(description="How many workers these figures cover.")
    trim_iops: float | None = Field(default=None, description="Null without trims.")
    flush_iops: float | None = Field(default=None, description="Null without flushes.")
    flush_p50_us: float | None = None
    flush_p99_us: float | None = None


def reached_at(last_ats: Collection[float], every_s: float) -> float:
    """Up to when the workers have reported, but for those that are far behind the others."""
    since_at = max(last_ats) - _LAG_S - every_s
    return min(at for at in last_ats if at > since_at)


def latest_second(
    db: Connection, step: Step, workers: Sequence[AssignmentState], now_at: float
) -> Live | None:
    """None rather than a second that is long past."""
    reached = [each.last_at for each in reporting(workers, now_at) if each.last_at]
    if not reached:
        return None
    second = math.floor(reached_at(reached, report_every_s(step))) - 1
    if any((each.first_at or 0) > second for each in workers):
        return None
    key = step.id, second, sum(at >= second + 1 for at in reached)
    if (series := _remembered.get(key)) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        series = _remembered[key] = _second(db, step.id, second)
    if series.iops[0] is None:
        return None
    return Live(
        iops=series.iops[0],
        bytes_per_s=series.bytes_per_s[0] or 0.0,
        p50_us=series.p50_us[0],
        p99_us=series.p99_us[0],
        workers=len({each.worker_id for each in workers if (each.last_at or 0) >= second + 0.5}),
        trim_iops=series.trim_iops[0],
        flush_iops=series.flush_iops[0],
        flush_p50_us=series.flush_p50_us[0],
        flush_p99_us=series.flush_p99_us[0],
    )


def recent(db: Connection, step_id: str, grid: range) -> tuple[LiveSeries, Intervals, Ids]:
    """The cluster's series, the intervals that it is made of, and the assignment of each."""
    block = samples.numbers_in(db, step_id, Window(grid.start - _CONTEXT_S, math.inf))
    intervals, owners = _in_their_time(block)
    _, counts = live_seconds.read(db, step_id, grid)
    return _series(sums_of(intervals, grid), counts, grid), intervals, owners


def _second(db: Connection, step_id: str, second: int) -> LiveSeries:
    """Only a host with a late or bunched interval needs its samples read."""
    grid = range(second, second + 1)
    sums, counts = live_seconds.read(db, step_id, grid)
    if hosts := samples.irregular_hosts(db, step_id, Window(grid.start, grid.stop)):
        block = samples.numbers_in(db, step_id, Window(second - _CONTEXT_S, math.inf), hosts)
        sums += sums_of(_in_their_time(block)[0], grid) - sums_of(Intervals(block.table), grid)
    return _series(sums.round(6).clip(0), counts, grid)


def _in_their_time(block: Block) -> tuple[Intervals, Ids]:
    """With bunches joined and pauses apart, and the assignment of each."""
    odd = np.isin(block.assignments, block.assignments[~regular(Intervals(block.table))])
    tables, owners = [block.table[~odd]], [block.assignments[~odd]]
    others = Block(block.assignments[odd], block.sequences[odd], block.table[odd])
    for key, rows in others.by_assignment():
        joined = join_bunched(others.intervals(rows))
        tables.append(pauses_apart(joined, joined).table)
        owners.append(np.full(len(tables[-1]), key))
    return Intervals(np.concatenate(tables)), np.concatenate(owners)


def _series(sums: Sums, counts: live_seconds.Counts, grid: range) -> LiveSeries:
    """A late sample's latencies were spread over its pause too, in which there were none."""
    rates = series_from(sums)
    of_ios, of_flushes = (Percentiles(grid, list(own.take())) for own in counts)
    for own, per_second in ((of_ios, rates.iops), (of_flushes, rates.flush_iops)):
        own.values_us[:, [not each for each in per_second]] = np.nan
    p50_us, p99_us = (column_of(us, np.nan_to_num(us), None) for us in of_flushes.values_us)
    return LiveSeries(**vars(series_from(sums, of_ios)), flush_p50_us=p50_us, flush_p99_us=p99_us)


def whole_until_at(workers: Sequence[AssignmentState]) -> float:
    """Later seconds lack a worker that should be in them, so their sums are too low."""
    owing = [each for each in workers if not each.outcome or each.outcome.status != "finished"]
    return min((each.last_at for each in owing if each.last_at is not None), default=math.inf)
