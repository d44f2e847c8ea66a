"""What a campaign ran on: the part of its result that lets someone else repeat it."""

from __future__ import annotations

from dataclasses import replace

from pydantic import BaseModel, Field

from iofleet.model.spec import System
from iofleet.store import recordings
from iofleet.store.campaigns import Campaign
from iofleet.store.database.pool import Connection
from iofleet_agent.contract.hosts import HostFacts, Smart
from iofleet_agent.contract.messages import TargetFacts


class HostEnvironment(BaseModel):
    name: str
    facts: HostFacts | None = Field(description="At the start; null if its agent sent none.")
    smart_after: dict[str, Smart] = Field(description="At the end, by drive.")


class WorkerEnvironment(BaseModel):
    name: str
    host: str
    server: str | None
    labels: dict[str, str]
    fio_version: str | None
    cpus: int | None
    memory_bytes: int | None
    targets: list[TargetFacts]


class Environment(BaseModel):
    iofleet_version: str
    hosts: list[HostEnvironment]
    workers: list[WorkerEnvironment]
    declared: System


def environment_of(db: Connection, campaign: Campaign) -> Environment:
    hosts: dict[str, HostEnvironment] = {}
    for recording in recordings.of_campaign(db, campaign.id):
        blank = HostEnvironment(name=recording.host, facts=None, smart_after={})
        host = hosts.setdefault(recording.host, blank)
        host.facts = host.facts or recording.before
        drives = recording.after.drives if recording.after else []
        host.smart_after = {drive.name: drive.smart for drive in drives if drive.smart}
    return Environment(
        iofleet_version=campaign.version,
        hosts=list(hosts.values()),
        workers=[
            WorkerEnvironment(**vars(replace(member.facts, name=member.name)), host=member.host)
            for member in campaign.members
        ],
        declared=campaign.spec.system,
    )
