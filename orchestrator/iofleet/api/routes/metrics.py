from __future__ import annotations

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from iofleet.api.context import VIEWER, Services
from iofleet.engine.metrics import scrape
from iofleet.store.fleet import list_hosts

router = APIRouter(tags=["prometheus"], dependencies=[VIEWER])

# The client's own default names a later version, which Prometheus 2 doesn't know.
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class TargetGroup(BaseModel):
    targets: list[str] = Field(description="HOST:PORT of the host's node_exporter.")
    labels: dict[str, str] = Field(description="Its `host` and `cluster`.")


@router.get("/metrics", response_class=PlainTextResponse, summary="Read the live metrics")
def metrics(services: Services) -> PlainTextResponse:
    return PlainTextResponse(scrape(services.pool), media_type=_TEXT_FORMAT)


@router.get("/api/v1/prometheus/targets", summary="Discover the hosts' node_exporters")
def targets(services: Services) -> list[TargetGroup]:
    # Those of offline hosts too: they may show why the agent is gone.
    return [
        TargetGroup(targets=[h.node_exporter], labels={"host": h.name, "cluster": h.cluster})
        for h in services.run(list_hosts)
        if h.node_exporter
    ]
