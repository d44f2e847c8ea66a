"""The state of the fleet and its campaigns."""

from __future__ import annotations

from itertools import product
from typing import get_args

from prometheus_client.core import GaugeMetricFamily, Metric

from iofleet.model.campaign import CampaignStatus
from iofleet.store.database.pool import Connection
from iofleet.store.fleet import count_workers, list_hosts
from iofleet.store.listing import count_by_status

WORKER_STATES = ("ready", "busy", "unusable", "offline")


def state_metrics(db: Connection) -> list[Metric]:
    agents = GaugeMetricFamily(
        "iofleet_agent_up", "Whether the host's agent is polling.", labels=("cluster", "host")
    )
    for host in list_hosts(db):
        agents.add_metric((host.cluster, host.name), host.online)
    workers = GaugeMetricFamily(
        "iofleet_workers", "Workers in the fleet.", labels=("cluster", "state")
    )
    by_state = count_workers(db)
    for key in product(sorted({cluster for cluster, _ in by_state}), WORKER_STATES):
        workers.add_metric(key, by_state.get(key, 0))
    campaigns = GaugeMetricFamily("iofleet_campaigns", "Stored campaigns.", labels=("status",))
    by_status = count_by_status(db)
    for status in get_args(CampaignStatus):
        campaigns.add_metric((status,), by_status.get(status, 0))
    return [agents, workers, campaigns]
