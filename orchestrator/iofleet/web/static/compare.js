// The Compare page: several campaigns' curves in one chart.
import { asText, axisTitle, clipped, latencyAxis } from "./chart_kit.js";
import { dueOrOwn, fromZero, iopsAxis, pointText, symbol, watchCharts } from "./charts.js";

function trace(line, axis, theme, held) {
  const points = line.points.filter((point) => point.held === held);
  const color = theme.palette[line.colour];
  return {
    points,
    name: clipped(line.name, 44),
    legendgroup: asText(line.name),
    showlegend: !held,
    hovertext: points.map((point) => `${asText(line.name)}<br>${pointText(axis, point)}`),
    hoverinfo: "text",
    mode: held ? "markers" : "lines+markers",
    line: { color, width: 1.75 },
    marker: { color, size: 7, symbol: points.map(symbol) },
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
      return [of("mean"), { ...of("p99"), showlegend: false, line: { ...style.line, dash: "dot", width: 1.25 }, marker: { ...style.marker, size: 5 } }];
    }),
  );
  const rates = traces.flatMap(({ x }) => x);
  return { traces, xaxis: { ...iopsAxis(rates), ...fromZero(rates), title: axisTitle("IOPS") }, yaxis: latencyAxis(traces.flatMap(({ y }) => y)) };
}

watchCharts(document, { overlaidRates, overlaidLatency });
