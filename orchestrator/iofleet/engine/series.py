"""A step second by second: from its samples while it has them, and then from its roll-up."""

from __future__ import annotations

from collections.abc import Collection, Sequence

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
from iofleet.analysis.series import Column, ScopedSeries, Series, grid_of, levels_of
from iofleet.model.members import Member
from iofleet.model.step import Step, Window
from iofleet.model.values import Time
from iofleet.store import campaigns, host_samples, samples, steps
from iofleet.store.database.pool import Connection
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
    found = steps.get_step(db, campaign_id, step)
    # Read first: a roll-up that takes them away has stored the series by then.
    grid, levels = _from_samples(db, found, members)
    if not any(level.scope == "worker" for level in levels):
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


def _from_samples(
    db: Connection, step: Step, members: Sequence[Member]
) -> tuple[range, list[ScopedSeries]]:
    grid = grid_of(samples.spans_of(db, step.id))
    names = {member.id: member.name for member in members}
    stream = samples.stream(db, step.id, members) if grid else ()
    workers = ((names[own.worker_id], own.intervals) for own in stream)
    hosts = {member.name: member.host for member in members}
    undirected, faulted = step.plan.undirected, bool(step.plan.faults)
    return grid, list(levels_of(workers, hosts, grid, undirected=undirected, count_errors=faulted))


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
    return {
        name: getattr(series, name)[part] for name in ("iops", "bytes_per_s", "p50_us", "p99_us")
    }
