// The page of a running campaign.
import { api, request } from "./api.js";
import { words } from "./chart_kit.js";
import { drawChart } from "./charts.js";

const campaign = document.querySelector("#live").dataset.campaign;
const part = (name) => document.querySelector(`#live-${name}`);
const FIGURES = { iops: words.iops, bytes_per_s: words.bandwidth, p50_us: words.latency, p99_us: words.latency };
const RETRY_MS = 2000;

let timeline = null;
let stepsShown = 0;
let drawing = false;

/** The seconds that came replace those that were there, since a late worker adds to them. */
function merged(old, fresh) {
  const joins = old?.step === fresh.step && old.first <= fresh.first && fresh.first <= old.first + old.iops.length;
  const last = fresh.first + fresh.iops.length;
  const first = Math.max(joins ? old.first : fresh.first, last - fresh.shown_s);
  const join = (before, after) => (joins ? [...before.slice(first - old.first, fresh.first - old.first), ...after] : after);
  const columns = Object.keys(FIGURES).map((name) => [name, join(old?.[name], fresh[name])]);
  const heat = fresh.heat.map((row, index) => join(old?.heat[index], row));
  // The axis reaches to the window's end, so that it stands still while the line grows.
  const planned = fresh.window?.[1] ?? last + 10 - (last % 10);
  return { ...fresh, ...Object.fromEntries(columns), heat, first, until: Math.max(last, Math.min(planned, first + fresh.shown_s)) };
}

function showFigures(shown) {
  const whole = shown && shown.whole >= shown.first + shown.iops.length;
  for (const [name, format] of Object.entries(FIGURES)) {
    document.querySelector(`[data-figure=${name}]`).textContent = format(whole ? shown[name].at(-1) : null);
  }
}

function showSeconds(fresh) {
  timeline = merged(timeline, fresh);
  showFigures(timeline);
  if (drawing) return;
  drawing = true;
  // A hidden tab gets no frames, and so draws nothing until it is looked at.
  requestAnimationFrame(() => {
    drawing = false;
    for (const node of part("charts").querySelectorAll(".chart")) drawChart(node, { timeline });
  });
}

function setText(name, text) {
  if (part(name).textContent !== text) part(name).textContent = text;
}

function showStatus(status) {
  for (const name of ["status", "heading", "phase", "detail", "left"]) setText(name, status[name]);
  setText("faults", status.faults.join("\n"));
  part("faults").hidden = !status.faults.length;
  part("offline").hidden = true;
  if (status.done == null) part("progress").removeAttribute("value");
  else part("progress").value = status.done;
  if (["waiting", "inspecting", "starting"].includes(status.phase)) showFigures(null);
  if (status.steps_done !== stepsShown) showFinished(status.steps_done);
}

async function showFinished(count) {
  stepsShown = count;
  try {
    // Our own template, in which every name is escaped.
    part("finished").innerHTML = await request("GET", `/campaigns/${campaign}/steps`);
  } catch {
    stepsShown = null;
  }
}

function follow() {
  const source = new EventSource(`/api/v1/campaigns/${campaign}/live`);
  source.addEventListener("status", ({ data }) => showStatus(JSON.parse(data)));
  source.addEventListener("seconds", ({ data }) => showSeconds(JSON.parse(data)));
  source.addEventListener("done", () => {
    source.close();
    location.reload();
  });
  // An EventSource gives up for good on any answer but 200, and doesn't say which it got.
  source.addEventListener("error", () => {
    source.close();
    reconnect();
  });
}

async function reconnect() {
  try {
    await api("GET", `/campaigns/${campaign}/progress`);
    setTimeout(follow, RETRY_MS / 4);
  } catch (problem) {
    if ([401, 403, 404].includes(problem.status)) return location.reload();
    part("offline").hidden = false;
    showFigures(null);
    setTimeout(reconnect, RETRY_MS);
  }
}

document.querySelector("#cancel")?.addEventListener("click", async ({ target: button }) => {
  button.disabled = true;
  try {
    await api("POST", `/campaigns/${campaign}/cancel`);
    button.textContent = "Stopping…";
    part("problem").hidden = true;
  } catch (problem) {
    button.disabled = false;
    setText("problem", `It was not cancelled: ${problem.message}`);
    part("problem").hidden = false;
  }
});

follow();
