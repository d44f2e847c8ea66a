// The charts of a campaign, by the name in their data-chart attribute. The report embeds this file.
import { asText, axisTitle, bandwidthUnit, clipped, clippedApart, clippedWithin, draw, latencyAxis, words } from "./chart_kit.js";
import { bandShapes, withBandLabels } from "./fault_bands.js";

const HOVER = "%{text}<extra></extra>";
const DUE = "from when due";
const IOPS_AXIS = { rangemode: "tozero", tickformat: ",~r", exponentformat: "none" };
const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);
export const iopsAxis = (values) => (largest(values) >= 1e5 ? { ...IOPS_AXIS, tickformat: "~s" } : IOPS_AXIS);

// Shades that overlap can't be told apart, so each condition has a stripe of its own at the foot too.
function conditionShapes(conditions, theme, stripesOnly) {
  const colors = { degraded: theme.bad, recovering: theme.warn, scrubbing: theme.palette[3] };
  const names = [...new Set(conditions.map(({ name }) => name))];
  return names.flatMap((name, lane) =>
    joined(conditions.filter((span) => span.name === name)).flatMap(([x0, x1], index) => {
      const shape = { type: "rect", yref: "paper", x0, x1, fillcolor: colors[name] ?? theme.muted, layer: "below", line: { width: 0 } };
      const stripe = { y0: 0.025 * lane, y1: 0.025 * lane + 0.02, ...(index === 0 && { name: clipped(name, 20) }) };
      return [{ ...shape, y0: 0, y1: 1, opacity: 0.08 }, { ...shape, ...stripe, opacity: 0.7 }].slice(stripesOnly ? 1 : 0);
    }),
  );
}

// Those of several systems may overlap.
function joined(spans) {
  const whole = [];
  for (const { from_s: from, to_s: to } of [...spans].sort((a, b) => a.from_s - b.from_s)) {
    if (whole.at(-1)?.[1] >= from) whole.at(-1)[1] = Math.max(whole.at(-1)[1], to);
    else whole.push([from, to]);
  }
  return whole;
}

// A timeline's columns hold one value a second, from second `first`. Those from `whole` on lack a worker.
function timeLayout(timeline, theme, width, shaded = true) {
  const { first = 0, warmup, window: counted, events } = timeline;
  const last = first + timeline.iops.length;
  const end = timeline.until ?? last;
  const layout = { shapes: [], annotations: [], hovermode: "x unified", uirevision: `${timeline.step} ${end}` };
  // Under a fault's bands, other shades would only blur them.
  const faulted = timeline.faults?.length > 0;
  const note = { yref: "paper", xanchor: "left", showarrow: false, font: { size: 10 } };
  for (const [text, span, fillcolor] of [["warm-up", warmup, theme.muted], ["window", counted, theme.accent]]) {
    const [x0, x1] = [Math.max(first, span?.[0]), Math.min(end, span?.[1] ?? end)];
    if (!shaded || !(x0 < x1) || (faulted && text === "window")) continue;
    const opacity = text === "window" ? 0.07 : 0.14;
    layout.shapes.push({ type: "rect", yref: "paper", x0, x1, y0: 0, y1: 1, fillcolor, opacity, layer: "below", line: { width: 0 } });
    if ((x1 - x0) / (end - first) > 55 / (width - 70)) layout.annotations.push({ ...note, text, x: x0, y: 1, yanchor: "top" });
  }
  if (shaded) layout.shapes.push(...conditionShapes(timeline.back_end?.conditions ?? [], theme, faulted), ...bandShapes(timeline, theme, first, end));
  events.filter(([x]) => x >= first && x <= end).forEach(([x, text], index) => {
    layout.shapes.push({ type: "line", yref: "paper", x0: x, x1: x, y0: 0, y1: 1, line: { color: theme.warn, width: 1.5, dash: "dot" } });
    const place = { x, y: 0, yanchor: "bottom", yshift: 16 * (index % 4), xanchor: x > (first + end) / 2 ? "right" : "left" };
    const label = { text: clipped(text, Math.floor(width / 16)), hovertext: asText(text), font: { size: 10, color: theme.warn } };
    if (shaded) layout.annotations.push({ ...note, ...place, ...label });
  });
  layout.xaxis = { range: [first, end], ticksuffix: " s", showgrid: false, hoverformat: ".1f", nticks: width < 500 ? 5 : 9 };
  return layout;
}

