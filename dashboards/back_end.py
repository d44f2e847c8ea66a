"""What lay behind a campaign's load: the back end's readings, and the drives' counters."""

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard, timeseries

from dashboards.board import annotation
from dashboards.hosts import PERIOD_OF_CAMPAIGN, RECORDED_SECONDS
from dashboards.panels import BANDWIDTH, IOPS, lines
from dashboards.queries import Sql
from iofleet.analysis.back_end_series import REACH_S

_COLUMNS = 1000
_SYSTEM = "concat_ws(' ', back_end, back_end_id)"
# Readings that are further apart say nothing of the time between them.
_GAP_S = 2 * REACH_S


def charts() -> list[timeseries.Panel]:
    objects = {"degraded": "degraded_objects", "misplaced": "misplaced_objects"}
    return [
        _readings("Back end's IOPS", IOPS, {"read": "read_iops", "write": "write_iops"}).span(8),
        _readings("Recovery", BANDWIDTH, {"recovery": "recovery_bytes_per_s"}).span(8),
        _readings("Degraded and misplaced objects", "short", objects).span(8),
        _drives().span(8),
        _readings("Scrubbing", "short", {"being scrubbed": "scrubbing_parts"}).span(16),
    ]


def _readings(title: str, unit: str, columns: dict[str, str]) -> timeseries.Panel:
    values = ", ".join(f"('{name}', {column})" for name, column in columns.items())
    sql = f"""
        WITH period AS (
            SELECT date_trunc('second', since) AS since, interval '1 s'
                       * greatest(1, ceil(extract(epoch FROM until - since) / {_COLUMNS})) AS width
            FROM ({PERIOD_OF_CAMPAIGN}) whole
        )
        SELECT date_bin(width, time, since) AS time, {_SYSTEM} || ' ' || name AS metric,
               avg(value) AS value
        FROM reporting.back_end_readings, period, LATERAL (VALUES {values}) v (name, value)
        WHERE campaign_id = '$campaign' AND (value IS NOT NULL OR problem IS NOT NULL)
        GROUP BY 1, 2 ORDER BY 1, 2
    """
    about = "As the back end says. Hosts that ask the same system count once."
    panel = lines(title, about, Sql(sql, "time_series"), unit).height(7).span_nulls(1000 * _GAP_S)
    return panel.no_value("Needs `back_end` in the workers file")


def _drives() -> timeseries.Panel:
    sql = f"""
        SELECT date_trunc('second', time) AS time, host AS metric,
               drive_read_iops + drive_write_iops AS value
        FROM reporting.host_counters
        WHERE campaign_id = '$campaign' AND drive_read_iops IS NOT NULL
          AND mod(floor(date_part('epoch', time))::bigint, (
              SELECT 1 + floor(extract(epoch FROM until - since) / {RECORDED_SECONDS} * (
                  SELECT count(DISTINCT host) FROM reporting.hosts h, reporting.campaigns c
                  WHERE campaign_id = '$campaign' AND cluster = ANY(clusters)))::bigint
              FROM ({PERIOD_OF_CAMPAIGN}) period)) = 0
        ORDER BY 1
    """
    about = "What each host's drives did. Single seconds, evenly picked if the campaign is long."
    return lines("Drive IOPS", about, Sql(sql, "time_series"), IOPS).height(7).span_nulls(True)


def conditions() -> dashboard.AnnotationQuery:
    """From the first reading that has a condition to the last, whichever hosts took them."""
    sql = f"""
        WITH readings AS (
            SELECT host, {_SYSTEM} AS system, time, conditions,
                   lag(conditions) OVER own AS before, lag(time) OVER own AS before_at
            FROM reporting.back_end_readings WHERE campaign_id = '$campaign'
            WINDOW own AS (PARTITION BY host ORDER BY time)
        ), spans AS (
            SELECT system, condition, unnest(range_agg(tstzrange(
                       CASE WHEN before -> condition IS NOT NULL
                                 AND time - before_at <= interval '{_GAP_S} s'
                            THEN before_at ELSE time END, time, '[]'))) AS span
            FROM readings, jsonb_object_keys(conditions) condition GROUP BY 1, 2
        )
        SELECT lower(span) AS time, upper(span) AS timeend, system || ' ' || condition AS text,
               condition AS tags
        FROM spans ORDER BY 1, 3
    """
    return annotation("Back end not clean", "yellow", sql)
