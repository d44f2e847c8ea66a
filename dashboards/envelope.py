"""What a storage system can do: one campaign's table of tests, and latency against IOPS."""

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard, table, xychart

from dashboards import panels
from dashboards.board import board
from dashboards.panels import FIGURES, FIGURES_SQL, IOPS, LATENCY, LOAD, PROSE, VERDICT
from iofleet.model.wording import DUE

LATENCIES = ("mean", "p99")
REPEATS = "Of repeats, a rate is their mean and a latency is that of all their I/Os."


def build() -> dashboard.Dashboard:
    target = board("envelope", "Each test's result, and latency against IOPS.")
    target.with_panel(heading()).with_panel(_tests())
    for name in LATENCIES:
        target.with_panel(latency_curves(name, "campaign_id = '$campaign'", "curve"))
    return target.with_panel(doubts())


def heading() -> table.Panel:
    sql = """
        SELECT name, status, array_to_string(clusters, ', ') AS clusters, started_at AS started,
               finished_at AS finished,
               (SELECT string_agg(key || '=' || value, ' ') FROM jsonb_each_text(tags)) AS tags,
               error
        FROM reporting.campaigns WHERE campaign_id = '$campaign'
    """
    return panels.grid("Campaign", "", sql, {"status": panels.STATUS, "error": PROSE}).height(4)


def _tests() -> table.Panel:
    sql = f"""
        SELECT test, load, verdict, scope, {FIGURES_SQL},
               {panels.MISSED_SQL}, {panels.AMPLIFICATION_SQL}, repeats
        FROM reporting.curve_points WHERE campaign_id = '$campaign' ORDER BY first_step_number
    """
    styles = FIGURES | panels.MISSED | panels.AMPLIFICATION | {"verdict": VERDICT, "load": LOAD}
    about = f"One row for each completed load. {panels.ABOUT_SCOPE} {REPEATS} {panels.ABOUT_DUE}"
    return panels.grid("Tests", about, sql, styles).height(10)


def latency_curves(latency: str, chosen: str, name: str) -> xychart.Panel:
    sql = f"""
        WITH points AS (
            SELECT {name} AS name, verdict, scope, iops, x, held_to_iops, first_step_number,
                   {latency}_us AS own, coalesce(due_{latency}_us, {latency}_us) AS due,
                   bool_or({panels.due_differs(latency)}) OVER (PARTITION BY campaign_id, curve)
                       AS differs
            FROM reporting.curve_points WHERE {chosen} AND {latency}_us IS NOT NULL
        )
        SELECT {panels.curve_name("name || kind")} AS curve,
               iops AS "IOPS", latency AS {latency}
        FROM points, LATERAL (VALUES ('', own), (', {DUE}', due)) v (kind, latency)
        WHERE kind = '' OR differs ORDER BY 1, x, held_to_iops, first_step_number
    """
    about = (
        "Suspect points form dashed curves of their own, and invalid ones red. "
        f"{REPEATS} {panels.ABOUT_DUE}"
    )
    title = f"Latency against IOPS: {latency}"
    return panels.curves(title, about, sql, {"IOPS": IOPS, latency: LATENCY})


def doubts(chosen: str = "campaign_id = '$campaign'") -> table.Panel:
    sql = f"""
        SELECT step_number AS "#", test, check_name AS "check", outcome, detail, waived
        FROM reporting.checks WHERE {chosen} AND kind <> 'prepare'
        ORDER BY array_position(ARRAY['fail', 'warn', 'skipped', 'pass'], outcome), step_number
    """
    outcome = panels.coloured({"pass": "green", "warn": "orange", "fail": "red"})
    about = "The reasons for the verdicts, the worst first."
    return panels.grid("Checks", about, sql, {"outcome": outcome, "detail": PROSE}).height(10)
