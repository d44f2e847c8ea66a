"""A step second by second: from its samples while it has them, and then from its roll-up."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, Field

from iofleet.analysis.back_end_series import (
    REACH_S,
    BackEndSeries,
    DriveSeries,
    back_end_series,
    back_ends_of,
    counted_drives,
    drive_series,
)
from iofleet.analysis.intervals import join_bunched
from iofleet.analysis.lag_series import lag_by_second
from iofleet.analysis.series import Column, ScopedSeries, Series, column_of, grid_of, levels_of
from iofleet.analysis.stalls import stalls_of
from iofleet.analysis.table import Intervals
from iofleet.engine.step_reading import loads_of
from iofleet.model.members import Member
from iofleet.model.step import Step, Window
from iofleet.model.values import Time
from iofleet.planning.rates import demand_of
from iofleet.store import assignments, campaigns, host_samples, samples, steps
from iofleet.store.database.pool import Connection, allow_long_pauses
from iofleet.store.rollups import COLUMNS, stored_series
from iofleet_agent.contract.drivers import driver_of


class StepSeries(BaseModel):
    start_at: Time | None = Field(description="The start of the first second.")
    window_s: tuple[float, float] | None = Field(description="The window, in seconds from then.")
    events: list[tuple[float, str]] = Field(description="Each one's time from then, and text.")
    cluster: Series
    hosts: dict[str, Series]
    workers: dict[str, Series] = Field(description="Without percentiles.")
    back_ends: list[BackEndSeries] = Field(description="Each system that the hosts' agents ask.")
    drives: DriveSeries | None = Field(
        description="Null without a back end, or if not all of the drives are known."
    )


def step_series(
    db: Connection, campaign_id: str, step: str, *, of_workers: Collection[str] = COLUMNS
) -> StepSeries:
    """`step` is an id or a number. Columns that are not `of_workers` may be null for them."""
    members = campaigns.get(db, campaign_id).members
    found = steps.get_step(db, campaign_id, step, breakdown=False)
    allow_long_pauses(db)
    grid = sampled_grid(db, found)
    levels = list(step_levels(db, found, members, grid))
    # Asked again: a roll-up that took them away meanwhile has stored the series.
    if not (grid and sampled_grid(db, found)):
        grid, levels = stored_series(db, found.id, of_workers) or (grid, levels)
    scopes: dict[str, dict[str, Series]] = {"cluster": {}, "host": {}, "worker": {}}
    places = {member.name: place for place, member in enumerate(members)}
    for level in sorted(levels, key=lambda each: (places.get(each.name, len(places)), each.name)):
        scopes[level.scope][level.name] = level.series
    window = found.window
    posted = campaigns.events_of(db, campaign_id, found.started_at)
    back_ends, drives = _behind_load(db, campaign_id, found, grid)
    return StepSeries(
        start_at=grid.start if grid else None,
        window_s=(window.start_at - grid.start, window.end_at - grid.start) if window else None,
        events=[(each.at - grid.start, each.text) for each in posted if each.at < grid.stop],
        cluster=scopes["cluster"][""],
        hosts=scopes["host"],
        workers=scopes["worker"],
        back_ends=back_ends,
        drives=drives,
    )


def _behind_load(
    db: Connection, campaign_id: str, step: Step, grid: range
) -> tuple[list[BackEndSeries], DriveSeries | None]:
    recordings = host_samples.recordings_at(db, campaign_id, step.started_at) if grid else {}
    facts = {host: recording.facts for host, recording in recordings.items()}
    back_ends = back_ends_of(facts.items())
    if not back_ends:
        return [], None
    drives = counted_drives(facts) if driver_of(step.plan.params).kernel_counters else {}
    # A reading comes in some time after it was taken.
    span = Window(grid.start - REACH_S, grid.stop + 2 * REACH_S)
    readings, rates = {}, {}
    for host in {*drives, *(host for back_end in back_ends for host in back_end.hosts)}:
        own = drives.get(host, set())
        readings[host], rates[host] = host_samples.behind_load(db, recordings[host].id, own, span)
    return (
        [back_end_series(back_end, readings, grid) for back_end in back_ends],
        drive_series((rates[host] for host in drives), grid) if drives else None,
    )


def sampled_grid(db: Connection, step: Step) -> range:
    """Empty if it has no samples, or none any more."""
    span = samples.span_of(db, step.id)
    return grid_of([(span.start_at, span.end_at)] if span else [])


def step_levels(
    db: Connection,
    step: Step,
    members: Sequence[Member],
    grid: range,
    each_load: Callable[[int, samples.LoadSamples], None] = lambda _key, _own: None,
) -> Iterator[ScopedSeries]:
    """The series of each worker and host, and last the cluster's."""
    hosts = {member.name: member.host for member in members}
    undirected, faulted = step.plan.undirected, bool(step.plan.faults)
    jobs = assignments.jobs_of_step(db, step.id) if faulted else {}
    lag_s = np.full(len(grid), np.nan)
    packs = {}

    def loads() -> Iterator[tuple[str, Intervals]]:
        for member, state, own, own_packs in loads_of(db, step.id, members):
            packs[member.host] = own_packs
            if own is None:
                continue
            each_load(state.id, own)
            if jobs.get(state.id) and (demand := demand_of(jobs[state.id])).iops:
                whole = own.whole()
                stalls = stalls_of(whole, join_bunched(whole), demand, [])
                np.fmax(lag_s, lag_by_second(whole, stalls, grid), out=lag_s)
            unfolded = own.unfolded()
            # Or this host's block would be held while the next is read.
            del own
            yield member.name, unfolded

    for level in levels_of(
        loads() if grid else (),
        hosts,
        grid,
        folded=lambda host: samples.folded(db, packs[host]),
        undirected=undirected,
        count_errors=faulted,
    ):
        if level.scope == "cluster":
            column = column_of(lag_s, np.where(np.isnan(lag_s), 0.0, 1.0))
            yield replace(level, series=replace(level.series, lag_s=column))
        else:
            yield level


def spans(step: Step, origin_at: float) -> dict[str, object]:
    """The warm-up and the window in seconds from `origin_at`; an end not yet known is None."""
    window, warmup = step.window, None
    if step.plan.action == "load" and step.plan.warmup_s and step.loaded_at is not None:
        warmup = [0, None if step.warmed_at is None else step.warmed_at - origin_at]
    return {
        "warmup": warmup,
        "window": [window.start_at - origin_at, window.end_at - origin_at] if window else None,
    }


def columns(series: Series, part: slice = slice(None)) -> dict[str, Column]:
    names = ("iops", "bytes_per_s", "p50_us", "p99_us", "errors")
    return {name: getattr(series, name)[part] for name in names}