function secondsLine(timeline, values, name, color, format, scale = 1) {
  const { first = 0, whole = Infinity } = timeline;
  const line = (keep, label, dash) => ({
    name,
    x: values.map((_, index) => first + index + 0.5),
    y: values.map((value, index) => (value != null && keep(first + index) ? value / scale : null)),
    text: values.map((value) => `${label} ${format(value)}`),
    hovertemplate: HOVER,
    mode: values.length > 40 ? "lines" : "lines+markers",
    marker: { size: 4 },
    line: { color, width: 1.75, dash },
  });
  const traces = [line((second) => second < whole, name)];
  if (whole >= first + values.length) return traces;
  const lacking = line((second) => second >= whole, `${name}, without the silent workers:`, "dot");
  return [...traces, { ...lacking, name: `${name}, without the silent workers`, opacity: 0.6 }];
}

export const fromZero = (values, scale = 1) => ({ range: [0, (1.2 * largest(values)) / scale || 1] });

function iops({ timeline }, theme, width) {
  const traces = secondsLine(timeline, timeline.iops, "IOPS", theme.palette[0], words.iops);
  const layout = withBandLabels(timeLayout(timeline, theme, width), timeline, theme, width);
  // The first chart has the legend of the conditions for them all.
  for (const shape of layout.shapes.filter(({ name }) => name)) shape.showlegend = layout.showlegend = true;
  return { ...layout, traces, yaxis: { ...iopsAxis(timeline.iops), ...fromZero(timeline.iops) } };
}

function bytesChart(timeline, values, name, theme, width) {
  const [scale, unit] = bandwidthUnit(largest(values));
  const traces = secondsLine(timeline, values, name, theme.palette[2], words.bandwidth, scale);
  return { ...timeLayout(timeline, theme, width), traces, yaxis: { ticksuffix: ` ${unit}`, ...fromZero(values, scale) } };
}

const bandwidth = ({ timeline }, theme, width) => bytesChart(timeline, timeline.bytes_per_s, "Bandwidth", theme, width);
const recovery = ({ timeline }, theme, width) => bytesChart(timeline, timeline.back_end.recovery_bytes_per_s, "Recovery", theme, width);

// A line for each column that has any value.
function countsChart(timeline, columns, format, theme, width) {
  const traces = Object.entries(columns).flatMap(([name, values], index) =>
    values.some((value) => value != null) ? secondsLine(timeline, values, name, theme.palette[index], format) : [],
  );
  const all = Object.values(columns).flat();
  const yaxis = { ...iopsAxis(all), ...fromZero(all), ...(format === words.count && largest(all) < 5 && { dtick: 1 }) };
  return { ...timeLayout(timeline, theme, width), traces, yaxis, showlegend: Object.keys(columns).length > 1 };
}

function behind({ timeline }, theme, width) {
  const { iops: own, drive_iops: drives } = timeline.back_end;
  return countsChart(timeline, { load: timeline.iops, "by the back end's count": own, drives }, words.iops, theme, width);
}

function objects({ timeline }, theme, width) {
  const { degraded_objects: degraded, misplaced_objects: misplaced } = timeline.back_end;
  return countsChart(timeline, { "degraded objects": degraded, "misplaced objects": misplaced }, words.count, theme, width);
}

const scrubbing = ({ timeline }, theme, width) => countsChart(timeline, { "being scrubbed": timeline.back_end.scrubbing_parts }, words.count, theme, width);

function latency({ timeline }, theme, width) {
  const traces = ["p50", "p99"].flatMap((name, index) =>
    secondsLine(timeline, timeline[`${name}_us`], name, theme.palette[index], words.latency),
  );
  const flushes = timeline.flush_p99_us?.some(Boolean) ? timeline.flush_p99_us : [];
  if (flushes.length) traces.push(...secondsLine(timeline, flushes, "flush p99", theme.palette[3], words.latency));
  return { ...timeLayout(timeline, theme, width), traces, yaxis: latencyAxis([...timeline.p50_us, ...timeline.p99_us, ...flushes]) };
}

function errors({ timeline }, theme, width) {
  const { errors: y, first = 0 } = timeline;
  // A sample's errors are shared between the seconds that it spans.
  const hovertext = y.map((count) => `I/O errors ${count % 1 ? words.iops(count) : words.count(count)}`);
  const bars = { type: "bar", name: "I/O errors", x: y.map((_, index) => first + index + 0.5), y, width: 1, marker: { color: theme.bad } };
  const traces = [{ ...bars, hovertext, hovertemplate: "%{hovertext}<extra></extra>", showlegend: false }];
  return { ...timeLayout(timeline, theme, width), traces, yaxis: { ...iopsAxis(y), ...fromZero(y), nticks: 3 } };
}

