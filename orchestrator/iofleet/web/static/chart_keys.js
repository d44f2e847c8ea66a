// Moves between a chart's points by keyboard, and opens one that has a link. The report embeds this file.

const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0], PageUp: [0, -10], PageDown: [0, 10], Home: [0, -Infinity], End: [0, Infinity] };
const within = (index, list) => Math.max(0, Math.min(list.length - 1, index));
// Labels are written for Plotly, with <br> and entities.
const spoken = (label) => label.replaceAll("<br>", ", ").replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));

/** The points that say something when hovered, a list for each line or each row of a heat map. */
function linesOfPoints(node) {
  const lines = node.data.flatMap((trace, curveNumber) => {
    if (trace.hoverinfo === "skip" || (trace.visible ?? true) !== true) return [];
    if (trace.z) {
      const cell = (value, row, at) => ({ curveNumber, pointNumber: [row, at], label: `${trace.text[row][at]}, ${Math.round(value)} IOPS at ${Math.round(trace.x0 + at * trace.dx)} s` });
      return trace.z.map((values, row) => values.flatMap((value, at) => (value == null ? [] : cell(value, row, at))));
    }
    const time = (at) => (node.layout.hovermode === "x unified" ? ` at ${Math.floor(trace.x[at])} s` : "");
    const point = (at) => ({ curveNumber, pointNumber: at, label: (trace.hovertext ?? trace.text)[at] + time(at), link: trace.customdata?.[at], plot: `x${trace.yaxis ?? "y"}` });
    return [trace.y.flatMap((value, at) => (value == null ? [] : point(at)))];
  });
  return lines.filter((points) => points.length);
}

/** A trace's `customdata` holds the address that each of its points opens. */
export function makeOperable(node) {
  const voice = Object.assign(document.createElement("p"), { className: "visually-hidden", role: "status" });
  let line = 0;
  let place = null;
  let shown = null;
  node.after(voice);
  node.on("plotly_click", ({ points: [{ customdata: link }] }) => link && location.assign(link));
  node.addEventListener("keydown", (event) => {
    if (event.target !== node || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" && shown?.link) location.assign(shown.link);
    if (event.key === "Escape") Plotly.Fx.unhover(node);
    const lines = event.key in MOVES ? linesOfPoints(node) : [];
    if (!lines.length) return;
    event.preventDefault();
    const [down, right] = MOVES[event.key];
    line = within(line + down, lines);
    place = within((place ?? -1) + right, lines[line]);
    shown = lines[line][place];
    voice.textContent = spoken(shown.label);
    Plotly.Fx.hover(node, [{ curveNumber: shown.curveNumber, pointNumber: shown.pointNumber }], shown.plot);
  });
  node.addEventListener("blur", () => Plotly.Fx.unhover(node));
}
