"""What dashboards share: links, variables, annotations, and picking a campaign."""

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard, table
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    VariableHide,
    VariableOption,
    VariableRefresh,
)

from dashboards.panels import PERIOD, PERIOD_SQL, STATUS, grid, opening
from dashboards.queries import RESULTS, Sql, tidy

CAMPAIGN_LABEL = (
    "concat_ws(' · ', name, to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI \"UTC\"'),"
    " campaign_id)"
)


_TITLES = {
    "envelope": "Envelope",
    "live": "Live",
    "campaign": "Campaign detail",
    "compare": "Compare and trend",
    "hosts": "Hosts",
}
_TIMED = ("campaign", "hosts")
_UNDO = "CASE WHEN undo_error IS NULL THEN 'undo of' ELSE 'failed undo of' END"
# A back end may make new copies while the fault still lasts.
_HEALING_FROM = "least(coalesce(undo_done_at, done_at), healed_at)"


def board(name: str, about: str) -> dashboard.Dashboard:
    """A variable can't set the time range; only a link can.

    So where there is a range, the campaign has no menu, and is picked by links with absolute times.
    """
    target = (
        dashboard.Dashboard(_TITLES[name])
        .uid(f"iofleet-{name}")
        .description(about)
        .tags(["iofleet"])
        .time("now-15m", "now")
        .tooltip(DashboardCursorSync.CROSSHAIR)
    )
    if name in (*_TIMED, "live"):
        target.with_variable(_campaigns().hide(VariableHide.HIDE_VARIABLE))
    else:
        target.with_variable(_campaigns()).timepicker(dashboard.TimePicker().hidden(True))
    for end, value in PERIOD.items():
        sql = f"SELECT {value} AS {end} FROM reporting.campaigns c WHERE campaign_id = '$campaign'"
        target.with_variable(one_of(end, sql).hide(VariableHide.HIDE_VARIABLE))
    for other, title in _TITLES.items():
        url = f"/d/iofleet-{other}?var-campaign=$campaign"
        if other in _TIMED:
            url += "&from=$since&to=$until"
        if other != name or other in _TIMED:
            link = dashboard.DashboardLink("Whole campaign" if other == name else title)
            target.link(link.type(DashboardLinkType.LINK).url(url))
    return target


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


def _campaigns() -> dashboard.QueryVariable:
    """It has no limit, because Grafana may replace a link's value that is not among the options."""
    return one_of(
        "campaign",
        f"""
        SELECT campaign_id AS __value, {CAMPAIGN_LABEL} AS __text FROM reporting.campaigns
        ORDER BY refused OR started_at IS NULL, created_at DESC
        """,
    )


def picker(name: str) -> table.Panel:
    """The campaigns, each with a link to the dashboard `name`."""
    sql = f"""
        SELECT campaign_id AS campaign, name, status, array_to_string(clusters, ', ') AS clusters,
               started_at AS started, {PERIOD_SQL}
        FROM reporting.campaigns c WHERE started_at IS NOT NULL ORDER BY created_at DESC
    """
    about = "Click an id to show that campaign, over its own time range."
    return grid("Pick a campaign", about, sql, opening(name) | {"status": STATUS}).height(5)


def annotation(name: str, colour: str, sql: str) -> dashboard.AnnotationQuery:
    query = dashboard.AnnotationQuery().name(name).datasource(RESULTS).target(Sql(sql))
    return query.enable(True).icon_color(colour)


def annotate(target: dashboard.Dashboard, chosen: str) -> None:
    """Shades the `chosen` campaigns' windows by verdict, and marks their events and faults."""
    for name, colour, verdicts in (
        ("Valid steps", "green", "verdict = 'valid'"),
        ("Suspect steps", "orange", "verdict = 'suspect'"),
        ("Invalid steps", "red", "verdict = 'invalid'"),
    ):
        sql = f"""
        SELECT coalesce(window_start_at, started_at) AS time,
               least(window_end_at, finished_at) AS timeend,
               concat_ws(' ', '#' || step_number, test, load) AS text,
               concat_ws(',', verdict, scope) AS tags
        FROM reporting.steps
        WHERE {chosen} AND kind <> 'prepare' AND {verdicts} ORDER BY 1
        """
        target.annotation(annotation(name, colour, sql))
    events = f"SELECT time, text FROM reporting.events WHERE {chosen} ORDER BY 1"
    target.annotation(annotation("Events", "purple", events))
    # One whose undo failed, or was never reported, lasts until somebody releases it.
    fault_end = """CASE WHEN undo_began_at IS NOT NULL AND undo_error IS NULL THEN undo_began_at
                    WHEN settled THEN done_at ELSE coalesce(released_at, now()) END"""
    for name, colour, start, end, prefix in (
        ("Faults", "dark-red", "began_at", fault_end, "'fault'"),
        ("Undo", "dark-purple", "undo_began_at", "coalesce(undo_done_at, now())", _UNDO),
        ("Healing", "dark-yellow", _HEALING_FROM, "healed_at", "'healing after'"),
    ):
        sql = f"""
        SELECT * FROM (
            SELECT {start} AS time, {end} AS timeend,
                   concat_ws(' ', {prefix}, action, 'on', host) AS text
            FROM reporting.actions WHERE {chosen} AND role = 'fault') spans
        WHERE time IS NOT NULL AND timeend IS NOT NULL ORDER BY 1
        """
        target.annotation(annotation(name, colour, sql))
