// What all charts share: the theme, units, and safe labels. The report embeds this file.
import { makeOperable } from "./chart_keys.js";

const CONFIG = {
  displaylogo: false,
  showSendToCloud: false,
  showTips: false,
  modeBarButtons: [["toImage", "resetScale2d"]],
};

/** Plotly reads tags and %{…} in any label, and decodes these entities again. */
export const asText = (name) => String(name).replace(/[&<>%]/g, (c) => `&#${c.charCodeAt(0)};`);
export const clipped = (name, most) => asText(name.length > most ? `${name.slice(0, most - 1)}…` : name);
/** Names that are too long lose what they all begin with first, and then their middles. */
export function clippedApart(names, most) {
  if (names.every((name) => name.length <= most)) return names.map(asText);
  let shared = 0;
  const spare = Math.max(...names.map((name) => name.length)) - most + 1;
  while (shared < spare && names.every((name) => shared < name.length - 1 && name[shared] === names[0][shared])) shared++;
  const half = Math.floor((most - 1) / 2);
  const rests = names.map((name) => (shared > 1 ? `…${name.slice(shared)}` : name));
  return rests.map((name) => asText(name.length > most ? `${name.slice(0, half)}…${name.slice(-half)}` : name));
}
/** For HOST/WORKER, where it is the end of each part that tells one from the next. */
export function clippedWithin(name, most) {
  if (name.length <= most) return asText(name);
  const each = Math.floor(most / name.split("/").length);
  return asText(name.split("/").map((part) => (part.length > each ? `…${part.slice(1 - each)}` : part)).join("/"));
}

const grouped = (value) => Math.round(value).toLocaleString("en-US");
const threeDigits = (value) => (value >= 99.95 ? grouped(value) : value.toFixed(value >= 9.995 ? 1 : 2));
const orDash = (format) => (value) => (value == null ? "–" : format(value));
export const bandwidthUnit = (bytes) => (bytes >= 999.5e6 ? [1e9, "GB/s"] : [1e6, "MB/s"]);
const latencyUnit = (us) => (us >= 999.5e3 ? [1e6, "s"] : us >= 999.5 ? [1e3, "ms"] : [1, "µs"]);
const inUnit = (unitOf) => orDash((value) => `${threeDigits(value / unitOf(value)[0])} ${unitOf(value)[1]}`);

// The same words as wording.py has for the tables.
export const words = {
  iops: orDash((value) => (value >= 99.95 ? grouped(value) : value.toFixed(1))),
  count: orDash(grouped),
  bandwidth: inUnit(bandwidthUnit),
  latency: inUnit(latencyUnit),
};

function currentTheme() {
  const root = document.documentElement;
  const style = getComputedStyle(root);
  const names = ["text", "muted", "border", "surface", "accent", "bad", "warn", "font"];
  const theme = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  const palette = Array.from({ length: 8 }, (_, index) => style.getPropertyValue(`--line-${index}`).trim());
  return { ...theme, palette, dark: root.dataset.theme === "dark" };
}

/** A logarithmic axis whose ticks carry their own units, as latencies span µs to seconds. */
export function latencyAxis(values) {
  const known = values.filter((value) => value > 0);
  if (!known.length) return { showticklabels: false };
  const [low, high] = [Math.min, Math.max].map((pick) => Math.log10(known.reduce((a, b) => pick(a, b))));
  const pad = Math.max(0.12 * (high - low), (0.8 - (high - low)) / 2);
  const tickvals = [];
  for (let power = Math.floor(low - pad); power <= high + pad; power++) {
    tickvals.push(...(high - low > 2.2 ? [1] : [1, 2, 5]).map((digit) => digit * 10 ** power));
  }
  const ticktext = tickvals.map((us) => `${+(us / latencyUnit(us)[0]).toPrecision(3)} ${latencyUnit(us)[1]}`);
  return { type: "log", range: [low - pad, high + pad], tickvals, ticktext };
}

export const axisTitle = (text) => ({ text: asText(text), standoff: 6, font: { size: 11 } });

let loading;
function plotlyLoaded() {
  // Fetched by the first chart in view, so that the tables never wait for it.
  loading ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: "/static/plotly.min.js" });
    script.onload = resolve;
    script.onerror = () => {
      loading = undefined;
      reject(new Error("the charts' library could not be loaded"));
    };
    document.head.append(script);
  });
  return loading;
}

const figures = new Map();

function paint(node) {
  // A chart in a closed step has no size, and is painted when it gets one.
  if (!node.clientWidth) return;
  const theme = currentTheme();
  const { traces, height, xaxis, yaxis, ...layout } = figures.get(node)(theme, node.clientWidth);
  if (height) node.style.height = `${height}px`;
  const axis = { gridcolor: theme.border, linecolor: theme.border, zeroline: false, automargin: true };
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
  const hoverlabel = { bgcolor: theme.surface, bordercolor: theme.border, font: { color: theme.text, family: theme.font } };
  const defaults = {
    width: node.clientWidth,
    height: node.clientHeight,
    margin: { l: 60, r: 12, t: 24, b: 28 },
    font: { family: theme.font, size: 11, color: theme.muted },
    paper_bgcolor: theme.surface,
    plot_bgcolor: theme.surface,
    colorway: theme.palette,
    modebar: { bgcolor: theme.surface, color: theme.muted, activecolor: theme.text },
    // Dragging over a chart has to scroll the page on a touch screen.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: { ...axis, showline: true, ...xaxis },
    yaxis: { ...axis, ticklabelstandoff: 4, ...yaxis },
  };
  const first = !node.data;
  Plotly.react(node, traces, { ...defaults, legend, hoverlabel, ...layout }, CONFIG);
  if (first) makeOperable(node);
}

const resizes = new ResizeObserver((entries) => {
  const resized = entries.map(({ target }) => target).filter((node) => node.clientWidth !== node.layout?.width);
  if (resized.length) requestAnimationFrame(() => resized.forEach(paint));
});

/** `figure(theme, width)` gives the traces and the layout, now and whenever either changes. */
export async function draw(node, figure) {
  if (!window.Plotly) await plotlyLoaded();
  figures.set(node, figure);
  paint(node);
  resizes.observe(node);
}

export const repaint = () => figures.forEach((_, node) => paint(node));
document.addEventListener("themechange", repaint);