function latencyAndLag({ timeline }, theme) {
  const lag = timeline.lag_s.map((seconds) => seconds * 1e6 || null);
  const own = timeline.lag_s.some((seconds) => seconds != null) ? ", fio's own" : "";
  const traces = ["p50", "p99"].flatMap((name, index) =>
    secondsLine(timeline, timeline[`${name}_us`], name + own, theme.palette[2 - index], words.latency),
  );
  const [behindRate] = secondsLine(timeline, lag, "behind the rate", theme.text, words.latency);
  if (lag.some(Boolean)) traces.push({ ...behindRate, mode: "lines+markers" });
  return { traces, yaxis: latencyAxis(traces.flatMap(({ y }) => y)) };
}

// IOPS, latency and any errors, one above the other on one axis of time.
function fault(data, theme, width) {
  const { p99_us: p99, errors: counts } = data.timeline;
  const top = iops(data, theme, width);
  const rows = [["IOPS", 170, top]];
  if (p99.some(Boolean)) rows.push(["latency", 170, latencyAndLag(data, theme)]);
  if (counts.some(Boolean)) rows.push(["errors", 70, errors(data, theme, width)]);
  // The stripes of the back end's conditions need a foot of their own.
  const stripes = top.shapes.filter(({ name }) => name).length;
  const whole = rows.reduce((sum, [, px]) => sum + px, 0) / (1 - (stripes && 0.025 * stripes + 0.015));
  const layout = { ...top, traces: [], showlegend: true, hoversubplots: "axis", height: whole + (width < 500 ? 150 : 90) };
  Object.assign(layout.xaxis, { anchor: "free", position: 0 });
  let left = whole;
  rows.forEach(([title, px, { traces, yaxis }], row) => {
    const number = row ? row + 1 : "";
    const domain = [Math.max(0, left - px) / whole, (left - (row ? 22 : 0)) / whole];
    const style = { gridcolor: theme.border, zeroline: false, automargin: true, ticklabelstandoff: 4 };
    layout[`yaxis${number}`] = { ...style, ...yaxis, domain, title: axisTitle(title) };
    layout.traces.push(...traces.map((trace) => ({ showlegend: row > 0, ...trace, yaxis: `y${number}` })));
    left -= px;
  });
  return layout;
}

function heat({ timeline }, theme, width) {
  const { names, heat: z, heat_s: seconds = 1, first = 0 } = timeline;
  const plotHeight = Math.min(384, Math.max(72, 18 * names.length));
  const every = Math.ceil(names.length / (plotHeight / 15));
  const tickvals = names.map((_, row) => row).filter((row) => row % every === 0);
  const colors = theme.dark ? ["#1d2432", "#33559f", "#a9c4ff"] : ["#f3f6fd", "#93b1f2", "#1e449e"];
  const trace = {
    type: "heatmap",
    z,
    x0: first + seconds / 2,
    dx: seconds,
    zmin: 0,
    zmax: 1.1 * largest(z.flat()) || 1,
    ygap: names.length <= 48 ? 1 : 0,
    colorscale: colors.map((color, index) => [index / 2, color]),
    colorbar: { thickness: 8, outlinewidth: 0, tickformat: "~s", ypad: 0, nticks: 5 },
    text: z.map((row, index) => Array(row.length).fill(asText(names[index]))),
    hovertemplate: "%{text}<br>%{z:,.0f} IOPS at %{x:.0f} s<extra></extra>",
    hoverongaps: false,
  };
  const ticktext = tickvals.map((row) => clippedWithin(names[row], width < 500 ? 12 : 24));
  const yaxis = { tickvals, ticktext, range: [names.length - 0.5, -0.5], showgrid: false };
  return { ...timeLayout(timeline, theme, width, false), hovermode: "closest", traces: [trace], yaxis, height: plotHeight + 52 };
}

function distribution({ distributions }, theme, width) {
  const nines = (percent) => -Math.log10(1 - percent / 100);
  const names = [...new Set(distributions.map(({ name }) => name))];
  const labels = clippedApart(names, width < 500 ? 26 : 40);
  const traces = distributions.map(({ name, due, percents, latency_us: y }) => ({
    name: labels[names.indexOf(name)] + (due ? `, ${DUE}` : ""),
    x: percents.map(nines),
    y,
    text: y.map((us, index) => `${asText(name)}<br>p${+percents[index].toFixed(3)}: ${words.latency(us)} ${due ? DUE : ""}`),
    hovertemplate: HOVER,
    mode: "lines",
    line: { width: 1.75, color: theme.palette[names.indexOf(name) % theme.palette.length], dash: due ? "dash" : "solid" },
  }));
  const ticks = [50, 90, 99, 99.9, 99.99];
  return {
    traces,
    xaxis: { tickvals: ticks.map(nines), ticktext: ticks.map((percent) => `p${percent}`), range: [0, 4.15] },
    yaxis: latencyAxis(traces.flatMap(({ y }) => y)),
    ...(traces.length > 3 && (width > 650 ? { legend: { x: 1.01, y: 1 } } : { height: 240 + 19 * traces.length })),
  };
}

