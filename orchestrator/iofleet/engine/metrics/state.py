"""The state of the fleet and its campaigns."""

from __future__ import annotations

from typing import get_args

from prometheus_client.core import GaugeMetricFamily, Metric

from iofleet.model.campaign import CampaignStatus
from iofleet.store.database.pool import Connection
from iofleet.store.fleet import count_workers, list_hosts
from iofleet.store.listing import count_by_status

WORKER_STATES = ("ready", "busy", "unusable", "offline")


def state_metrics(db: Connection) -> list[Metric]:
    return [_agents(db), _workers(db), _campaigns(db)]


def _agents(db: Connection) -> Metric:
    agents = GaugeMetricFamily(
        "iofleet_agent_up", "Whether the host's agent is polling.", labels=("cluster", "host")
    )
    for host in list_hosts(db):
        agents.add_metric((host.cluster, host.name), host.online)
    return agents


def _workers(db: Connection) -> Metric:
    workers = GaugeMetricFamily(
        "iofleet_workers", "Workers in the fleet.", labels=("cluster", "state")
    )
    counts = count_workers(db)
    for cluster in sorted({cluster for cluster, _ in counts}):
        for state in WORKER_STATES:
            workers.add_metric((cluster, state), counts.get((cluster, state), 0))
    return workers


def _campaigns(db: Connection) -> Metric:
    campaigns = GaugeMetricFamily("iofleet_campaigns", "Stored campaigns.", labels=("status",))
    counts = count_by_status(db)
    for status in get_args(CampaignStatus):
        campaigns.add_metric((status,), counts.get(status, 0))
    return campaigns
