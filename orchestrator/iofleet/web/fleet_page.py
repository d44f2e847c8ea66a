"""The fleet, by cluster and host."""

from __future__ import annotations

from dataclasses import dataclass

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from iofleet.api.context import VIEWER, Services
from iofleet.engine import holds
from iofleet.model.grouping import grouped
from iofleet.model.members import FleetHost
from iofleet.planning import sharing
from iofleet.store import campaigns, leases
from iofleet.store import fleet as store
from iofleet.web.campaign_controls import can_release
from iofleet.web.rendering import page
from iofleet_agent.contract.actions import ActionFacts
from iofleet_agent.contract.messages import TargetFacts, WorkerFacts

# With more workers than this, only the hosts that need attention start unfolded.
_FEW_WORKERS = 24

router = APIRouter(dependencies=[VIEWER])


@dataclass(frozen=True)
class HostView:
    host: FleetHost
    workers: list[WorkerFacts]
    actions: list[ActionFacts]
    # When the worker with the oldest facts was inspected.
    inspected_at: float | None

    def takes_writes(self, worker: WorkerFacts, target: TargetFacts) -> bool:
        refused = worker.problem or target.problem or target.write_refusal
        return self.host.online and target.writable and not refused

    @property
    def writable(self) -> int:
        return sum(self.takes_writes(w, target) for w in self.workers for target in w.targets)

    @property
    def troubled(self) -> list[WorkerFacts]:
        return [w for w in self.workers if w.problem or any(t.problem for t in w.targets)]

    @property
    def fio_versions(self) -> list[str]:
        return sorted({worker.fio_version for worker in self.workers if worker.fio_version})


@router.get("/fleet")
def fleet(request: Request, services: Services) -> HTMLResponse:
    with services.pool.connection() as db:
        hosts = store.list_hosts(db)
        workers = store.list_workers(db)
        holders = {
            lease.cluster: campaigns.get(db, lease.campaign_id) for lease in leases.in_force(db)
        }
        offers = store.actions_of(db, [host.cluster for host in hosts])
        stuck = holds.stuck(db)
        releasable = {
            key
            for key in {hold.campaign_id for hold in stuck} | {c.id for c in holders.values()}
            if can_release(db, campaigns.get(db, key), services.since_at)
        }
    offered = {each.host: each.actions for each in offers}
    # As a campaign would find them: another host may offer the same disk for reading only.
    members = [worker.member for worker in workers]
    by_host = grouped(sharing.among(members, members), lambda member: member.host)
    oldest_last = sorted(workers, key=lambda worker: -worker.inspected_at)
    inspected_at = {worker.member.host: worker.inspected_at for worker in oldest_last}
    views = [
        HostView(
            host,
            [member.facts for member in by_host.get(host.name, [])],
            offered.get(host.name, []),
            inspected_at.get(host.name),
        )
        for host in hosts
    ]
    return page(
        request,
        "fleet.html",
        clusters=grouped(views, lambda view: view.host.cluster),
        holders=holders,
        holds={
            key: holds.explain(own) for key, own in grouped(stuck, lambda h: h.campaign_id).items()
        },
        held={cluster for hold in stuck for cluster in hold.clusters},
        hosts=hosts,
        workers=workers,
        ready=sum(len(view.workers) - len(view.troubled) for view in views if view.host.online),
        targets=[target for worker in workers for target in worker.member.facts.targets],
        writable=sum(view.writable for view in views),
        releasable=releasable,
        unfolded=len(workers) <= _FEW_WORKERS,
    )
