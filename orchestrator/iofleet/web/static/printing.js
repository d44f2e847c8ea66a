// How a report goes to paper.
import { repaint } from "./chart_kit.js";
import { drawChart } from "./charts.js";

// Paper is light and of one width, and nobody can scroll to a chart or open a section on it.
addEventListener("beforeprint", () => {
  const root = document.documentElement;
  const theme = root.dataset.theme;
  const closed = document.querySelectorAll("details.printed:not([open])");
  root.dataset.theme = "light";
  root.classList.add("printing");
  for (const details of closed) details.open = true;
  for (const node of document.querySelectorAll(".chart")) drawChart(node);
  const restore = () => {
    root.dataset.theme = theme;
    root.classList.remove("printing");
    for (const details of closed) details.open = false;
    repaint();
  };
  addEventListener("afterprint", restore, { once: true });
});
