"""One campaign's finished steps: second by second, and by host and worker."""

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard, heatmap, table, timeseries

from dashboards import back_end, envelope, panels
from dashboards.board import annotate, any_of, board, picker
from dashboards.panels import BANDWIDTH, FIGURES, FIGURES_SQL, IOPS, LATENCY, PROSE, VERDICT, unit
from dashboards.queries import Sql, among

_CHOSEN = f"campaign_id = '$campaign' AND step_id = {among('step')}"
# Wider than this, a line is broken rather than drawn across the pause between two steps.
_GAP_MS = 1500
_HEAT_COLUMNS = 300


def build() -> dashboard.Dashboard:
    target = board("campaign", "Each second, host, worker and check.")
    steps = """
        SELECT step_id AS __value, concat_ws(' ', '#' || step_number, test, load) AS __text
        FROM reporting.steps WHERE campaign_id = '$campaign' AND kind <> 'prepare'
        ORDER BY step_number
    """
    target.with_variable(any_of("step", steps))
    annotate(target, "campaign_id = '$campaign'")
    target.annotation(back_end.conditions())
    for panel in (
        picker("campaign"),
        envelope.heading(),
        _seconds("IOPS", IOPS, {"total": "iops", "read": "read_iops", "write": "write_iops"}),
        _seconds("Bandwidth", BANDWIDTH, {"total": "bytes_per_s"}),
        _seconds("Latency", LATENCY, {"mean": "mean_us", "p50": "p50_us", "p99": "p99_us"}),
        *back_end.charts(),
        _heat(),
        _steps(),
        _hosts(),
        _workers(),
        envelope.doubts(_CHOSEN),
    ):
        target.with_panel(panel)
    return target


def _seconds(title: str, unit: str, columns: dict[str, str]) -> timeseries.Panel:
    values = ", ".join(f"('{name}', {column})" for name, column in columns.items())
    sql = f"""
        SELECT time, {panels.with_verdict("name", "step_scope")} AS metric, value
        FROM reporting.series, LATERAL (VALUES {values}) v (name, value)
        WHERE {_CHOSEN} AND scope = 'cluster' ORDER BY time
    """
    about = "The cluster, each second. Shaded: the windows that count. Red lines: invalid steps."
    return panels.judged_lines(title, about, sql, unit).insert_nulls(_GAP_MS).span(8)


def _heat() -> heatmap.Panel:
    # Grafana takes a cell's width from the first two times, so no column may be left out.
    sql = f"""
        WITH period AS (
            SELECT date_trunc('second', min(started_at)) AS since, max(finished_at) AS until,
                   ceil(extract(epoch FROM max(finished_at) - min(started_at)) / {_HEAT_COLUMNS})
                       * interval '1 s' AS width
            FROM reporting.steps WHERE {_CHOSEN}
        ), cells AS (
            SELECT date_bin((SELECT width FROM period), time, (SELECT since FROM period)) AS time,
                   worker, sum(iops) / nullif(sum(workers), 0) AS iops
            FROM reporting.series WHERE {_CHOSEN} AND scope = 'worker' GROUP BY 1, 2
        )
        SELECT time, coalesce(worker, (SELECT min(worker) FROM cells)) AS metric,
               100 * iops / nullif(avg(iops) OVER (PARTITION BY time), 0) AS share
        FROM (SELECT generate_series(since, until, width) AS time FROM period) grid
             LEFT JOIN cells USING (time)
        WHERE EXISTS (SELECT FROM cells) ORDER BY 1, 2
    """
    about = "Each worker's IOPS as a share of the average worker's. A dark row lags behind."
    return panels.heat("Workers over time", about, Sql(sql, "time_series"), panels.PERCENT)


def _steps() -> table.Panel:
    sql = f"""
        SELECT step_number AS "#", test, load, status, verdict, scope, {FIGURES_SQL},
               {panels.MISSED_SQL}, {panels.AMPLIFICATION_SQL},
               workers_reported || ' of ' || workers_expected AS workers,
               coalesce(error, likely_limit) AS remark
        FROM reporting.steps WHERE {_CHOSEN} ORDER BY step_number
    """
    styles = FIGURES | panels.MISSED | {"verdict": VERDICT, "remark": PROSE, "load": panels.LOAD}
    about = f"Figures are those of each step's window. {panels.ABOUT_SCOPE} {panels.ABOUT_DUE}"
    return panels.grid("Steps", about, sql, styles | panels.AMPLIFICATION)


def _hosts() -> table.Panel:
    sql = f"""
        SELECT step_number AS "#", test, host, verdict, scope, {FIGURES_SQL}
        FROM reporting.host_results WHERE {_CHOSEN} ORDER BY step_number, host
    """
    return panels.grid("By host", "The verdict is the step's.", sql, FIGURES | {"verdict": VERDICT})


def _workers() -> table.Panel:
    sql = f"""
        SELECT step_number AS "#", test, host, worker, verdict, scope, {FIGURES_SQL},
               nullif(longest_pause_s, 0) AS "longest pause", error
        FROM reporting.worker_results WHERE {_CHOSEN} ORDER BY step_number, iops NULLS FIRST
    """
    styles = FIGURES | {"verdict": VERDICT, "longest pause": unit("s"), "error": PROSE}
    about = "The slowest of each step first. The verdict is the step's."
    return panels.grid("By worker", about, sql, styles).height(12)
