from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from iofleet.api.context import OPERATOR, Services
from iofleet.engine import inspection
from iofleet.model.values import PRINTABLE
from iofleet.planning.diagnosis import Fault, faults_of
from iofleet.store import fleet, leases
from iofleet.store.database.pool import now
from iofleet_agent.contract import VERSION

router = APIRouter(tags=["fleet"])


class Diagnosis(BaseModel):
    version: str = Field(description="The orchestrator's.")
    hosts: int
    workers: int
    targets: int
    in_use: list[str] = Field(description="Clusters judged by their last look, not a new one.")
    faults: list[Fault]


@router.post("/doctor", summary="Look the fleet over; it writes nothing", dependencies=[OPERATOR])
def doctor(
    services: Services, cluster: Annotated[str | None, Query(pattern=PRINTABLE)] = None
) -> Diagnosis:
    with services.pool.connection() as db:
        hosts = [host for host in fleet.list_hosts(db) if cluster in (None, host.cluster)]
        online = {host.name for host in hosts if host.online}
        members = [each.member for each in fleet.list_workers(db) if each.member.host in online]
        # A look would disturb the campaign.
        in_use = {lease.cluster for lease in leases.in_force(db)} & {h.cluster for h in hosts}
        now_at = now(db)
    idle = [member for member in members if member.cluster not in in_use]
    members = inspection.inspect_now(services.pool, idle) + [
        member for member in members if member.cluster in in_use
    ]
    return Diagnosis(
        version=VERSION,
        hosts=len(hosts),
        workers=len(members),
        targets=sum(len(member.facts.targets) for member in members),
        in_use=sorted(in_use),
        faults=faults_of(hosts, members, now_at),
    )
