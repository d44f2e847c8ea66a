// The Trend page: one load from campaign to campaign.
import { asText, clippedApart, latencyAxis, words } from "./chart_kit.js";
import { fromZero, iopsAxis, symbol, watchCharts } from "./charts.js";

const LETTER_PX = 6.4;
const LONGEST_LABEL = 24;
const moment = (campaign) => `${campaign.created_at.slice(5, 10)} ${campaign.created_at.slice(11, 16)}`;
const value = (spread) => spread.pooled ?? spread.middle;
const placeOf = ({ campaigns }, id) => campaigns.findIndex((campaign) => campaign.id === id);
const percent = ({ change_pct: pct }) => `${pct > 0 ? "+" : "−"}${Math.abs(pct).toFixed(0)}%`;

function line(trend, metric, color, format) {
  const { campaigns, points, scopes, changes } = trend;
  // A null before a point keeps it from being joined to one that it can't be held to. An invalid one stands alone.
  const apart = (point, before) => before && (point.unlike || [point.verdict, before.verdict].includes("invalid"));
  const shown = points.flatMap((point, at) => (apart(point, points[at - 1]) ? [null, point] : [point]));
  const column = (read) => shown.map((point) => (point?.figures[metric] ? read(point.figures[metric], point) : null));
  const campaignOf = (point) => campaigns[placeOf(trend, point.campaign_id)];
  const text = (spread, point) => {
    const campaign = campaignOf(point);
    const level = changes.find((change) => change.campaign_id === campaign.id)?.figures[metric];
    const figure = `${metric} ${format(value(spread))}${spread.from_due ? " from when due" : ""}, ${point.verdict}`;
    const baselines = campaign.baselines.map((name) => `baseline ${name}`);
    const lines = [campaign.value, ...baselines, `${campaign.id}, ${moment(campaign)} UTC`, figure, level && `changed by ${percent(level)}`, scopes[point.scope], point.unlike];
    return lines.filter(Boolean).map(asText).join("<br>");
  };
  const starred = shown.map((point) => point && point.verdict !== "invalid" && campaignOf(point).baselines.length > 0);
  const [array, arrayminus] = [column((s) => s.highest - value(s)), column((s) => value(s) - s.lowest)];
  return {
    name: metric,
    x: column((_, point) => placeOf(trend, point.campaign_id)),
    y: column(value),
    customdata: column((_, point) => `/campaigns/${point.campaign_id}`),
    error_y: { array, arrayminus, symmetric: false, color, thickness: 1, width: 3 },
    hovertext: column(text),
    hoverinfo: "text",
    mode: "lines+markers",
    line: { color, width: 1.75 },
    marker: { size: starred.map((star) => (star ? 13 : 7)), symbol: shown.map((point, at) => (starred[at] ? "star" : symbol(point ?? {}))), opacity: 1, line: { width: 0 } },
  };
}

/** A line just before the first campaign of each new level, with the size of the step. */
function changeMarks(trend, metrics, edge, theme) {
  const marked = trend.changes.filter(({ figures }) => metrics.some((metric) => figures[metric]));
  const at = (change) => placeOf(trend, change.campaign_id) - 0.5;
  const label = ({ figures }) => metrics.filter((metric) => figures[metric]).map((metric) => `${metrics[1] ? `${metric} ` : ""}${percent(figures[metric])}`);
  return {
    shapes: marked.map((change) => ({ type: "line", yref: "paper", x0: at(change), x1: at(change), y0: 0, y1: 1, line: { color: theme.text, width: 1.25, dash: "dot" } })),
    annotations: marked.map((change, index) => ({
      text: label(change).map(asText).join("<br>"),
      x: at(change),
      xanchor: at(change) > trend.campaigns.length / 2 ? "right" : "left",
      yref: "paper",
      y: edge === "top" ? 1 : 0,
      yanchor: edge,
      yshift: (edge === "top" ? -14 : 14) * metrics.length * (index % 2),
      showarrow: false,
      font: { color: theme.text },
    })),
  };
}

/** Labels slant where they would not fit side by side. */
function along({ campaigns }, width) {
  const names = campaigns.map((campaign) => campaign.value ?? moment(campaign));
  const labelPx = LETTER_PX * Math.min(LONGEST_LABEL, Math.max(...names.map((name) => name.length)));
  const eachPx = (width - 72) / campaigns.length;
  const slanted = labelPx + 10 > eachPx;
  const every = slanted ? Math.ceil(20 / eachPx) : 1;
  // The newest always has its label.
  const tickvals = names.map((_, index) => index).filter((index) => (names.length - 1 - index) % every === 0);
  const labels = clippedApart(names, LONGEST_LABEL);
  const xaxis = { tickvals, ticktext: tickvals.map((index) => labels[index]), tickangle: slanted ? -60 : 0, range: [-0.5, names.length - 0.5], showgrid: false };
  return { xaxis, height: 230 + (slanted ? Math.round(0.87 * labelPx) : 0) };
}

function trendRates(trend, theme, width) {
  const trace = line(trend, "iops", theme.palette[0], words.iops);
  return { traces: [trace], ...along(trend, width), ...changeMarks(trend, ["iops"], "top", theme), yaxis: { ...iopsAxis(trace.y), ...fromZero(trace.y) } };
}

function trendLatency(trend, theme, width) {
  const metrics = ["mean", "p99"];
  const traces = metrics.map((metric, index) => line(trend, metric, theme.palette[index], words.latency));
  return { traces, ...along(trend, width), ...changeMarks(trend, metrics, "bottom", theme), yaxis: latencyAxis(traces.flatMap(({ y }) => y)) };
}

document.querySelector("#name")?.addEventListener("change", ({ target }) => location.assign(`/trend?${new URLSearchParams({ name: target.value })}`));
watchCharts(document, { trendRates, trendLatency });
