// The page of a running campaign.
import { api, request } from "./api.js";
import { words } from "./chart_kit.js";
import { drawChart } from "./charts.js";
import { refreshControls } from "./controls.js";
import { plainProse, prose } from "./dom.js";

const campaign = document.querySelector("#live").dataset.campaign;
const part = (name) => document.querySelector(`#live-${name}`);
const FIGURES = { iops: words.iops, bytes_per_s: words.bandwidth, p50_us: words.latency, p99_us: words.latency };
const RETRY_MS = 2000;
// A connection to a machine that has gone never ends by itself.
const HANG_UP_MS = 30000;

let timeline = null;
// The bands of a step with faults, and the present on its axis.
let shading = null;
let stepsShown = 0;
let drawing = false;
let heardAt = new Date();
let staleTimer;

/** The seconds that came replace those that were there, since a late worker adds to them. */
function merged(old, fresh) {
  const joins = old?.step === fresh.step && old.first <= fresh.first && fresh.first <= old.first + old.iops.length;
  const last = fresh.first + fresh.iops.length;
  const first = Math.max(joins ? old.first : fresh.first, last - fresh.shown_s);
  const join = (before, after) => (joins ? [...before.slice(first - old.first, fresh.first - old.first), ...after] : after);
  const columns = [...Object.keys(FIGURES), "errors", "flush_p99_us"].map((name) => [name, join(old?.[name], fresh[name])]);
  const heat = fresh.heat.map((row, index) => join(old?.heat[index], row));
  // The axis reaches to the window's end, so that it stands still while the line grows.
  const planned = fresh.window?.[1] ?? last + 10 - (last % 10);
  return { ...fresh, ...Object.fromEntries(columns), heat, first, until: Math.max(last, Math.min(planned, first + fresh.shown_s)) };
}

function showFigures(live) {
  for (const [name, format] of Object.entries(FIGURES)) {
    document.querySelector(`[data-figure=${name}]`).textContent = format(live?.[name]);
  }
  // A load that only trims has its trims for IOPS.
  const apart = {
    flushes: [live?.flush_iops, words.iops],
    "flush-p50": [live?.flush_p50_us, words.latency],
    "flush-p99": [live?.flush_p99_us, words.latency],
    trims: [live?.trim_iops === live?.iops ? null : live?.trim_iops, words.iops],
  };
  for (const [name, [value, format]] of Object.entries(apart)) {
    part(name).hidden = value == null;
    part(name).querySelector("dd").textContent = format(value);
  }
}

/** The axis grows with a band that outlasts the load. */
function shaded() {
  if (shading?.step !== timeline.step) return timeline;
  const ends = shading.faults.map(({ to_s: to }) => to ?? shading.now).filter((end) => end > timeline.until);
  return { ...timeline, ...shading, until: Math.max(timeline.until, ...ends.map((end) => 10 * Math.ceil(end / 10))) };
}

function showCharts() {
  if (drawing || !timeline) return;
  drawing = true;
  // A hidden tab gets no frames, and so draws nothing until it is looked at.
  requestAnimationFrame(() => {
    drawing = false;
    const shown = shaded();
    part("errors").hidden = !shown.errors.some(Boolean);
    part("set-rate").hidden = !shown.set_rate;
    for (const node of part("charts").querySelectorAll(".chart")) drawChart(node, { timeline: shown });
  });
}

function setText(name, text) {
  if (part(name).textContent !== plainProse(text)) part(name).replaceChildren(...prose(text));
}

function setNotice(name, text) {
  setText(name, text);
  part(name).hidden = !text;
}

function showPhase(phase) {
  setText("phase", phase);
  part("phase").classList.toggle("warn", ["stalled", "no data"].includes(phase));
}

function showOffline() {
  showPhase("no data");
  showFigures(null);
  for (const name of ["silence", "coverage", "in-force"]) setNotice(name, "");
  setText("left", "");
  setText("heard", `${heardAt.toISOString().slice(11, 19)} UTC`);
  part("offline").hidden = false;
}

// A frozen orchestrator keeps its connections open, so only the lack of events tells of it.
function expectStatus(withinS) {
  heardAt = new Date();
  clearTimeout(staleTimer);
  staleTimer = setTimeout(showOffline, 1000 * withinS);
}

function showStatus(status) {
  expectStatus(status.fresh_s);
  if (part("status").textContent !== status.status) refreshControls();
  for (const name of ["status", "heading", "detail", "left"]) setText(name, status[name]);
  showPhase(status.phase);
  showFigures(status.live);
  setNotice("coverage", status.coverage && `These figures are ${status.coverage}.`);
  setNotice("silence", status.silence);
  setNotice("faults", status.faults.join("\n"));
  setNotice("in-force", status.in_force && `fault: ${status.in_force}`);
  setNotice("fault-log", status.fault_log.join("\n"));
  part("offline").hidden = true;
  if (status.done == null) part("progress").removeAttribute("value");
  else part("progress").value = status.done;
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
  let hangUpTimer = setTimeout(startOver, HANG_UP_MS);
  function startOver() {
    clearTimeout(hangUpTimer);
    source.close();
    reconnect();
  }
  source.addEventListener("status", ({ data }) => {
    clearTimeout(hangUpTimer);
    hangUpTimer = setTimeout(startOver, HANG_UP_MS);
    showStatus(JSON.parse(data));
  });
  source.addEventListener("seconds", ({ data }) => {
    timeline = merged(timeline, JSON.parse(data));
    showCharts();
  });
  source.addEventListener("faults", ({ data }) => {
    shading = JSON.parse(data);
    showCharts();
  });
  source.addEventListener("done", () => {
    clearTimeout(staleTimer);
    source.close();
    location.reload();
  });
  // An EventSource gives up for good on any answer but 200, and doesn't say which it got.
  source.addEventListener("error", startOver);
}

async function reconnect() {
  try {
    await api("GET", `/campaigns/${campaign}/progress`);
    setTimeout(follow, RETRY_MS / 4);
  } catch (problem) {
    if ([403, 404].includes(problem.status)) return location.reload();
    showOffline();
    setTimeout(reconnect, RETRY_MS);
  }
}

expectStatus(document.querySelector("#live").dataset.freshS);
follow();
