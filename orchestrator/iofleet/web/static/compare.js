// The Compare page: several campaigns' curves in one chart.
import { asText, axisTitle, latencyAxis } from "./chart_kit.js";
import { dueOrOwn, fromZero, iopsAxis, markers, pointText, symbol, watchCharts } from "./charts.js";

// Once the colours run out. The key in compare/detail.html has the same.
const SHAPES = ["circle", "square", "triangle-up", "star"];

function trace(line, axis, theme, held) {
  const points = line.points.filter((point) => point.held === held);
  const color = theme.palette[line.style % theme.palette.length];
  const shape = SHAPES[Math.floor(line.style / theme.palette.length) % SHAPES.length];
  const linked = !document.querySelector(".report");
  return {
    points,
    showlegend: false,
    customdata: points.map(({ step }) => (linked ? `/campaigns/${line.campaign}#step-${step}` : null)),
    hovertext: points.map((point) => `${asText(line.name)}<br>${pointText(axis, point)}`),
    hoverinfo: "text",
    mode: held ? "markers" : "lines+markers",
    line: { color, width: 1.75 },
    marker: { ...markers(points), color, symbol: points.map((point) => symbol(point).replace("circle", shape)) },
  };
}

function overlaidRates({ axis, lines }, theme) {
  const ticks = new Map(lines.flatMap(({ points }) => points.map((point) => [point.x, asText(point.tick)])));
  const values = [...ticks.keys()];
  const numeric = values.every((x) => typeof x === "number");
  const place = (x) => (numeric ? x : values.indexOf(x));
  const traces = lines.map((line) => {
    const { points, ...style } = trace(line, axis, theme, false);
    const error_y = { array: points.map((point) => point.margin), color: style.line.color, thickness: 1, width: 3 };
    return { ...style, x: points.map((point) => place(point.x)), y: points.map((point) => point.iops), error_y };
  });
  const log = numeric && Math.min(...values) > 0 && Math.max(...values) / Math.min(...values) >= 8;
  const rates = traces.flatMap(({ y }) => y);
  return {
    traces,
    xaxis: { type: log ? "log" : "linear", tickvals: values.map(place), ticktext: [...ticks.values()], title: axisTitle(axis) },
    yaxis: { ...iopsAxis(rates), ...fromZero(rates) },
  };
}

function overlaidLatency({ axis, lines }, theme) {
  const traces = lines.flatMap((line) =>
    [false, true].flatMap((held) => {
      const { points, ...style } = trace(line, axis, theme, held);
      const of = (name) => ({ ...style, x: points.map((point) => point.iops), y: points.map((point) => dueOrOwn(point, name)) });
      return [of("mean"), { ...of("p99"), line: { ...style.line, dash: "dot", width: 1.25 }, marker: { ...style.marker, size: 5 } }];
    }),
  );
  const rates = traces.flatMap(({ x }) => x);
  return { traces, xaxis: { ...iopsAxis(rates), ...fromZero(rates), title: axisTitle("IOPS") }, yaxis: latencyAxis(traces.flatMap(({ y }) => y)) };
}

watchCharts(document, { overlaidRates, overlaidLatency });
