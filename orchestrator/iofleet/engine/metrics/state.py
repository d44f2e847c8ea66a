"""The state of the fleet and its campaigns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import GaugeMetricFamily, Metric

from iofleet.engine.live.progress import phase_of
from iofleet.engine.live.silence import silences
from iofleet.model.campaign import CampaignStatus
from iofleet.store.assignments import progress_of_step
from iofleet.store.database.pool import Connection, now
from iofleet.store.fleet import ONLINE, list_hosts
from iofleet.store.steps import running_step

WORKER_STATES = ("ready", "busy", "unusable", "offline")


def state_metrics(db: Connection) -> Iterator[Metric]:
    yield from _steps(db)
    for metric in (_agents, _workers, _campaigns):
        yield metric(db)


def _steps(db: Connection) -> list[Metric]:
    labels = ("cluster", "campaign", "name", "test", "step", "phase")
    steps = GaugeMetricFamily("iofleet_step_info", "1 for each running step.", labels=labels)
    silent = GaugeMetricFamily(
        "iofleet_worker_silent_seconds",
        "Age of the newest sample from a worker whose samples are overdue.",
        labels=("cluster", "host", "worker"),
    )
    now_at = now(db)
    rows = db.execute(
        """
        SELECT c.id, c.name, c.clusters FROM steps s JOIN campaigns c ON c.id = s.campaign_id
        WHERE s.status = 'running'
        """
    )
    for campaign in rows.fetchall():
        if (step := running_step(db, campaign["id"])) is None:
            continue
        found = silences(db, step, progress_of_step(db, step.id), now_at)
        about = campaign["id"], campaign["name"] or "", step.plan.test, step.id
        for cluster in campaign["clusters"]:
            steps.add_metric((cluster, *about, phase_of(step, found, now_at)), 1)
        for each in found:
            silent.add_metric((each.cluster, each.host, each.worker), now_at - each.since_at)
    return [steps, silent]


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
    rows = db.execute(
        f"""
        SELECT h.cluster, count(*),
               CASE WHEN NOT {ONLINE} THEN 'offline'
                    WHEN w.id IN (SELECT a.worker_id FROM assignments a
                                  JOIN steps s ON s.id = a.step_id
                                  WHERE s.status = 'running' AND a.outcome IS NULL) THEN 'busy'
                    WHEN w.facts->>'problem' IS NOT NULL THEN 'unusable'
                    ELSE 'ready' END AS state
        FROM workers w JOIN hosts h ON h.id = w.host_id
        WHERE w.retired_at IS NULL AND ({ONLINE} OR NOT h.transient) GROUP BY h.cluster, state
        """
    )
    counts = {(row["cluster"], row["state"]): row["count"] for row in rows}
    for cluster in sorted({cluster for cluster, _ in counts}):
        for state in WORKER_STATES:
            workers.add_metric((cluster, state), counts.get((cluster, state), 0))
    return workers


def _campaigns(db: Connection) -> Metric:
    campaigns = GaugeMetricFamily("iofleet_campaigns", "Stored campaigns.", labels=("status",))
    rows = db.execute("SELECT status, count(*) FROM campaigns GROUP BY status")
    counts = {row["status"]: row["count"] for row in rows}
    for status in get_args(CampaignStatus):
        campaigns.add_metric((status,), counts.get(status, 0))
    return campaigns
