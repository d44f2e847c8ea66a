"""Has agents inspect their workers and targets, before anything is decided about them."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import BaseModel, Field

from iofleet.model.members import Member, refreshed
from iofleet.planning import sharing
from iofleet.planning.diagnosis import Fault, faults_of
from iofleet.planning.jobs import Work
from iofleet.store import assignments, leases
from iofleet.store.database.pool import Connection, Pool, allow_long_pauses, now
from iofleet.store.fleet import list_hosts, list_workers, workers_not_to_ask
from iofleet_agent.contract import VERSION
from iofleet_agent.contract.messages import Assignment

# Facts as young as this are not asked for again, unless a write is about to rest on them.
FRESH_S = 2
TIMEOUT_S = 60


def begin(
    db: Connection,
    members: Sequence[Member],
    now_at: float,
    campaign_id: str | None = None,
    *,
    before_writing: bool = False,
) -> list[int]:
    skipped = workers_not_to_ask(db, math.inf if before_writing else now_at - FRESH_S)
    work = [
        Work(member.id, Assignment(0, member.facts.name, "inspect"))
        for member in members
        if member.id not in skipped
    ]
    return assignments.assign(db, work, now_at + TIMEOUT_S, campaign_id=campaign_id)


def goes_on(db: Connection, campaign_id: str, up_since_at: float) -> bool:
    """Whether an answer may still come. Only the time in which we could have heard it counts."""
    if now(db) < up_since_at + TIMEOUT_S:
        assignments.prolong_inspection(db, campaign_id, up_since_at + TIMEOUT_S)
    return assignments.awaits_inspections(db, campaign_id)


def conclude(
    db: Connection, members: Sequence[Member], unanswered: Mapping[int, str | None]
) -> list[Member]:
    """The members with their newest facts. One that gave no answer has that as its problem."""
    fleet = {worker.member.id: worker for worker in list_workers(db)}
    fresh = []
    for member in members:
        worker = fleet.get(member.id)
        if worker is None:
            facts = replace(member.facts, problem="it has left the fleet; start its agent again")
        elif not worker.online or member.id in unanswered:
            silent = f"its agent on {member.host} doesn't answer; check that it is running"
            facts = replace(member.facts, problem=unanswered.get(member.id) or silent)
        else:
            facts = worker.member.facts
        fresh.append(refreshed(member, facts))
    # An agent that is offline on the same machine knew inodes that may since be another file's.
    machines = {member.facts.machine for member in fresh}
    others = [
        w.member for w in fleet.values() if w.online or w.member.facts.machine not in machines
    ]
    return sharing.among(fresh, others)


def inspect_now(pool: Pool, members: list[Member]) -> list[Member]:
    """Outside any campaign. It waits for the answers."""
    with pool.connection() as db:
        ids = begin(db, members, now(db))
    while True:
        with pool.connection() as db:
            if not assignments.awaits_inspections(db, ids):
                unanswered = assignments.unanswered_inspections(db, ids)
                assignments.forget_inspection(db, ids)
                break
        time.sleep(0.1)
    with pool.connection() as db:
        allow_long_pauses(db)
        return conclude(db, members, unanswered)


class Diagnosis(BaseModel):
    version: str = Field(description="The orchestrator's.")
    hosts: int
    workers: int
    targets: int
    in_use: list[str] = Field(
        description="Clusters judged by their last inspection, not a new one."
    )
    faults: list[Fault]


def diagnose(pool: Pool, cluster: str | None) -> Diagnosis:
    with pool.connection() as db:
        hosts = [host for host in list_hosts(db) if cluster in (None, host.cluster)]
        online = {host.name for host in hosts if host.online}
        members = [each.member for each in list_workers(db) if each.member.host in online]
        # An inspection would disturb the campaign.
        in_use = {lease.cluster for lease in leases.in_force(db)} & {h.cluster for h in hosts}
        now_at = now(db)
    idle = [member for member in members if member.cluster not in in_use]
    members = inspect_now(pool, idle) + [member for member in members if member.cluster in in_use]
    return Diagnosis(
        version=VERSION,
        hosts=len(hosts),
        workers=len(members),
        targets=sum(len(member.facts.targets) for member in members),
        in_use=sorted(in_use),
        faults=faults_of(hosts, members, now_at),
    )
