from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from iofleet.api.context import VIEWER, Services
from iofleet.api.values import PRINTABLE, Name
from iofleet.campaigns import step_store, store
from iofleet.fleet import assignments
from iofleet.results import documents, listing
from iofleet.results.series import StepSeries, step_series

router = APIRouter(prefix="/campaigns", tags=["results"], dependencies=[VIEWER])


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
    search: Annotated[
        str,
        Query(pattern=PRINTABLE, max_length=200, description="Words of the id, name or clusters."),
    ] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> list[listing.CampaignListing]:
    wanted = listing.Filter(status, search)
    with services.pool.connection() as db:
        return listing.campaign_listings(db, wanted, limit, offset, services.since_at)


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
        return step_series(db, campaign_id, step)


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
