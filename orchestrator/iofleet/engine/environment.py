"""What a campaign ran on: the part of its result that lets someone else repeat it."""

from __future__ import annotations

from dataclasses import replace

from iofleet.model.campaign import Campaign
from iofleet.model.result import Environment, HostEnvironment, WorkerEnvironment
from iofleet.store import recordings
from iofleet.store.database.pool import Connection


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
