from __future__ import annotations

import asyncio
import functools
import time
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from iofleet.api.context import VIEWER, Name, Services
from iofleet.engine import history, results
from iofleet.engine.import_export import export_archive
from iofleet.engine.series import StepSeries, step_series
from iofleet.errors import InputError
from iofleet.model.campaign import CampaignStatus
from iofleet.model.result import CampaignDocument, StepDocument
from iofleet.model.values import PRINTABLE
from iofleet.specs.tags import tags_from_flags
from iofleet.store import assignments, campaigns, listing, steps

router = APIRouter(prefix="/campaigns", tags=["results"], dependencies=[VIEWER])

_ZIP = "application/zip"
_MOST_WAIT_S = 3600
_POLL_S = 0.5
_WAIT = "Answer when the campaign has ended, or after this many seconds. Check `status`."
# Paging is said in headers, so that the body stays a plain list.
_PAGING: dict[str, Any] = {
    "X-Total-Count": {
        "description": "How many match, on all pages.",
        "required": True,
        "schema": {"type": "integer"},
    },
    "Link": {
        "description": "The `next` and `prev` pages, where there are any (RFC 8288).",
        "schema": {"type": "string"},
    },
}


async def _until_ended(
    campaign_id: Name,
    request: Request,
    services: Services,
    wait: Annotated[float, Query(ge=0, le=_MOST_WAIT_S, description=_WAIT, examples=[60])] = 0,
) -> None:
    """Holds the request, without a thread or a database connection."""
    is_active = functools.partial(services.run, campaigns.is_active, campaign_id)
    deadline = time.monotonic() + wait
    while (left_s := deadline - time.monotonic()) > 0 and await run_in_threadpool(is_active):
        await asyncio.sleep(min(left_s, _POLL_S))
        if services.signals.closing.is_set() or await request.is_disconnected():
            return


class WorkerLog(BaseModel):
    worker: str
    host: str
    status: str
    error: str | None
    job_file: str
    messages: list[str] = Field(description="What fio said.")


def _text(description: str, example: str) -> Any:
    return Query(pattern=PRINTABLE, max_length=200, description=description, examples=[example])


def _epoch(moment: datetime | None) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def _filter(
    status: CampaignStatus | None = None,
    name: Annotated[str | None, _text("The whole name.", "nightly")] = None,
    cluster: Annotated[str | None, _text("A cluster that it ran on.", "lab")] = None,
    tag: Annotated[
        list[str] | None,
        Query(description="KEY=VALUE. It must have all of them.", examples=[["branch=main"]]),
    ] = None,
    since: Annotated[
        datetime | None,
        Query(
            description="Created then or later. Without a zone it is UTC.",
            examples=["2026-01-31T00:00:00Z"],
        ),
    ] = None,
    until: Annotated[datetime | None, Query(description="Created before then.")] = None,
    imported: Annotated[bool | None, Query(description="Read from other tools' files.")] = None,
    search: Annotated[
        str,
        _text(
            "Words of the id, name, clusters, baselines or tags; KEY=VALUE is a tag.", "night lab"
        ),
    ] = "",
) -> listing.Filter:
    tags = tags_from_flags(tag or [])
    if len(tags) < len(set(tag or [])):
        raise InputError("a tag has one value in a campaign; ask for each in turn", field="tag")
    since_at, until_at = _epoch(since), _epoch(until)
    return listing.Filter(status, search, name, cluster, tags, since_at, until_at, imported)


@router.get("", summary="List campaigns, the newest first", responses={200: {"headers": _PAGING}})
def list_campaigns(
    services: Services,
    request: Request,
    response: Response,
    wanted: Annotated[listing.Filter, Depends(_filter)],
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> list[listing.CampaignListing]:
    with services.pool.connection() as db:
        total = listing.count_campaigns(db, wanted)
        response.headers.update(_paging_headers(request, total, limit, offset))
        return history.list_campaigns(db, wanted, limit, offset, services.since_at)


@router.get(
    "/{campaign_id}", summary="Read a campaign's result", dependencies=[Depends(_until_ended)]
)
def get_campaign(
    campaign_id: Name,
    services: Services,
    detail: Annotated[
        bool, Query(description="With the environment, and the figures per host and worker.")
    ] = True,
) -> CampaignDocument:
    return services.run(results.campaign_document, campaign_id, detail=detail)


@router.get("/{campaign_id}/steps/{step}", summary="Read one step, by id or number")
def get_step(campaign_id: Name, step: Name, services: Services) -> StepDocument:
    with services.pool.connection() as db:
        return results.step_document(db, steps.get_step(db, campaign_id, step))


@router.get("/{campaign_id}/steps/{step}/series", summary="Read a step second by second")
def get_series(campaign_id: Name, step: Name, services: Services) -> StepSeries:
    return services.run(step_series, campaign_id, step)


@router.get("/{campaign_id}/steps/{step}/logs", summary="Read a step's job files and messages")
def get_logs(campaign_id: Name, step: Name, services: Services) -> list[WorkerLog]:
    with services.pool.connection() as db:
        members = {member.id: member for member in campaigns.get(db, campaign_id).members}
        progress = assignments.progress_of_step(db, steps.get_step(db, campaign_id, step).id)
    return [
        WorkerLog(
            **vars(each.outcome),
            worker=members[each.worker_id].name,
            host=members[each.worker_id].host,
        )
        for each in progress
        if each.outcome is not None
    ]


@router.get(
    "/{campaign_id}/report",
    summary="Download a campaign's report, as one self-contained HTML file",
    response_class=HTMLResponse,
)
def get_report(campaign_id: Name, services: Services) -> HTMLResponse:
    """Several ids, with commas between them, give a report that compares each with the first."""
    report = services.pages.report(services.pool, campaign_id)
    return HTMLResponse(report, headers=_saved_as(campaign_id.replace(",", "-"), "html"))


@router.get(
    "/{campaign_id}/export",
    summary="Download a finished campaign, as an archive that another iofleet can import",
    response_class=Response,
    responses={200: {"content": {_ZIP: {"schema": {"type": "string", "format": "binary"}}}}},
)
def export_campaign(campaign_id: Name, services: Services) -> Response:
    archive = export_archive(services.pool, campaign_id)
    return Response(archive, media_type=_ZIP, headers=_saved_as(campaign_id, "zip"))


def _saved_as(campaign_id: str, suffix: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="iofleet-{campaign_id}.{suffix}"'}


def _paging_headers(request: Request, total: int, limit: int, offset: int) -> dict[str, str]:
    """The links name no host, since a proxy may have given ours another name."""
    offsets = {"next": offset + limit} if offset + limit < total else {}
    offsets |= {"prev": max(0, offset - limit)} if offset else {}
    links = [
        f'<{request.url.path}?{request.url.include_query_params(offset=at).query}>; rel="{name}"'
        for name, at in offsets.items()
    ]
    return {"X-Total-Count": str(total)} | ({"Link": ", ".join(links)} if links else {})
