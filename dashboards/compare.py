"""A campaign against a baseline, and one of its loads over the campaigns of the same name."""

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard, table, xychart
from grafana_foundation_sdk.models.xychart import XYShowMode

from dashboards import envelope, panels
from dashboards.board import CAMPAIGN_LABEL, board, one_of
from dashboards.panels import FIGURES, FIGURES_SQL, IOPS, LATENCY, PERCENT, VERDICT, unit
from iofleet.model.wording import DUE

_TREND_LENGTH = 200
_SERIES = f"""
            SELECT c.* FROM reporting.campaigns c JOIN reporting.campaigns chosen
                 USING (name, clusters)
            WHERE chosen.campaign_id = '$campaign' AND c.started_at IS NOT NULL
              AND c.created_at <= chosen.created_at
            ORDER BY c.created_at DESC LIMIT {_TREND_LENGTH}"""
# Steps are picked by their plans first, so that only the matching ones' results are parsed.
_TREND = f"""
        WITH chosen AS MATERIALIZED (
            SELECT test, params FROM reporting.steps WHERE step_id = '$load'
        ), alike AS MATERIALIZED (
            SELECT s.step_id, c.tags, {panels.PERIOD_SQL}
            FROM ({_SERIES}) c, LATERAL (
                SELECT step_id FROM reporting.steps
                WHERE campaign_id = c.campaign_id AND kind = 'measure' AND status = 'completed'
                  AND (test, params) = (SELECT test, params FROM chosen) OFFSET 0) s
        ), trend AS (
            SELECT s.*, alike.tags, alike.since, alike.until FROM alike, LATERAL (
                SELECT * FROM reporting.steps WHERE step_id = alike.step_id OFFSET 0) s
        )"""


def build() -> dashboard.Dashboard:
    target = board("compare", "Two campaigns, and one load's history.")
    baselines = f"""
        SELECT campaign_id AS __value, {CAMPAIGN_LABEL} AS __text
        FROM reporting.campaigns, (
            SELECT name AS own_name, clusters AS own_clusters, created_at AS own_time
            FROM reporting.campaigns WHERE campaign_id = '$campaign') chosen
        ORDER BY status = 'completed' AND name = own_name AND clusters = own_clusters
                     AND created_at < own_time DESC,
                 campaign_id = '$campaign', created_at DESC
    """
    loads = """
        SELECT min(step_id) AS __value, concat_ws(' ', test, load) AS __text
        FROM reporting.steps WHERE campaign_id = '$campaign' AND kind = 'measure'
        GROUP BY test, params, load ORDER BY min(step_number)
    """
    target.with_variable(one_of("baseline", baselines))
    target.with_variable(one_of("load", loads).label("Trend of"))
    target.with_panel(_differences())
    both = "campaign_id IN ('$campaign', '$baseline')"
    name = "CASE WHEN campaign_id = '$campaign' THEN '' ELSE 'baseline: ' END || curve"
    for latency in envelope.LATENCIES:
        target.with_panel(envelope.latency_curves(latency, both, name))
    due = f"CASE WHEN {panels.due_differs('p99')} THEN due_p99_us END"
    target.with_panel(_trend("IOPS", {"IOPS": "iops"}, IOPS))
    target.with_panel(_trend("p99", {"p99": "p99_us", f"p99 {DUE}": due}, LATENCY))
    return target.with_panel(_history())


def _differences() -> table.Panel:
    def change(column: str) -> str:
        return f"CASE WHEN sound THEN 100 * (c.{column} / nullif(b.{column}, 0) - 1) END"

    columns = f"""test, load, params, verdict, scope, first_step_number, iops, p99_us,
                   coalesce(due_p99_us, p99_us) AS counted_us,
                   CASE WHEN {panels.due_differs("p99")} THEN due_p99_us END AS due_us"""
    sql = f"""
        WITH c AS MATERIALIZED (
            SELECT {columns}
            FROM reporting.curve_points WHERE campaign_id = '$campaign'
        ), b AS MATERIALIZED (
            SELECT {columns}
            FROM reporting.curve_points WHERE campaign_id = '$baseline'
        )
        SELECT test, coalesce(c.load, b.load) AS load, c.verdict, c.scope,
               b.verdict AS "baseline verdict", b.scope AS "baseline scope",
               c.iops AS "IOPS", b.iops AS "baseline IOPS", {change("iops")} AS "IOPS change",
               c.p99_us AS p99, b.p99_us AS "baseline p99",
               c.due_us AS "p99 {DUE}", b.due_us AS "baseline p99 {DUE}",
               {change("counted_us")} AS "p99 change"
        FROM c FULL JOIN b USING (test, params),
             LATERAL (SELECT 'invalid' NOT IN (c.verdict, b.verdict) AS sound) s
        ORDER BY c.first_step_number, b.first_step_number
    """
    styles = {"verdict": VERDICT, "baseline verdict": VERDICT, "load": panels.LOAD}
    for name, kind in (("IOPS", IOPS), ("p99", LATENCY)):
        styles |= {name: unit(kind), f"baseline {name}": unit(kind)}
        styles[f"{name} change"] = {"unit": PERCENT, "decimals": 1}
    styles |= dict.fromkeys((f"p99 {DUE}", f"baseline p99 {DUE}"), panels.DUE_LATENCY)
    about = (
        "Loads match when test and options are the same. No change is given where either is "
        f"invalid, and none is tested for significance. {envelope.REPEATS} "
        f"{panels.ABOUT_DUE} The change in p99 goes by it too."
    )
    return panels.grid("Against the baseline", about, sql, styles)


def _trend(name: str, columns: dict[str, str], unit: str) -> xychart.Panel:
    values = ", ".join(f"('{label}', {column})" for label, column in columns.items())
    sql = f"""{_TREND}
        SELECT window_start_at AS measured, {panels.curve_name("label")} AS curve,
               value AS "{name}"
        FROM trend, LATERAL (VALUES {values}) v (label, value)
        WHERE value IS NOT NULL ORDER BY 1
    """
    about = (
        f"Each run of the load in the last {_TREND_LENGTH} campaigns with this name and these "
        "clusters, up to this one. Red: invalid."
    )
    # An XY chart spans its data, whatever the dashboard's time range.
    panel = panels.curves(f"Trend: {name}", about, sql, {"measured": None, name: unit})
    return panel.show(XYShowMode.POINTS).height(9)


def _history() -> table.Panel:
    sql = f"""{_TREND}
        SELECT window_start_at AS measured, campaign_id AS campaign,
               (SELECT string_agg(key || '=' || value, ' ') FROM jsonb_each_text(tags)) AS tags,
               verdict, scope, {FIGURES_SQL}, since, until
        FROM trend ORDER BY 1 DESC
    """
    styles = FIGURES | {"verdict": VERDICT} | panels.opening("campaign")
    return panels.grid("The trend's runs", "With each campaign's tags.", sql, styles)