// Invalid points are crosses, and those that a search held to a rate are hollow.
export const symbol = (point) => (point.verdict === "invalid" ? "x" : point.held ? "circle-open" : "circle");

// A search's probes are small and pale beside its full runs.
export const markers = (points, size = 7) => ({
  size: points.map(({ probe }) => (probe ? size - 1 : points.some((other) => other.probe) ? size + 4 : size)),
  opacity: points.map(({ probe }) => (probe ? 0.5 : 1)),
  line: { width: points.map(({ held }) => (held ? 1.5 : 0)) },
});

// A point has a latency from when each I/O was due only where that differs from fio's own.
export const dueOrOwn = (point, name) => point.due_latency_us[name] ?? point.latency_us[name] ?? null;

export function pointText(axis, point) {
  const latencies = ["mean", "p99"].map((name) => {
    const due = point.due_latency_us[name];
    return `${name} ${words.latency(point.latency_us[name])}${due ? ` (${words.latency(due)} ${DUE})` : ""}`;
  });
  const judged = [point.probe && "probe", point.repeats > 1 && `${point.repeats} repeats, pooled`, point.verdict, ...point.marks].filter(Boolean).join(", ");
  return [asText(`${axis} ${point.label}`), `${words.iops(point.iops)} IOPS`, latencies.join(", "), judged].join("<br>");
}

function markNotes(points, theme, place) {
  return points.filter((point) => point.marks.length).map((point, index) => ({
    ...place(point),
    text: point.marks.join(", "),
    font: { color: theme.text },
    bgcolor: theme.surface,
    arrowcolor: theme.muted,
    arrowhead: 0,
    arrowwidth: 1,
    standoff: 4,
    ax: index % 2 ? 22 : -22,
    ay: index % 2 ? 24 : -24,
  }));
}

function latencyCurve({ axis, points, limit }, theme) {
  const names = [...new Set(["mean", "p99", ...Object.keys(limit)])].filter((name) => points.some((point) => point.latency_us[name]));
  // Only more of the same load makes a line. Other points need their names.
  const apart = points.every((point) => point.linear_pct == null);
  const kinds = names.flatMap((name, index) => {
    const differs = points.some((point) => point.due_latency_us[name]);
    const fios = { name, index, label: differs ? `${name}, fio's own` : name };
    return differs ? [fios, { name, index, label: `${name} ${DUE}`, due: true }] : [fios];
  });
  const traces = kinds.flatMap(({ name, index, label, due }) =>
    [false, true].map((held) => {
      const own = points.filter((point) => point.held === held);
      return {
        name: asText(label),
        legendgroup: label,
        showlegend: held === points.every((point) => point.held),
        x: own.map((point) => point.iops),
        y: own.map((point) => (due ? dueOrOwn(point, name) : (point.latency_us[name] ?? null))),
        text: own.map((point) => asText(point.label)),
        textposition: "middle left",
        hovertext: own.map((point) => pointText(axis, point)),
        hoverinfo: "text",
        customdata: own.map(({ step }) => `#step-${step}`),
        mode: held ? "markers" : apart ? "markers+text" : "lines+markers",
        line: { color: theme.palette[index], width: 1.75, dash: due ? "dash" : "solid" },
        marker: { ...markers(own), color: theme.palette[index], symbol: own.map((point) => (due ? symbol(point).replace("circle", "diamond") : symbol(point))) },
      };
    }),
  );
  const marked = names.find((name) => name in limit) ?? names[0];
  const measured = points.filter((point) => point.latency_us[marked]);
  // On a logarithmic axis, an annotation is placed by its logarithm and a shape by its value.
  const annotations = markNotes(measured, theme, (point) => ({ x: point.iops, y: Math.log10(dueOrOwn(point, marked)) }));
  const shapes = Object.entries(limit).map(([name, us]) => {
    const text = asText(`limit: ${name} ${words.latency(us)}`);
    annotations.push({ text, xref: "paper", x: 0, y: Math.log10(us), xanchor: "left", yanchor: "bottom", showarrow: false, font: { color: theme.bad } });
    return { type: "line", xref: "paper", x0: 0, x1: 1, y0: us, y1: us, line: { color: theme.bad, width: 1.25, dash: "dash" } };
  });
  const rates = points.map((point) => point.iops);
  const xaxis = { ...iopsAxis(rates), range: [0, 1.1 * largest(rates) || 1], title: axisTitle("IOPS") };
  return { traces, annotations, shapes, xaxis, yaxis: latencyAxis([...traces.flatMap(({ y }) => y), ...Object.values(limit)]) };
}

