// The result page. A step's detail is fetched when it is opened.
import { request } from "./api.js";
import { openLinkedSteps, watchCharts } from "./charts.js";
import { element, prose } from "./dom.js";

const result = document.querySelector("#result");

async function fill(step) {
  if (!step.open || step.dataset.filled) return;
  const body = step.querySelector(".step-body");
  step.dataset.filled = "true";
  body.replaceChildren(element("p", { class: "muted" }, "Loading…"));
  try {
    // Our own template, in which every name is escaped.
    body.innerHTML = await request("GET", `/campaigns/${result.dataset.campaign}/steps/${step.dataset.step}`);
    watchCharts(body);
  } catch (problem) {
    delete step.dataset.filled;
    body.replaceChildren(element("p", { class: "notice fail", role: "alert" }, ...prose(`This step could not be loaded: ${problem.message}`)));
  }
}

watchCharts(result);
openLinkedSteps();
for (const step of result.querySelectorAll("details.step")) {
  step.addEventListener("toggle", () => fill(step));
  fill(step);
}
