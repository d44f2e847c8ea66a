"""A running step's live seconds: which ones can be told yet, and their totals."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np
from pydantic import BaseModel, Field

from iofleet.analysis.intervals import regular
from iofleet.analysis.series import Series, series_of
from iofleet.analysis.table import Intervals
from iofleet.engine.live.running_step import reporting
from iofleet.model.step import Window
from iofleet.store import samples
from iofleet.store.assignments import AssignmentState
from iofleet.store.database.pool import Connection

# A worker that is further behind than this doesn't hold the live figures back.
_LAG_S = 3
# Splitting a late interval takes the worker's usual rate from those before it.
_CONTEXT_S = 3 * _LAG_S
_MOST_REMEMBERED = 64
# By step, second, and how many workers have reported past it. Clients ask several times a second.
_remembered: dict[tuple[str, int, int], Series] = {}


class Live(BaseModel):
    """The latest second that the workers have reported whole."""

    iops: float
    bytes_per_s: float
    p50_us: float | None
    p99_us: float | None
    workers: int = Field(description="How many workers these figures cover.")


def reached_at(last_ats: Collection[float]) -> float:
    """Up to when the workers have reported, but for those that are far behind the others."""
    newest_at = max(last_ats)
    return min(at for at in last_ats if at > newest_at - _LAG_S)


def latest_second(
    db: Connection, step_id: str, workers: Sequence[AssignmentState], now_at: float
) -> Live | None:
    """None rather than a second that is long past."""
    reached = [each.last_at for each in reporting(workers, now_at) if each.last_at]
    if not reached:
        return None
    second = math.floor(reached_at(reached)) - 1
    if any((each.first_at or 0) > second for each in workers):
        return None
    key = step_id, second, sum(at >= second + 1 for at in reached)
    if (series := _remembered.get(key)) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        series = _remembered[key] = _second(db, step_id, second)
    if series.iops[0] is None:
        return None
    return Live(
        iops=series.iops[0],
        bytes_per_s=series.bytes_per_s[0] or 0.0,
        p50_us=series.p50_us[0],
        p99_us=series.p99_us[0],
        workers=round(series.workers[0]),
    )


def intervals_for(
    db: Connection, step_id: str, grid: range, only: Collection[int] | None = None
) -> dict[int, Intervals]:
    """By worker id, the intervals that `series_of` needs for these seconds."""
    return samples.intervals_of(db, step_id, grid.start - _CONTEXT_S, only)


def _second(db: Connection, step_id: str, second: int) -> Series:
    """Of all workers. Only one with a late or bunched interval needs its earlier ones read."""
    grid = range(second, second + 1)
    workers, recent = samples.latest(db, step_id, Window(grid.start, grid.stop))
    irregular = set(workers[~regular(recent)].tolist())
    parts = [recent.where(~np.isin(workers, list(irregular)))]
    if irregular:
        parts += intervals_for(db, step_id, grid, irregular).values()
    return series_of(parts, grid)


def whole_until_at(workers: Sequence[AssignmentState]) -> float:
    """Later seconds lack a worker that should be in them, so their sums are too low."""
    owing = [each for each in workers if not each.outcome or each.outcome.status != "finished"]
    return min((each.last_at for each in owing if each.last_at is not None), default=math.inf)