function scaling({ axis, points: all }, theme, width) {
  const points = all.some((point) => !point.held) ? all.filter((point) => !point.held) : all;
  const scales = points.every((point) => point.linear_pct != null && point.x > 0);
  const x = points.map((point, index) => (scales ? point.x : index));
  const y = points.map((point) => point.iops);
  const measured = {
    name: "measured",
    x,
    y,
    text: points.map((point) => pointText(axis, point)),
    hovertemplate: HOVER,
    customdata: points.map(({ step }) => `#step-${step}`),
    error_y: { array: points.map((point) => point.margin), color: theme.muted, thickness: 1, width: 3, visible: points.some((point) => point.margin) },
  };
  const xaxis = { tickvals: x, ticktext: points.map((point) => asText(point.tick)), title: axisTitle(axis) };
  const yaxis = { ...iopsAxis(y), ...fromZero(y) };
  if (!scales) {
    const color = points.map((point) => (point.verdict === "invalid" ? theme.muted : theme.palette[0]));
    const text = points.map((point) => words.bandwidth(point.bytes_per_s));
    const labels = { text, textposition: "outside", hovertext: measured.text, hovertemplate: "%{hovertext}<extra></extra>" };
    return { traces: [{ ...measured, ...labels, type: "bar", marker: { color } }], xaxis: { ...xaxis, showgrid: false }, yaxis, bargap: 0.6 };
  }
  const ratio = x.at(-1) / x[0];
  const along = Array.from({ length: 81 }, (_, index) => x[0] * ratio ** (index / 80));
  const linear = { name: "linear", x: along, y: along.map((n) => (y[0] * n) / x[0]), mode: "lines", hoverinfo: "skip" };
  const log = ratio >= 8;
  // A search's points crowd around its answer, where their labels would overlap.
  const px = (n) => (width - 72) * (log ? Math.log(n / x[0]) / Math.log(ratio) : (n - x[0]) / (x.at(-1) - x[0]));
  const labelled = points.reduce((kept, point) => (kept.length && px(point.x) - px(kept.at(-1).x) < 7 * point.tick.length + 8 ? kept : [...kept, point]), []);
  return {
    traces: [
      { ...measured, mode: "lines+markers", line: { width: 1.75 }, marker: { ...markers(points), symbol: points.map(symbol) } },
      { ...linear, line: { color: theme.muted, width: 1.25, dash: "dash" } },
    ],
    annotations: markNotes(points, theme, (point) => ({ x: log ? Math.log10(point.x) : point.x, y: point.iops })),
    xaxis: { ...xaxis, tickvals: labelled.map((point) => point.x), ticktext: labelled.map((point) => asText(point.tick)), type: log ? "log" : "linear" },
    yaxis,
  };
}

const KINDS = { iops, bandwidth, latency, errors, fault, behind, objects, recovery, scrubbing, heat, distribution, latencyCurve, scaling };
const kindsOf = new WeakMap();

/** Without `data`, it draws the JSON that its .charts holds. */
export function drawChart(node, data) {
  data ??= JSON.parse(node.closest(".charts").querySelector("script").textContent);
  return draw(node, (theme, width) => (kindsOf.get(node) ?? KINDS)[node.dataset.chart](data, theme, width));
}

const approaches = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      approaches.unobserve(target);
      drawChart(target);
    }
  },
  { rootMargin: "400px" },
);

/** Each is drawn as it nears the screen, since a campaign may have hundreds. */
export function watchCharts(root, kinds = KINDS) {
  for (const node of root.querySelectorAll(".chart")) {
    kindsOf.set(node, kinds);
    approaches.observe(node);
  }
}

/** Makes a link to #step-N open that step. */
export function openLinkedSteps() {
  const open = (hash) => /^#step-\d+$/.test(hash) && document.querySelector(hash)?.setAttribute("open", "");
  document.addEventListener("click", ({ target }) => open(target.closest?.("a")?.hash));
  addEventListener("hashchange", () => open(location.hash));
  open(location.hash);
}
