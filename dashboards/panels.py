"""The kinds of panel, with the look that all dashboards share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, heatmap, table, timeseries, xychart
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import heatmap as heatmap_kinds
from grafana_foundation_sdk.models import xychart as xy_kinds
from grafana_foundation_sdk.models.dashboard import (
    DataTransformerConfig,
    DynamicConfigValue,
    FieldColorModeId,
)

from dashboards.queries import PROMETHEUS, RESULTS, PromQl, Sql
from iofleet.model.figures import DUE_RATIO
from iofleet.model.wording import DUE
from iofleet.render.phrases import DUE_NOTE, RATE_MET_PCT

Panel = TypeVar("Panel", table.Panel, timeseries.Panel, xychart.Panel, heatmap.Panel)
Style = Mapping[str, object]

IOPS, BANDWIDTH, LATENCY, PERCENT = "short", "Bps", "µs", "percent"
VERDICT_COLOURS = {"valid": "green", "suspect": "orange", "invalid": "red"}


def unit(name: str) -> Style:
    return {"unit": name}


def coloured(colours: Mapping[str, str]) -> Style:
    options = {word: {"color": colour} for word, colour in colours.items()}
    return {
        "mappings": [{"type": "value", "options": options}],
        "custom.cellOptions": {"type": "color-text"},
        "color": {"mode": "fixed", "fixedColor": "text"},
    }


def opening(name: str) -> dict[str, Style]:
    """Links the column `campaign` to the dashboard `name`. The query selects PERIOD_SQL too."""
    times = "from=${__data.fields.since}&to=${__data.fields.until}"
    url = f"/d/iofleet-{name}?var-campaign=${{__value.raw}}&{times}"
    hidden: dict[str, Style] = {end: {"custom.hidden": True} for end in PERIOD}
    return hidden | {"campaign": {"links": [{"title": "Open the campaign", "url": url}]}}


# The time range of the campaign `c`, as a link's `from` and `to`.
PERIOD = {
    "since": "round(1000 * extract(epoch FROM coalesce(c.started_at, c.created_at)) - 3000)::text",
    "until": "coalesce(round(1000 * extract(epoch FROM c.finished_at) + 3000)::text, 'now')",
}
PERIOD_SQL = ", ".join(f"{value} AS {end}" for end, value in PERIOD.items())
VERDICT = coloured(VERDICT_COLOURS)
STATUS = coloured({"running": "blue", "failed": "red", "cancelled": "orange"})
LOAD: Style = {"custom.minWidth": 240}
PROSE: Style = {"custom.minWidth": 420, "custom.inspect": True}
ABOUT_SCOPE = (
    "Scope is `drives` if the I/O was seen on the physical drives, and `volume` if only what the "
    "volume delivered is known."
)
ABOUT_DUE = f"{DUE_NOTE} It is shown where the two differ."


def due_differs(latency: str) -> str:
    """SQL, for `mean` or `p99`."""
    return f"due_{latency}_us > {DUE_RATIO} * {latency}_us"


def _due(latency: str) -> str:
    return f'CASE WHEN {due_differs(latency)} THEN due_{latency}_us END AS "{latency} {DUE}"'


# The columns of every table of results, and their units.
FIGURES_SQL = f"""iops AS "IOPS", bytes_per_s AS bandwidth, mean_us AS mean, p99_us AS p99,
               p99_9_us AS "p99.9",
               {_due("mean")},
               {_due("p99")}"""
MISSED_SQL = f"""CASE WHEN delivered_pct < {RATE_MET_PCT}
                   THEN 'asked ' || to_char(asked_iops, 'FM999,999,999,990') || ', got '
                        || to_char(asked_iops * delivered_pct / 100, 'FM999,999,999,990')
               END AS "missed rate\""""
DUE_LATENCY: Style = {"unit": LATENCY, "custom.minWidth": 170}
FIGURES = (
    {"IOPS": unit(IOPS), "bandwidth": unit(BANDWIDTH)}
    | {name: unit(LATENCY) for name in ("mean", "p99", "p99.9")}
    | {f"{name} {DUE}": DUE_LATENCY for name in ("mean", "p99")}
)
AMPLIFICATION_SQL = 'write_amplification AS "write amplification"'
AMPLIFICATION: dict[str, Style] = {"write amplification": {"decimals": 1, "custom.minWidth": 170}}
MISSED: dict[str, Style] = {"missed rate": {"custom.minWidth": 190}}


def _filled(panel: Panel, title: str, about: str, query: Sql | PromQl) -> Panel:
    panel.title(title).description(about).span(12).height(9)
    if isinstance(query, Sql):
        return panel.datasource(RESULTS).with_target(query)
    return panel.datasource(PROMETHEUS).targets(query.targets())


