"""The health of this process: the only metrics that differ between orchestrators."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client import PROCESS_COLLECTOR
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from iofleet.store.database.pool import Pool
from iofleet_agent.contract import VERSION


def health_metrics(pool: Pool) -> Iterator[Metric]:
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
