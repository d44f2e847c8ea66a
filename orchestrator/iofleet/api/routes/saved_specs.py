from __future__ import annotations

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from iofleet.api.context import (
    OPERATOR,
    VIEWER,
    AppServices,
    Caller,
    IdempotencyKey,
    Name,
    Services,
)
from iofleet.engine import history
from iofleet.engine import saved_specs as engine
from iofleet.engine.results import campaign_document
from iofleet.model.result import CampaignDocument
from iofleet.model.values import Time
from iofleet.planning.consent import ShownAction
from iofleet.specs.schedule import Schedule
from iofleet.store import listing, saved_specs
from iofleet.store.saved_specs import SavedSpec

LATEST_RUNS = 7

router = APIRouter(prefix="/specs", tags=["saved specs"])


class ConsentedTarget(BaseModel):
    host: str
    worker: str
    path: str


class SavedSpecDocument(BaseModel):
    name: str
    text: str
    baseline: str | None
    allow_writes: bool
    allow_faults: bool
    schedule: Schedule | None
    saved_at: Time
    next_at: Time | None
    targets: list[ConsentedTarget] = Field(description="All that it may overwrite.")
    actions: list[ShownAction] = Field(description="All that it may run.")
    runs: list[listing.CampaignListing] = Field(description="The latest, the newest first.")


def _document(services: AppServices, saved: SavedSpec) -> SavedSpecDocument:
    wanted = listing.Filter(saved_spec=saved.name)
    return SavedSpecDocument(
        **vars(saved),
        targets=[
            ConsentedTarget(host=each.host, worker=each.worker, path=each.target.path)
            for each in saved.consent.targets
        ],
        actions=saved.consent.actions,
        runs=services.run(history.list_campaigns, wanted, LATEST_RUNS, 0, services.since_at),
    )


@router.get("", summary="List the saved specs", dependencies=[VIEWER])
def list_specs(services: Services) -> list[SavedSpecDocument]:
    return [_document(services, saved) for saved in services.run(saved_specs.list_saved)]


@router.get("/{name}", summary="Get a saved spec", dependencies=[VIEWER])
def get_spec(name: Name, services: Services) -> SavedSpecDocument:
    return _document(services, services.run(saved_specs.get, name))


@router.put("/{name}", summary="Save a spec, and its schedule", dependencies=[OPERATOR])
def save_spec(
    name: Name, given: engine.SpecToSave, caller: Caller, services: Services
) -> SavedSpecDocument:
    return _document(services, engine.save(services.pool, name, given, caller.id))


@router.delete("/{name}", status_code=204, summary="Forget a saved spec", dependencies=[OPERATOR])
def remove_spec(name: Name, services: Services) -> None:
    services.run(saved_specs.remove, name)


@router.post("/{name}/runs", status_code=201, summary="Run it now", dependencies=[OPERATOR])
def run_spec(
    name: Name,
    caller: Caller,
    services: Services,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> CampaignDocument:
    campaign_id = engine.start(services.pool, name, caller.id, idempotency_key)
    response.headers["Location"] = f"/api/v1/campaigns/{campaign_id}"
    return services.run(campaign_document, campaign_id)
