"""What Prometheus scrapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import get_args

import numpy as np
from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from iofleet.analysis.running_totals import (
    BUCKETS,
    BYTES,
    DIRECTIONS,
    EDGES_NS,
    IOS,
    LATENCY_NS,
    RATE_SAMPLES,
)
from iofleet.analysis.table import Numbers
from iofleet.engine import holds
from iofleet.engine.live.running_step import RunningStep, observe, reporting
from iofleet.engine.metric_text import Family, labelled
from iofleet.model.campaign import CampaignStatus
from iofleet.store import campaigns, running_totals, steps
from iofleet.store.database.pool import Connection, Pool, now
from iofleet.store.fleet import count_workers, list_hosts
from iofleet.store.listing import count_by_status
from iofleet_agent.contract import VERSION
from iofleet_agent.contract.drivers import driver_of

_BOUNDS = [repr(edge_ns / 1e9) for edge_ns in EDGES_NS]
_WORKER_STATES = ("ready", "busy", "unusable", "offline")


@dataclass(frozen=True)
class _Scrape:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def scrape(pool: Pool) -> bytes:
    with pool.connection() as db:
        state, load = _state_metrics(db), load_metrics(db)
    return load + generate_latest(_Scrape([*state, *_health_metrics(pool)]))


def _health_metrics(pool: Pool) -> Iterator[Metric]:
    """Of this process: the only ones that differ between orchestrators."""
    yield from PROCESS_COLLECTOR.collect()
    build = GaugeMetricFamily("iofleet_build_info", "This release.", labels=("version",))
    build.add_metric((VERSION,), 1)
    yield build
    stats = pool.get_stats()
    connections = GaugeMetricFamily(
        "iofleet_database_connections", "Connections in the pool.", labels=("state",)
    )
    connections.add_metric(("idle",), stats["pool_available"])
    connections.add_metric(("busy",), stats["pool_size"] - stats["pool_available"])
    yield connections
    yield CounterMetricFamily(
        "iofleet_database_wait_seconds",
        "Time spent waiting for a connection.",
        stats.get("requests_wait_ms", 0) / 1000,
    )
    yield CounterMetricFamily(
        "iofleet_database_timeouts",
        "Requests that got no connection.",
        stats.get("requests_errors", 0),
    )


def _state_metrics(db: Connection) -> list[Metric]:
    agents = GaugeMetricFamily(
        "iofleet_agent_up", "Whether the host's agent is polling.", labels=("cluster", "host")
    )
    for host in list_hosts(db):
        agents.add_metric((host.cluster, host.name), host.online)
    workers = GaugeMetricFamily(
        "iofleet_workers", "Workers in the fleet.", labels=("cluster", "state")
    )
    by_state = count_workers(db)
    for key in product(sorted({cluster for cluster, _ in by_state}), _WORKER_STATES):
        workers.add_metric(key, by_state.get(key, 0))
    campaigns = GaugeMetricFamily("iofleet_campaigns", "Stored campaigns.", labels=("status",))
    by_status = count_by_status(db)
    for status in get_args(CampaignStatus):
        campaigns.add_metric((status,), by_status.get(status, 0))
    held = GaugeMetricFamily(
        "iofleet_cluster_held",
        "1 while an undo that failed or is unconfirmed holds the cluster.",
        labels=("cluster", "campaign"),
    )
    for key in sorted({(name, h.campaign_id) for h in holds.stuck(db) for name in h.clusters}):
        held.add_metric(key, 1)
    return [agents, workers, campaigns, held]


def load_metrics(db: Connection) -> bytes:
    """Of the running steps and their workers. These series end with their step."""
    now_at = now(db)
    labels = ("cluster", "campaign", "name", "test", "step", "phase")
    info = GaugeMetricFamily("iofleet_step_info", "1 for each running step.", labels=labels)
    running = []
    for campaign_id, step in steps.running_steps(db).items():
        campaign = campaigns.get(db, campaign_id)
        running.append(own := observe(db, campaign, step, now_at))
        for cluster in campaign.clusters:
            about = campaign.id, campaign.name, step.plan.test, step.id, own.phase
            info.add_metric((cluster, *about), 1)
    workers = [worker for own in running for worker in _workers(db, own, now_at)]
    few = generate_latest(_Scrape([info, *_ages(running, now_at)]))
    return b"".join([few, *(family.text for family in [*_rates(workers), *_totals(workers)])])


@dataclass(frozen=True)
class _Direction:
    """Of one worker, over all of its loads."""

    labels: str
    host_labels: str
    has_latency: bool
    sums: Numbers
    # I/Os and bytes a second. NaN if its newest samples are too old.
    rates: Numbers


def _workers(db: Connection, running: RunningStep, now_at: float) -> Iterator[_Direction]:
    plan, heard = running.step.plan, [each for each in running.workers if each.last_at]
    totals = running_totals.load(db, [each.id for each in heard])
    fresh = {each.id for each in reporting(running.workers, now_at)}
    own_rates = totals.rates()
    own_rates[[each.id not in fresh for each in heard]] = np.nan
    ids, owners = np.unique([each.worker_id for each in heard], return_inverse=True)
    sums, rates = (np.zeros((len(ids), *each.shape[1:])) for each in (totals.sums, own_rates))
    np.add.at(sums, owners, totals.sums)
    np.add.at(rates, owners, own_rates)
    has_latency, undirected = driver_of(plan.params).histograms, plan.undirected
    for place, way in np.argwhere((sums[:, :, IOS] > 0) | (rates[:, :, IOS] > 0)).tolist():
        member = running.members[ids[place]]
        direction = "mixed" if undirected else DIRECTIONS[way]
        host = labelled(cluster=member.cluster, direction=direction, host=member.host)
        labels = f"{host},{labelled(worker=member.facts.name)}"
        yield _Direction(labels, host, has_latency, sums[place, way], rates[place, way])


def _rates(workers: Sequence[_Direction]) -> list[Family]:
    lately = f"over the worker's last {RATE_SAMPLES} samples."
    iops = Family("iofleet_worker_iops", "gauge", f"I/Os a second, {lately}")
    bandwidth = Family("iofleet_worker_bytes_per_second", "gauge", f"Bytes a second, {lately}")
    for each in workers:
        if each.rates[IOS] >= 0:
            iops.add(each.labels, float(each.rates[IOS]))
            bandwidth.add(each.labels, float(each.rates[BYTES]))
    return [iops, bandwidth]


def _totals(workers: Sequence[_Direction]) -> list[Family]:
    ios = Family("iofleet_worker_ios_total", "counter", "I/Os completed in this step.")
    moved = Family("iofleet_worker_bytes_total", "counter", "Bytes moved in this step.")
    latency = Family(
        "iofleet_worker_latency_seconds", "histogram", "Total latency of this step's I/Os."
    )
    host_latency = Family(
        "iofleet_host_latency_seconds", "histogram", "Total latency over the host's workers."
    )
    hosts: dict[str, list[Numbers]] = defaultdict(list)
    for each in workers:
        if each.sums[IOS] > 0:
            ios.add(each.labels, float(each.sums[IOS]))
            moved.add(each.labels, float(each.sums[BYTES]))
            if each.has_latency:
                # Workers are many, so they get every second edge.
                _add_histogram(latency, each.labels, each.sums, stride=2)
                hosts[each.host_labels].append(each.sums)
    for labels, own in hosts.items():
        _add_histogram(host_latency, labels, sum(own[1:], own[0]), stride=1)
    return [ios, moved, latency, host_latency]


def _add_histogram(family: Family, labels: str, sums: Numbers, *, stride: int) -> None:
    *below, count = sums[BUCKETS].cumsum().tolist()
    total_s = float(sums[LATENCY_NS]) / 1e9
    family.add_histogram(labels, _BOUNDS[::stride], [*below[::stride], count], total_s)


def _ages(running: Sequence[RunningStep], now_at: float) -> list[Metric]:
    silent = GaugeMetricFamily(
        "iofleet_worker_silent_seconds",
        "Age of the newest sample from a worker whose samples are overdue.",
        labels=("cluster", "host", "worker"),
    )
    lag = GaugeMetricFamily(
        "iofleet_ingest_lag_seconds",
        "Age of the newest sample from a host that is under load.",
        labels=("cluster", "host"),
    )
    heard_at: dict[tuple[str, str], float] = defaultdict(float)
    for own in running:
        # A worker's longest silence comes first, and stands for all of its loads.
        for late in {each.worker_id: each for each in reversed(own.silent)}.values():
            member = own.members[late.worker_id]
            silent.add_metric(
                (member.cluster, member.host, member.facts.name), now_at - late.since_at
            )
        for each in own.workers:
            if each.last_at and not each.outcome:
                host = own.members[each.worker_id].cluster, own.members[each.worker_id].host
                heard_at[host] = max(heard_at[host], each.last_at)
    for host, at in heard_at.items():
        lag.add_metric(host, max(0.0, now_at - at))
    return [silent, lag]
