// Shades a step's faults, their undo and the healing on a chart of time. The report embeds this file.
import { asText, clipped } from "./chart_kit.js";

const LANE_PX = 16;
const LETTER_PX = 6.6;
const bandColor = (kind, theme) => ({ fault: theme.bad, undo: theme.palette[3], healing: theme.warn })[kind];

/** A band that has not ended reaches to `now`, or else to the end of the axis. */
function visibleBands({ faults = [], now }, first, end) {
  const cut = faults.map((band) => ({ ...band, x0: Math.max(first, band.from_s), x1: Math.min(end, band.to_s ?? Math.max(now ?? end, band.from_s)) }));
  return cut.filter(({ x0, x1 }) => x0 <= x1);
}

/** The edge shows a band that is too brief to have a width. */
export function bandShapes(timeline, theme, first, end) {
  return visibleBands(timeline, first, end).flatMap(({ kind, x0, x1 }) => {
    const [color, whole] = [bandColor(kind, theme), { yref: "paper", y0: 0, y1: 1, layer: "below" }];
    const edge = kind === "healing" ? x1 : x0;
    return [
      { ...whole, type: "rect", x0, x1, fillcolor: color, opacity: kind === "undo" ? 0.3 : 0.14, line: { width: 0 } },
      { ...whole, type: "line", x0: edge, x1: edge, line: { color, width: 1 } },
    ];
  });
}

/** Names the bands above the plot, each in the lowest lane that has room for it. */
export function withBandLabels(layout, timeline, theme, width) {
  const [first, end] = layout.xaxis.range;
  const plotPx = width - 72;
  const lanes = [];
  const labels = visibleBands(timeline, first, end).map(({ kind, label, x0, x1, to_s: to }) => {
    const words = to > end ? `${label} →` : label;
    const most = Math.floor(plotPx / LETTER_PX);
    // What there is to say of the healing is when it ended.
    const [x, xanchor] = kind === "healing" ? [x1, "right"] : [x0, "left"];
    const widePx = LETTER_PX * Math.min(words.length, most);
    const atPx = (plotPx * (x - first)) / (end - first) - (xanchor === "right" ? widePx : 0);
    const leftPx = Math.max(0, Math.min(atPx, plotPx - widePx));
    let lane = lanes.findIndex((usedPx) => usedPx <= leftPx);
    if (lane < 0) lane = lanes.length;
    lanes[lane] = leftPx + widePx + 6;
    const place = { x, xanchor, xshift: leftPx - atPx, yref: "paper", y: 1, yanchor: "bottom", yshift: LANE_PX * lane };
    return { ...place, text: clipped(words, most), hovertext: asText(words), showarrow: false, font: { size: 11, color: bandColor(kind, theme) } };
  });
  if (!labels.length) return layout;
  const margin = { l: 60, r: 12, t: 10 + LANE_PX * lanes.length, b: 28 };
  const legend = { orientation: "h", x: 0, yref: "container", y: 0, yanchor: "bottom" };
  return { ...layout, margin, legend, annotations: [...layout.annotations, ...labels] };
}