def _properties(style: Style) -> list[DynamicConfigValue]:
    return [DynamicConfigValue(name, value) for name, value in style.items()]


def styled(panel: Panel, styles: Mapping[str, Style]) -> Panel:
    for column, style in styles.items():
        panel.override_by_name(column, _properties(style))
    return panel


def _marking_doubt(panel: Panel) -> Panel:
    """Queries put what isn't valid into series whose names have its verdict."""
    for verdict in ("suspect", "invalid"):
        style: dict[str, object] = {"custom.lineStyle": {"fill": "dash", "dash": [6, 6]}}
        if verdict == "invalid":
            style["color"] = {"mode": "fixed", "fixedColor": VERDICT_COLOURS[verdict]}
        panel.override_by_regexp(rf"/.*\({verdict}\).*/", _properties(style))
    return panel


def with_verdict(name: str, scope: str = "scope") -> str:
    """SQL for a series' name. It says so if only the volume was seen."""
    return (
        f"{name} || CASE WHEN verdict = 'valid' THEN '' ELSE ' (' || verdict || ')' END"
        f" || CASE WHEN {scope} = 'volume' THEN ' (volume)' ELSE '' END"
    )


def curve_name(name: str) -> str:
    """SQL. It is one word, as an XY chart drops the first and last words that its series share."""
    return f"replace({with_verdict(name)}, ' ', '·')"


def _legend() -> common.VizLegendOptions:
    return (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(kinds.LegendDisplayMode.LIST)
        .placement(kinds.LegendPlacement.BOTTOM)
    )


def grid(title: str, about: str, sql: str, styles: Mapping[str, Style]) -> table.Panel:
    panel = _filled(table.Panel(), title, about, Sql(sql)).span(24)
    return styled(panel.no_value("–").min_width(80).filterable(True), styles)


def lines(title: str, about: str, query: Sql | PromQl, unit: str) -> timeseries.Panel:
    return (
        _filled(timeseries.Panel(), title, about, query)
        .unit(unit)
        .axis_soft_min(0)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .legend(_legend())
        .tooltip(
            common.VizTooltipOptions()
            .mode(kinds.TooltipDisplayMode.MULTI)
            .sort(kinds.SortOrder.DESCENDING)
        )
    )


def judged_lines(title: str, about: str, sql: str, unit: str) -> timeseries.Panel:
    return _marking_doubt(lines(title, about, Sql(sql, "time_series"), unit))


def curves(title: str, about: str, sql: str, axes: Mapping[str, str | None]) -> xychart.Panel:
    """One line for each value of the column `curve`. `axes` has x and y, with no unit for time."""
    x, y = axes

    def column(name: str) -> xychart.MatcherConfig:
        return xychart.MatcherConfig().id("byName").options(name)

    series = (
        xychart.XYSeriesConfig()
        .x(xychart.XychartXYSeriesConfigX().matcher(column(x)))
        .y(xychart.XychartXYSeriesConfigY().matcher(column(y)))
    )
    panel = (
        _filled(xychart.Panel(), title, about, Sql(sql))
        .height(12)
        .with_transformation(
            DataTransformerConfig(id_val="partitionByValues", options={"fields": ["curve"]})
        )
        .mapping(xy_kinds.SeriesMapping.AUTO)
        .series([series])
        .show(xy_kinds.XYShowMode.POINTS_AND_LINES)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .legend(_legend())
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.SINGLE))
    )
    styles = {
        name: {"unit": unit, "custom.axisLabel": name, "custom.axisSoftMin": 0}
        for name, unit in axes.items()
        if unit
    }
    return _marking_doubt(styled(panel, styles))


def heat(title: str, about: str, query: Sql | PromQl, unit: str) -> heatmap.Panel:
    """One row for each series."""
    return (
        _filled(heatmap.Panel(), title, about, query)
        .span(24)
        .height(12)
        .calculate(False)
        .rows_frame(heatmap.RowsHeatmapOptions().layout(kinds.HeatmapCellLayout.UNKNOWN))
        .color(
            heatmap.HeatmapColorOptions()
            .mode(heatmap_kinds.HeatmapColorMode.SCHEME)
            .scheme("Viridis")
            .steps(64)
            .min(0)
        )
        # By default Grafana hides cells of 0, which are the stalls.
        .filter_values(heatmap.FilterValueRange().le(-1))
        .cell_values(heatmap.CellValues().unit(unit))
        .y_axis(heatmap.YAxisConfig().axis_placement(kinds.AxisPlacement.LEFT).reverse(True))
        .tooltip(heatmap.HeatmapTooltip().mode(kinds.TooltipDisplayMode.SINGLE))
        .show_legend()
    )
