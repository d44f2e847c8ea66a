// The Trend page: one load from campaign to campaign.
import { asText, clipped, latencyAxis, words } from "./chart_kit.js";
import { fromZero, iopsAxis, symbol, watchCharts } from "./charts.js";

const moment = (campaign) => `${campaign.created_at.slice(5, 10)} ${campaign.created_at.slice(11, 16)}`;
const value = (spread) => spread.pooled ?? spread.middle;

function line({ campaigns, points, scopes }, metric, color, format) {
  // A null before a point keeps it from being joined to one that it can't be held to.
  const shown = points.flatMap((point) => (point.unlike ? [null, point] : [point]));
  const column = (read) => shown.map((point) => (point?.figures[metric] ? read(point.figures[metric], point) : null));
  const index = (point) => campaigns.findIndex(({ id }) => id === point.campaign_id);
  const text = (spread, point) => {
    const campaign = campaigns[index(point)];
    const lines = [campaign.value, `${campaign.id}, ${moment(campaign)} UTC`, `${metric} ${format(value(spread))}${spread.from_due ? " from when due" : ""}, ${point.verdict}`, scopes[point.scope], point.unlike];
    return lines.filter(Boolean).map(asText).join("<br>");
  };
  const [array, arrayminus] = [column((s) => s.highest - value(s)), column((s) => value(s) - s.lowest)];
  return {
    name: metric,
    x: column((_, point) => index(point)),
    y: column(value),
    customdata: column((_, point) => point.campaign_id),
    error_y: { array, arrayminus, symmetric: false, color, thickness: 1, width: 3 },
    hovertext: column(text),
    hoverinfo: "text",
    mode: "lines+markers",
    line: { color, width: 1.75 },
    marker: { size: 7, symbol: shown.map((point) => symbol(point ?? {})) },
  };
}

function along({ campaigns }, width) {
  const every = Math.ceil(campaigns.length / (width / 90));
  const tickvals = campaigns.map((_, index) => index).filter((index) => index % every === 0);
  const ticktext = tickvals.map((index) => clipped(campaigns[index].value ?? moment(campaigns[index]), 12));
  return { tickvals, ticktext, range: [-0.5, campaigns.length - 0.5], showgrid: false };
}

function trendRates(trend, theme, width) {
  const trace = line(trend, "iops", theme.palette[0], words.iops);
  return { traces: [trace], xaxis: along(trend, width), yaxis: { ...iopsAxis(trace.y), ...fromZero(trace.y) } };
}

function trendLatency(trend, theme, width) {
  const traces = ["mean", "p99"].map((metric, index) => line(trend, metric, theme.palette[index], words.latency));
  return { traces, xaxis: along(trend, width), yaxis: latencyAxis(traces.flatMap(({ y }) => y)) };
}

const openCampaign = ({ points }) => location.assign(`/campaigns/${encodeURIComponent(points[0].customdata)}`);
document.addEventListener("drawn", ({ target }) => target.on("plotly_click", openCampaign));
document.querySelector("#name")?.addEventListener("change", ({ target }) => location.assign(`/trend?${new URLSearchParams({ name: target.value })}`));
watchCharts(document, { trendRates, trendLatency });
