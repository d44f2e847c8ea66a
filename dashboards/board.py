"""What dashboards share: links, variables, annotations, and framing a campaign in time."""

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    VariableHide,
    VariableOption,
    VariableRefresh,
)

from dashboards.panels import Panel
from dashboards.queries import RESULTS, Sql, tidy

CAMPAIGN_LABEL = (
    "concat_ws(' · ', name, to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI \"UTC\"'),"
    " campaign_id)"
)


def board(uid: str, title: str, about: str) -> dashboard.Dashboard:
    siblings = (
        dashboard.DashboardLink("iofleet")
        .type(DashboardLinkType.DASHBOARDS)
        .tags(["iofleet"])
        .include_vars(True)
    )
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(about)
        .tags(["iofleet"])
        .time("now-15m", "now")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .link(siblings)
    )


def one_of(name: str, sql: str) -> dashboard.QueryVariable:
    """Its first row is the default."""
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(RESULTS)
        .query(tidy(sql))
        .refresh(VariableRefresh.ON_DASHBOARD_LOAD)
        .allow_custom_value(False)
    )


def any_of(name: str, sql: str) -> dashboard.QueryVariable:
    everything = VariableOption(text=["All"], value=["$__all"])
    return one_of(name, sql).multi(True).include_all(True).current(everything)


def campaigns() -> dashboard.QueryVariable:
    """It has no limit, because Grafana may replace a link's value that is not among the options."""
    return one_of(
        "campaign",
        f"""
        SELECT campaign_id AS __value, {CAMPAIGN_LABEL} AS __text FROM reporting.campaigns
        ORDER BY refused OR started_at IS NULL, created_at DESC
        """,
    )


def frame(target: dashboard.Dashboard, period: str) -> None:
    """Adds the variables that `framed` panels use. `period` selects `since` and `until`.

    A variable can't set the time picker, but it can set a panel's relative time and time shift.
    The shift is 0 once someone has picked a past range that shows a part of the period.
    """
    margined = f"""
        SELECT since - margin AS since, until + margin AS until
        FROM ({period}) period,
             LATERAL (SELECT interval '3 s' + (until - since) / 50 AS margin) m"""
    queries = {
        "span": "until - since",
        "shift": """CASE
            WHEN $__timeTo()::timestamptz < now() - interval '2 min'
                 AND $__timeFrom()::timestamptz < until THEN interval '0'
            ELSE $__timeTo()::timestamptz - until END""",
    }
    for name, length in queries.items():
        sql = f"""
        SELECT greatest(0, ceil(extract(epoch FROM {length})))::bigint || 's' AS seconds
        FROM ({margined}) margined
        """
        hidden = one_of(name, sql).hide(VariableHide.HIDE_VARIABLE)
        target.with_variable(hidden.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED))


def framed(panel: Panel) -> Panel:
    """Its query must not filter by time: then Grafana can always offer "Zoom to data"."""
    return panel.time_from("$span").time_shift("$shift")


def _annotation(name: str, colour: str, sql: str) -> dashboard.AnnotationQuery:
    query = dashboard.AnnotationQuery().name(name).datasource(RESULTS).target(Sql(sql))
    return query.enable(True).icon_color(colour)


def annotate(target: dashboard.Dashboard, chosen: str) -> None:
    """Shades the windows of the `chosen` campaigns' steps by verdict, and marks their events."""
    for name, colour, verdicts in (
        ("Valid steps", "green", "verdict = 'valid'"),
        ("Suspect steps", "orange", "verdict = 'suspect'"),
        ("Invalid steps", "red", "verdict = 'invalid'"),
    ):
        sql = f"""
        SELECT coalesce(window_start_at, started_at) AS time,
               least(window_end_at, finished_at) AS timeend,
               concat_ws(' ', '#' || step_number, test, load) AS text, verdict AS tags
        FROM reporting.steps
        WHERE {chosen} AND kind <> 'prepare' AND {verdicts} ORDER BY 1
        """
        target.annotation(_annotation(name, colour, sql))
    events = f"SELECT time, text FROM reporting.events WHERE {chosen} ORDER BY 1"
    target.annotation(_annotation("Events", "purple", events))
