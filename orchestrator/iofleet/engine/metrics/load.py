"""What the workers of running steps are doing. These series end with their step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from psycopg.rows import DictRow

from iofleet.engine.live.silence import fresh_s
from iofleet.store import running_totals
from iofleet.store.database.pool import Connection
from iofleet.store.running_totals import (
    BUCKETS,
    BYTES,
    DIRECTIONS,
    IOS,
    LATENCY_NS,
    RunningTotal,
    Sums,
)
from iofleet_agent.contract.drivers import driver_for
from iofleet_agent.contract.options import MIXED_PATTERNS

_HOST = ("cluster", "host", "direction")
_WORKER = ("cluster", "host", "worker", "direction")
_BOUNDS = [repr(edge_ns / 1e9) for edge_ns in running_totals.EDGES_NS]
# More than one, since a late sample is followed by a very short one.
_RATE_SAMPLES = 3


def load_metrics(db: Connection) -> Iterator[Metric]:
    workers = db.execute(
        f"""
        SELECT a.id, h.cluster, h.name AS host, w.name AS worker, a.outcome IS NULL AS working,
               epoch_now() - a.last_at AS silent_s, recent.*,
               count(*) OVER (PARTITION BY s.id) AS step_workers,
               s.plan->'params'->>'ioengine' AS ioengine, s.plan->'params'->>'rw' AS rw
        FROM steps s JOIN assignments a ON a.step_id = s.id
        JOIN workers w ON w.id = a.worker_id JOIN hosts h ON h.id = a.host_id,
        LATERAL (
            SELECT max(end_at) - min(start_at) AS span_s,
                   sum(read_ios)::float8 AS read_ios, sum(read_bytes)::float8 AS read_bytes,
                   sum(write_ios)::float8 AS write_ios, sum(write_bytes)::float8 AS write_bytes
            FROM (SELECT * FROM samples WHERE assignment_id = a.id
                  ORDER BY sequence DESC LIMIT {_RATE_SAMPLES}) AS newest
        ) AS recent
        WHERE s.status = 'running' AND a.last_at IS NOT NULL ORDER BY h.name, w.name
        """,
    ).fetchall()
    totals = running_totals.catch_up(db, [worker["id"] for worker in workers])
    yield from _rates(workers, totals)
    yield from _totals(workers, totals)
    yield _lag(workers)


def _labels(row: DictRow, direction: str) -> tuple[str, ...]:
    """A driver without histograms counts the reads and writes of a mix together."""
    mixed = not driver_for(row["ioengine"]).histograms and row["rw"] in MIXED_PATTERNS
    return row["cluster"], row["host"], row["worker"], "mixed" if mixed else direction


def _rates(workers: Sequence[DictRow], totals: dict[int, RunningTotal]) -> list[Metric]:
    lately = f"over the worker's last {_RATE_SAMPLES} samples."
    iops = GaugeMetricFamily("iofleet_worker_iops", f"I/Os a second, {lately}", labels=_WORKER)
    bandwidth = GaugeMetricFamily(
        "iofleet_worker_bytes_per_second", f"Bytes a second, {lately}", labels=_WORKER
    )
    for row in workers:
        fresh = row["silent_s"] <= fresh_s(row["step_workers"])
        if not (row["working"] and row["span_s"] and fresh):
            continue
        for direction, sums in zip(DIRECTIONS, totals[row["id"]].sums, strict=True):
            if sums[IOS] or row[f"{direction}_ios"]:
                labels = _labels(row, direction)
                iops.add_metric(labels, row[f"{direction}_ios"] / row["span_s"])
                bandwidth.add_metric(labels, row[f"{direction}_bytes"] / row["span_s"])
    return [iops, bandwidth]


def _totals(workers: Sequence[DictRow], totals: dict[int, RunningTotal]) -> list[Metric]:
    ios = CounterMetricFamily("iofleet_worker_ios", "I/Os completed in this step.", labels=_WORKER)
    moved = CounterMetricFamily("iofleet_worker_bytes", "Bytes moved in this step.", labels=_WORKER)
    latency = HistogramMetricFamily(
        "iofleet_worker_latency_seconds", "Total latency of this step's I/Os.", labels=_WORKER
    )
    host_latency = HistogramMetricFamily(
        "iofleet_host_latency_seconds", "Total latency over the host's workers.", labels=_HOST
    )
    # A counter that is catching up would show a rate that never was.
    behind = {row["host"] for row in workers if totals[row["id"]].behind}
    hosts: dict[tuple[str, ...], list[Sums]] = defaultdict(list)
    for row in workers:
        for direction, sums in zip(DIRECTIONS, totals[row["id"]].sums, strict=True):
            if sums[IOS] and row["host"] not in behind:
                labels = _labels(row, direction)
                ios.add_metric(labels, sums[IOS])
                moved.add_metric(labels, sums[BYTES])
                if not driver_for(row["ioengine"]).histograms:
                    continue
                # Workers are many, so they get every second edge.
                _add_histogram(latency, labels, sums, stride=2)
                hosts[row["cluster"], row["host"], direction].append(sums)
    for host, each in hosts.items():
        _add_histogram(host_latency, host, sum(each[1:], each[0]), stride=1)
    return [ios, moved, latency, host_latency]


def _add_histogram(
    family: HistogramMetricFamily, labels: Sequence[str], sums: Sums, *, stride: int
) -> None:
    *below, count = sums[BUCKETS].cumsum().tolist()
    buckets = [*zip(_BOUNDS[::stride], below[::stride], strict=True), ("+Inf", count)]
    family.add_metric(labels, buckets, sums[LATENCY_NS] / 1e9)


def _lag(workers: Sequence[DictRow]) -> Metric:
    lag = GaugeMetricFamily(
        "iofleet_ingest_lag_seconds",
        "Age of the newest sample from a host that is under load.",
        labels=("cluster", "host"),
    )
    hosts: dict[tuple[str, str], list[float]] = defaultdict(list)
    for row in workers:
        if row["working"]:
            hosts[row["cluster"], row["host"]].append(row["silent_s"])
    for host, silences_s in hosts.items():
        lag.add_metric(host, max(0.0, min(silences_s)))
    return lag
