from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from iofleet.analysis.series import Series, grid_of, series_of
from iofleet.api.context import VIEWER, Services
from iofleet.api.values import Name, Time
from iofleet.campaigns import events, step_store, store
from iofleet.fleet import assignments
from iofleet.results import documents, samples

router = APIRouter(prefix="/campaigns", tags=["results"], dependencies=[VIEWER])


class StepSeries(BaseModel):
    start_at: Time | None = Field(description="The start of the first second.")
    window_s: tuple[float, float] | None = Field(description="The window, in seconds from then.")
    events: list[tuple[float, str]] = Field(description="Each one's time from then, and text.")
    cluster: Series
    hosts: dict[str, Series]
    workers: dict[str, Series] = Field(description="Without percentiles.")


class WorkerLog(BaseModel):
    worker: str
    host: str
    status: str
    error: str | None
    job_file: str
    messages: list[str] = Field(description="What fio said.")


@router.get("", summary="List campaigns, the newest first")
def list_campaigns(
    services: Services,
    status: store.CampaignStatus | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> list[documents.CampaignListing]:
    with services.pool.connection() as db:
        return documents.campaign_headings(db, status, limit, offset, services.since_at)


@router.get("/{campaign_id}", summary="Read a campaign's result")
def get_campaign(
    campaign_id: Name,
    services: Services,
    detail: Annotated[
        bool, Query(description="With the environment, and the figures per host and worker.")
    ] = True,
) -> documents.CampaignDocument:
    with services.pool.connection() as db:
        return documents.campaign_document(db, campaign_id, detail=detail)


@router.get("/{campaign_id}/steps/{step}", summary="Read one step, by id or number")
def get_step(campaign_id: Name, step: Name, services: Services) -> documents.StepDocument:
    with services.pool.connection() as db:
        return documents.step_document(db, step_store.get_step(db, campaign_id, step))


@router.get("/{campaign_id}/steps/{step}/series", summary="Read a step second by second")
def get_series(campaign_id: Name, step: Name, services: Services) -> StepSeries:
    with services.pool.connection() as db:
        members = store.get(db, campaign_id).members
        found = step_store.get_step(db, campaign_id, step)
        intervals = samples.intervals_of(db, found.id)
        posted = events.of_campaign(db, campaign_id, found.started_at)
    grid, window = grid_of(list(intervals.values())), found.window
    members = [member for member in members if member.id in intervals]
    return StepSeries(
        start_at=grid.start if grid else None,
        window_s=(window.start_at - grid.start, window.end_at - grid.start) if window else None,
        events=[(each.at - grid.start, each.text) for each in posted if each.at < grid.stop],
        cluster=series_of(list(intervals.values()), grid),
        hosts={
            host: series_of([intervals[m.id] for m in members if m.host == host], grid)
            for host in dict.fromkeys(member.host for member in members)
        },
        workers={m.name: series_of([intervals[m.id]], grid, percentiles=False) for m in members},
    )


@router.get("/{campaign_id}/steps/{step}/logs", summary="Read a step's job files and messages")
def get_logs(campaign_id: Name, step: Name, services: Services) -> list[WorkerLog]:
    with services.pool.connection() as db:
        members = {member.id: member for member in store.get(db, campaign_id).members}
        progress = assignments.progress_of_step(db, step_store.get_step(db, campaign_id, step).id)
    return [
        WorkerLog(
            **vars(each.outcome),
            worker=members[each.worker_id].name,
            host=members[each.worker_id].host,
        )
        for each in progress
        if each.outcome is not None
    ]
