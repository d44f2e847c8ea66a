from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, Field

from iofleet.api.context import OPERATOR, VIEWER, Name, Services
from iofleet.compare.outcome import campaign_outcome
from iofleet.engine.comparing import compare_named, completed_baseline
from iofleet.engine.results import campaign_document
from iofleet.engine.trend import Trend, trend_of
from iofleet.model.comparison import Comparison
from iofleet.model.values import PRINTABLE
from iofleet.render.outputs import OUTPUTS, FileFormat, FileName
from iofleet.specs.tolerances import tolerances_from_flags
from iofleet.store import baselines
from iofleet.store.baselines import Baseline

router = APIRouter(tags=["comparisons"], dependencies=[VIEWER])

_REFERENCE = "A campaign's id, a baseline's name or a campaign's name."
Reference = Annotated[str, Query(pattern=PRINTABLE, max_length=200, description=_REFERENCE)]
Strict = Annotated[bool, Query(description="A suspect step is no answer, as under `--strict`.")]


def _comparison(
    services: Services,
    base: Reference,
    new: Reference,
    tolerance: Annotated[list[str] | None, Query(examples=[["5%", "p99=20%"]])] = None,
) -> Comparison:
    tolerances = tolerances_from_flags(tolerance or [])
    return services.run(compare_named, base, new, tolerances)


Compared = Annotated[Comparison, Depends(_comparison)]


@router.get("/comparisons", summary="Compare two campaigns")
def get_comparison(comparison: Compared) -> Comparison:
    return comparison


@router.get("/trends", summary="Follow the campaigns of one name")
def get_trend(
    services: Services,
    name: Annotated[str, Query(pattern=PRINTABLE, max_length=200, examples=["nightly"])],
    tag: Annotated[str | None, Query(pattern=PRINTABLE, max_length=64, examples=["commit"])] = None,
    limit: Annotated[int, Query(ge=1, le=1000, description="The latest so many.")] = 60,
) -> Trend:
    return services.run(trend_of, name, tag, limit)


def _add_output(name: FileName, output: FileFormat) -> None:
    def of_campaign(campaign_id: Name, services: Services, strict: Strict = False) -> Response:
        document = services.run(campaign_document, campaign_id, detail=False)
        text = output.of_campaign(document, campaign_outcome(document, strict=strict))
        return Response(text, media_type=output.MEDIA_TYPE)

    def of_comparison(comparison: Compared) -> Response:
        return Response(output.of_comparison(comparison), media_type=output.MEDIA_TYPE)

    for path, subject, endpoint in (
        ("/campaigns/{campaign_id}", "a result", of_campaign),
        ("/comparisons", "a comparison", of_comparison),
    ):
        router.add_api_route(
            f"{path}/{name}",
            endpoint,
            summary=f"Read {subject} as {name}",
            response_class=Response,
            responses={200: {"content": {output.MEDIA_TYPE: {"schema": {"type": "string"}}}}},
        )


for _name, _output in OUTPUTS.items():
    _add_output(_name, _output)


class BaselineRequest(BaseModel):
    campaign_id: str = Field(pattern=PRINTABLE, max_length=200, examples=["4a901c619fa9"])


@router.get("/baselines", summary="List the baselines")
def list_baselines(services: Services) -> list[Baseline]:
    return services.run(baselines.list_baselines)


# A baseline is often named after a branch, and so may hold a slash.
@router.put("/baselines/{name:path}", summary="Name a baseline", dependencies=[OPERATOR])
def set_baseline(name: Name, request: BaselineRequest, services: Services) -> Baseline:
    with services.pool.connection() as db:
        return baselines.set_baseline(db, name, completed_baseline(db, request.campaign_id).id)


@router.delete(
    "/baselines/{name:path}", status_code=204, summary="Forget a baseline", dependencies=[OPERATOR]
)
def remove_baseline(name: Name, services: Services) -> None:
    services.run(baselines.remove_baseline, name)
