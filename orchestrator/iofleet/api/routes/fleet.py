from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from iofleet.api.context import ADMIN, OPERATOR, VIEWER, Name, Services
from iofleet.engine import holds, inspection
from iofleet.engine.inspection import Diagnosis
from iofleet.model.values import PRINTABLE, Time
from iofleet.store import fleet, leases
from iofleet_agent.contract.actions import ActionFacts
from iofleet_agent.contract.messages import TargetFacts

router = APIRouter(tags=["fleet"])


class WorkerDocument(BaseModel):
    name: str
    host: str
    cluster: str
    online: bool = Field(description="Whether its agent is in touch.")
    problem: str | None = Field(description="Why it can't take a load.")
    held_by: str | None = Field(description="The campaign that has leased its cluster.")
    server: str | None = Field(description="Its fio server; null for the agent's own machine.")
    labels: dict[str, str]
    targets: list[TargetFacts]
    fio_version: str | None
    agent_version: str
    cpus: int | None
    memory_bytes: int | None
    seen_at: Time


@router.get("/workers", summary="List the fleet", dependencies=[VIEWER])
def list_workers(services: Services) -> list[WorkerDocument]:
    with services.pool.connection() as db:
        holders = {lease.cluster: lease.campaign_id for lease in leases.in_force(db)}
        return [
            WorkerDocument(
                **vars(worker.member.facts),
                host=worker.member.host,
                cluster=worker.member.cluster,
                online=worker.online,
                held_by=holders.get(worker.member.cluster),
                agent_version=worker.agent_version,
                seen_at=worker.seen_at,
            )
            for worker in fleet.list_workers(db)
        ]


@router.delete(
    "/workers/{host}/{name}",
    status_code=204,
    summary="Retire a worker, so that campaigns run without it",
    dependencies=[ADMIN],
)
def retire_worker(host: Name, name: Name, services: Services) -> None:
    services.run(fleet.retire_worker, host, name)


class HostDocument(BaseModel):
    name: str
    cluster: str
    online: bool
    agent_version: str
    seen_at: Time
    actions: list[ActionFacts] = Field(description="Those that its workers file offers.")


@router.get("/hosts", summary="List the hosts, storage nodes included", dependencies=[VIEWER])
def list_hosts(services: Services) -> list[HostDocument]:
    with services.pool.connection() as db:
        hosts = fleet.list_hosts(db)
        offers = fleet.actions_of(db, [host.cluster for host in hosts])
    offered = {each.host: each.actions for each in offers}
    return [HostDocument(**vars(host), actions=offered.get(host.name, [])) for host in hosts]


class HoldDocument(BaseModel):
    campaign_id: str
    clusters: list[str]
    action: str
    host: str
    problem: str


@router.get(
    "/holds", summary="List the undos that failed or are unconfirmed", dependencies=[VIEWER]
)
def list_holds(services: Services) -> list[HoldDocument]:
    return [
        HoldDocument(**vars(hold), action=hold.name, problem=holds.problem(hold))
        for hold in services.run(holds.stuck)
    ]


@router.delete(
    "/hosts/{host}", status_code=204, summary="Retire a host and its workers", dependencies=[ADMIN]
)
def retire_host(host: Name, services: Services) -> None:
    services.run(fleet.retire_host, host)


@router.post("/doctor", summary="Inspect the fleet; it writes nothing", dependencies=[OPERATOR])
def doctor(
    services: Services, cluster: Annotated[str | None, Query(pattern=PRINTABLE)] = None
) -> Diagnosis:
    return inspection.diagnose(services.pool, cluster)
