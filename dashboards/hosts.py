"""The hosts during a campaign: what their agents recorded, and what node_exporter saw."""

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard, timeseries

from dashboards import envelope
from dashboards.board import annotate, any_of, board, picker
from dashboards.panels import BANDWIDTH, IOPS, PERCENT, lines
from dashboards.queries import PromQl, Sql, among

_HOST = 'host=~"$host"'
# Each recorded second is a JSON document to parse, so a long campaign is thinned to about as many.
RECORDED_SECONDS = 2000
PERIOD_OF_CAMPAIGN = (
    "SELECT min(started_at) AS since, max(coalesce(finished_at, now())) AS until"
    " FROM reporting.campaigns WHERE campaign_id = '$campaign'"
)


def build() -> dashboard.Dashboard:
    target = board("hosts", "CPUs, drives and ports during a campaign.")
    hosts = """
        SELECT host FROM reporting.hosts h, reporting.campaigns c
        WHERE campaign_id = '$campaign' AND cluster = ANY(clusters)
          AND (retired_at IS NULL OR retired_at >= c.created_at) ORDER BY 1
    """
    target.with_variable(any_of("host", hosts))
    target.with_panel(picker("hosts")).with_panel(envelope.heading())
    annotate(target, "campaign_id = '$campaign'")
    cpu = {"all CPUs": "cpu_busy_pct", "busiest CPU": "busiest_cpu_pct"}
    drives = {"read": "drive_read_iops", "write": "drive_write_iops"}
    ports = {"received": "received_bytes_per_s", "sent": "sent_bytes_per_s"}
    target.with_row(dashboard.Row("Recorded by the agents"))
    target.with_panel(_recorded("CPU", PERCENT, cpu))
    target.with_panel(_recorded("Drive IOPS", IOPS, drives))
    target.with_panel(_recorded("Network", BANDWIDTH, ports))
    target.with_row(dashboard.Row("From node_exporter"))
    for panel in _exported():
        target.with_panel(panel.span(8))
    return target


def _recorded(title: str, unit: str, columns: dict[str, str]) -> timeseries.Panel:
    values = ", ".join(f"('{name}', {column})" for name, column in columns.items())
    sql = f"""
        SELECT date_trunc('second', time) AS time, host || ' ' || name AS metric, value
        FROM reporting.host_counters, LATERAL (VALUES {values}) v (name, value)
        WHERE campaign_id = '$campaign' AND host = {among("host")}
          AND mod(floor(date_part('epoch', time))::bigint, (
              SELECT 1 + floor(extract(epoch FROM until - since)
                               * cardinality(ARRAY[$host]::text[]) / {RECORDED_SECONDS})::bigint
              FROM ({PERIOD_OF_CAMPAIGN}) period)) = 0
        ORDER BY 1
    """
    about = "Single seconds, evenly picked if the campaign is long. Only drives that serve its I/O."
    return lines(title, about, Sql(sql, "time_series"), unit).span_nulls(True).span(8)


def _exported() -> list[timeseries.Panel]:
    def rate(metric: str, selector: str = "") -> str:
        return f"rate(node_{metric}_total{{{_HOST}{selector}}}[$__rate_interval])"

    def panel(title: str, unit: str, series: dict[str, str]) -> timeseries.Panel:
        about = "Needs `node_exporter` in the host's workers file."
        return lines(title, about, PromQl(series), unit)

    def cpu(modes: str) -> str:
        return f"avg by (host) (sum by (host, cpu) ({rate('cpu_seconds', f',mode{modes}')}))"

    def devices(ways: dict[str, str]) -> dict[str, str]:
        return {"{{host}} {{device}} " + way: rate(metric) for way, metric in ways.items()}

    time_spent = {
        "{{host}} busy": cpu('!~"idle|iowait|steal"'),
        "{{host}} waiting for I/O": cpu('="iowait"'),
        "{{host}} stolen": cpu('="steal"'),
    }
    memory = {"{{host}}": f"node_memory_MemAvailable_bytes{{{_HOST}}}"}
    traffic = {"received": "network_receive_bytes", "sent": "network_transmit_bytes"}
    ios = {"read": "disk_reads_completed", "write": "disk_writes_completed"}
    moved = {"read": "disk_read_bytes", "write": "disk_written_bytes"}
    queued = {"{{host}} {{device}}": rate("disk_io_time_weighted_seconds")}
    return [
        panel("CPU time", "percentunit", time_spent),
        panel("Available memory", "bytes", memory),
        panel("Traffic by port", BANDWIDTH, devices(traffic)),
        panel("IOPS by drive", IOPS, devices(ios)),
        panel("Bandwidth by drive", BANDWIDTH, devices(moved)),
        panel("I/Os in flight by drive", "none", queued),
    ]
