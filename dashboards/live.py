"""What the clusters are doing now, from Prometheus."""

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard, table

from dashboards import panels
from dashboards.board import annotate, any_of, board
from dashboards.panels import BANDWIDTH, IOPS, heat, lines
from dashboards.queries import PromQl

_CLUSTER = '{cluster=~"$cluster"}'
_UNJUDGED = "Warm-ups and fills included; a step gets its verdict when it ends."
_IN_VIEW = """clusters && ARRAY[$cluster]::text[] AND created_at <= $__timeTo()
                AND coalesce(finished_at, 'infinity') >= $__timeFrom()"""
# Over a long range, shading every step would hide the lines.
_ANNOTATED = 20


def build() -> dashboard.Dashboard:
    target = board("live", "The load on the clusters, as it happens.").refresh("5s")
    target.with_variable(
        any_of("cluster", "SELECT DISTINCT cluster FROM reporting.hosts ORDER BY 1")
    )
    annotate(
        target,
        f"""campaign_id = ANY(ARRAY(
            SELECT campaign_id FROM reporting.campaigns WHERE {_IN_VIEW}
            ORDER BY created_at DESC LIMIT {_ANNOTATED}))""",
    )

    def summed(metric: str, *labels: str) -> PromQl:
        legend = " ".join("{{" + label + "}}" for label in labels)
        return PromQl({legend: f"sum by ({', '.join(labels)}) ({metric}{_CLUSTER})"})

    iops, bandwidth = "iofleet_worker_iops", "iofleet_worker_bytes_per_second"
    merged = "From the hosts' histograms, merged; coarser than a step's result."
    lag = "The age of each host's newest sample. While it is high, the other panels are behind."
    silence = "For how long each has sent nothing. The other panels lack it. Empty if all is well."
    silent = f"iofleet_worker_silent_seconds{_CLUSTER}"
    for panel in (
        _campaigns(),
        lines("IOPS", _UNJUDGED, summed(iops, "cluster", "direction"), IOPS).span(8),
        lines("Bandwidth", _UNJUDGED, summed(bandwidth, "cluster", "direction"), BANDWIDTH).span(8),
        lines("Latency", merged, _latency(), "s").span(8),
        heat("IOPS by worker", _UNJUDGED, summed(iops, "host", "worker"), IOPS),
        lines("IOPS by host", _UNJUDGED, summed(iops, "host"), IOPS).span(6),
        lines("Workers", "", summed("iofleet_workers", "state"), "none").decimals(0).span(6),
        lines("Silent workers", silence, PromQl({"{{host}} {{worker}}": silent}), "s").span(6),
        lines("Ingest lag", lag, summed("iofleet_ingest_lag_seconds", "host"), "s").span(6),
    ):
        target.with_panel(panel)
    return target


def _latency() -> PromQl:
    def rate(part: str, labels: str = "cluster") -> str:
        series = f"iofleet_host_latency_seconds_{part}{_CLUSTER}"
        # A rate looks back, and would go on showing the latency from before a stall.
        reporting = f"and on (cluster, host) iofleet_worker_iops{_CLUSTER}"
        return f"sum by ({labels}) (rate({series}[$__rate_interval]) {reporting})"

    buckets = rate("bucket", "cluster, le")
    return PromQl(
        {
            "{{cluster}} mean": f"{rate('sum')} / {rate('count')}",
            "{{cluster}} p50": f"histogram_quantile(0.5, {buckets})",
            "{{cluster}} p99": f"histogram_quantile(0.99, {buckets})",
        }
    )


def _campaigns() -> table.Panel:
    sql = f"""
        SELECT c.campaign_id AS campaign, name, c.status,
               array_to_string(clusters, ', ') AS clusters, c.started_at AS started,
               (SELECT concat_ws(' ', '#' || step_number, test, load) FROM reporting.steps s
                WHERE s.campaign_id = c.campaign_id AND s.status = 'running') AS "running step",
               {panels.PERIOD_SQL}
        FROM reporting.campaigns c
        WHERE clusters && ARRAY[$cluster]::text[]
        ORDER BY c.status = 'running' DESC, c.status = 'queued' DESC, created_at DESC LIMIT 20
    """
    styles = panels.opening("campaign") | {"status": panels.STATUS}
    return panels.grid("Campaigns", "Running, queued, then the newest.", sql, styles).height(6)
