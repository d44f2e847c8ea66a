"""A step second by second: from its samples while it has them, and then from its roll-up."""

from __future__ import annotations

from pydantic import BaseModel, Field

from iofleet.analysis.series import Levels, Series, levels_of
from iofleet.api.values import Time
from iofleet.campaigns import events, step_store, store
from iofleet.db.pool import Connection
from iofleet.results import samples
from iofleet.results.rollup import COLUMNS


class StepSeries(BaseModel):
    start_at: Time | None = Field(description="The start of the first second.")
    window_s: tuple[float, float] | None = Field(description="The window, in seconds from then.")
    events: list[tuple[float, str]] = Field(description="Each one's time from then, and text.")
    cluster: Series
    hosts: dict[str, Series]
    workers: dict[str, Series] = Field(description="Without percentiles.")


def step_series(db: Connection, campaign_id: str, step: str) -> StepSeries:
    """`step` is an id or a number."""
    members = store.get(db, campaign_id).members
    found = step_store.get_step(db, campaign_id, step)
    # Read first: a roll-up that takes them away has stored the series by then.
    intervals = samples.intervals_of(db, found.id)
    levels = None if intervals else _stored(db, found.id, [member.name for member in members])
    levels = levels or levels_of(
        {member.name: intervals[member.id] for member in members if member.id in intervals},
        {member.name: member.host for member in members},
        undirected=found.plan.undirected,
    )
    grid, window = levels.grid, found.window
    posted = events.of_campaign(db, campaign_id, found.started_at)
    return StepSeries(
        start_at=grid.start if grid else None,
        window_s=(window.start_at - grid.start, window.end_at - grid.start) if window else None,
        events=[(each.at - grid.start, each.text) for each in posted if each.at < grid.stop],
        cluster=levels.cluster,
        hosts=levels.hosts,
        workers=levels.workers,
    )


def _stored(db: Connection, step_id: str, order: list[str]) -> Levels | None:
    rows = db.execute(
        f"""
        SELECT scope, name, start_at, {", ".join(COLUMNS)} FROM series WHERE step_id = %s
        ORDER BY array_position(%s::text[], name), name
        """,
        (step_id, order),
    ).fetchall()
    if not rows:
        return None
    seconds = len(rows[0]["workers"])
    scopes: dict[str, dict[str, Series]] = {"cluster": {}, "host": {}, "worker": {}}
    for row in rows:
        scopes[row["scope"]][row["name"]] = Series(*(row[c] or [None] * seconds for c in COLUMNS))
    grid = range(rows[0]["start_at"], rows[0]["start_at"] + seconds)
    return Levels(grid, scopes["cluster"][""], scopes["host"], scopes["worker"])
