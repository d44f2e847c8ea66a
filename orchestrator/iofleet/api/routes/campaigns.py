from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field

from iofleet.api.context import ADMIN, OPERATOR, VIEWER, Caller, IdempotencyKey, Name, Services
from iofleet.engine import admission, campaign_lifecycle
from iofleet.engine.live.progress import Progress, progress_of
from iofleet.engine.results import campaign_document
from iofleet.model.result import CampaignDocument, EventDocument
from iofleet.model.spec import Spec
from iofleet.model.values import PRINTABLE
from iofleet.planning.preview import Preview, preview_of
from iofleet.specs.parser import Overrides, parse_spec
from iofleet.store import campaigns, removal
from iofleet_agent.contract.document import decode_text

router = APIRouter(prefix="/campaigns", tags=["campaigns"])

_EXAMPLE = {"name": "nightly", "tests": [{"rw": "randread", "bs": "4k", "iodepth": [1, 16]}]}
_SPEC_BODY = {
    "requestBody": {
        "required": True,
        "description": 'A spec, or {"preset": NAME}.',
        "content": {
            media_type: {"schema": {"type": "object"}, "example": _EXAMPLE}
            for media_type in ("application/json", "application/yaml")
        },
    }
}
_Text = Annotated[str | None, Query(pattern=PRINTABLE, max_length=255)]


@dataclass(frozen=True)
class Submission:
    body: bytes
    filename: str
    overrides: Overrides
    min_workers: int

    def spec(self) -> Spec:
        return parse_spec(self.body, self.filename, self.overrides)


async def _submission(
    request: Request,
    allow_writes: Annotated[bool, Query(description="Consent to overwrite targets.")] = False,
    allow_faults: Annotated[bool, Query(description="Consent to run the hosts' actions.")] = False,
    fault: _Text = None,
    fault_host: _Text = None,
    fault_for: _Text = None,
    host: Annotated[
        str | None, Query(pattern=PRINTABLE, max_length=65_000, description="Commas part several.")
    ] = None,
    warmup: _Text = None,
    duration: _Text = None,
    repeats: _Text = None,
    name: _Text = None,
    baseline: _Text = None,
    tag: Annotated[list[str] | None, Query(examples=[["commit=1a2b3c"]])] = None,
    tolerance: Annotated[list[str] | None, Query(examples=[["5%", "p99=20%"]])] = None,
    filename: _Text = None,
    min_workers: Annotated[int, Query(description="Refuse with fewer workers than this.")] = 0,
) -> Submission:
    overrides = Overrides(
        allow_writes,
        host,
        warmup,
        duration,
        repeats,
        name,
        baseline,
        tag or (),
        tolerance or (),
        allow_faults,
        fault,
        fault_host,
        fault_for,
    )
    return Submission(await request.body(), filename or "spec", overrides, min_workers)


Submitted = Annotated[Submission, Depends(_submission)]


@router.post(
    "",
    status_code=201,
    summary="Queue a campaign",
    dependencies=[OPERATOR],
    openapi_extra=_SPEC_BODY,
)
def submit(
    submission: Submitted,
    caller: Caller,
    services: Services,
    response: Response,
    idempotency_key: IdempotencyKey = None,
    plan: Annotated[
        str | None, Query(description="A preview's `digest`: refuse to do anything else.")
    ] = None,
) -> CampaignDocument:
    spec = submission.spec()
    receipt = campaigns.Receipt(
        caller.id,
        decode_text(submission.body, submission.filename),
        hashlib.sha256(repr(spec).encode()).digest(),
        idempotency_key,
    )
    campaign_id = admission.submit(
        services.pool, spec, receipt, min_workers=submission.min_workers, plan=plan
    )
    response.headers["Location"] = f"/api/v1/campaigns/{campaign_id}"
    return services.run(campaign_document, campaign_id)


@router.post(
    "/preview",
    summary="Say what a campaign would do, without starting it",
    dependencies=[OPERATOR],
    openapi_extra=_SPEC_BODY,
)
def preview(submission: Submitted, services: Services) -> Preview:
    return preview_of(
        admission.admit(
            services.pool, submission.spec(), min_workers=submission.min_workers, inspect=True
        )
    )


@router.get("/{campaign_id}/progress", summary="Follow a campaign", dependencies=[VIEWER])
def progress(campaign_id: Name, services: Services) -> Progress:
    return services.run(progress_of, campaign_id, services.disk_space.warning)


@router.post(
    "/{campaign_id}/cancel", status_code=202, summary="Stop a campaign", dependencies=[OPERATOR]
)
def cancel(campaign_id: Name, services: Services) -> CampaignDocument:
    with services.pool.connection() as db:
        campaign_lifecycle.cancel(db, campaign_id)
        return campaign_document(db, campaign_id)


@router.post(
    "/{campaign_id}/resume",
    status_code=202,
    summary="Take a campaign up where it stopped",
    dependencies=[OPERATOR],
)
def resume(campaign_id: Name, services: Services) -> CampaignDocument:
    with services.pool.connection() as db:
        campaign_lifecycle.resume(db, campaign_id, services.since_at)
        return campaign_document(db, campaign_id)


@router.post(
    "/{campaign_id}/release",
    status_code=204,
    summary="Vouch that its lost jobs have ended and its actions are undone; frees its cluster",
    dependencies=[ADMIN],
)
def release(campaign_id: Name, services: Services) -> None:
    services.run(campaign_lifecycle.release, campaign_id, services.since_at)


@router.delete("/{campaign_id}", status_code=204, summary="Delete a campaign", dependencies=[ADMIN])
def delete(campaign_id: Name, services: Services) -> None:
    services.run(removal.delete, campaign_id)


class Amendment(BaseModel):
    tags: dict[str, str | None] = Field(
        description="Null takes a tag off; the others stay.", examples=[{"build": "1207"}]
    )


@router.patch("/{campaign_id}", summary="Change a campaign's tags", dependencies=[OPERATOR])
def amend(campaign_id: Name, request: Amendment, services: Services) -> CampaignDocument:
    with services.pool.connection() as db:
        campaigns.retag(db, campaign_id, request.tags)
        return campaign_document(db, campaign_id, detail=False)


class EventRequest(BaseModel):
    text: str = Field(min_length=1, max_length=500, pattern=PRINTABLE, examples=["node 3 off"])


@router.post(
    "/{campaign_id}/events",
    status_code=201,
    summary="Mark this moment in a running campaign",
    dependencies=[OPERATOR],
)
def post_event(campaign_id: Name, request: EventRequest, services: Services) -> EventDocument:
    return EventDocument(**vars(services.run(campaigns.post_event, campaign_id, request.text)))
