// The buttons that act on a campaign. The orchestrator decides which are shown.
import { api, request } from "./api.js";
import { byId, showMessage } from "./dom.js";
import { release } from "./release.js";

const bar = byId("controls");
const { campaign, name: title } = bar.dataset;
const route = `campaigns/${encodeURIComponent(campaign)}`;
const baselineRoute = (name) => `baselines/${encodeURIComponent(name)}`;
const untilUnloaded = new Promise(() => {});
let latest = 0;

function reload() {
  location.reload();
  return untilUnloaded;
}

export async function refreshControls() {
  const turn = ++latest;
  const html = await request("GET", `/${route}/controls`).catch(() => undefined);
  if (html === undefined || turn !== latest) return;
  const focused = bar.contains(document.activeElement) && document.activeElement.textContent;
  // Our own template, in which every name is escaped.
  bar.innerHTML = html ?? "";
  const buttons = [...bar.querySelectorAll("button")];
  if (focused) (buttons.find((each) => each.textContent === focused) ?? buttons[0])?.focus();
}

const buttons = {
  async cancel() {
    if (confirm(`Cancel ${title}? Its load stops, and the steps that have ended are kept.`)) await api("POST", `${route}/cancel`);
  },
  async resume({ disturbs }) {
    if (disturbs !== undefined && !confirm(`Resume ${title}? It may still overwrite its targets or run its actions.`)) return;
    await api("POST", `${route}/resume`);
    await reload();
  },
  async remove() {
    if (!confirm(`Delete ${title}, with all its results? This can't be undone.`)) return;
    await api("DELETE", route);
    location.replace("/history");
    await untilUnloaded;
  },
  release: () => release(campaign),
  async forget({ name }) {
    const question = `Forget the baseline ${name}? The campaign stays, but specs and schedules that name the baseline will be refused.`;
    if (!confirm(question)) return;
    await api("DELETE", baselineRoute(name));
    await reload();
  },
};

function tagsIn(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const pairs = lines.map((line) => {
    const parts = line.match(/^([^=]*)=(.*)$/s);
    if (!parts) throw new Error(`the tag "${line}" has no value; write it like firmware=2.1`);
    return [parts[1].trim(), parts[2].trim()];
  });
  return new Map(pairs);
}

const forms = {
  async tags() {
    const [before, after] = [byId("tags-text").defaultValue, byId("tags-text").value].map(tagsIn);
    // Only the changes are sent, so a tag that someone else has set meanwhile stays.
    const changed = [...before.keys(), ...after.keys()].filter((key) => before.get(key) !== after.get(key));
    await api("PATCH", route, { json: { tags: Object.fromEntries(changed.map((key) => [key, after.get(key) ?? null])) } });
    await reload();
  },
  async event() {
    const { text } = await api("POST", `${route}/events`, { json: { text: byId("event-text").value } });
    showMessage(byId("controls-said"), `Marked at ${new Date().toLocaleTimeString()}: ${text}`);
  },
  async baseline() {
    const name = byId("baseline-name").value.trim();
    const other = (await api("GET", "baselines")).find((each) => each.name === name && each.campaign_id !== campaign);
    if (other && !confirm(`The baseline ${name} is now ${other.campaign_name} (${other.campaign_id}). Move it to this campaign?`)) return;
    await api("PUT", baselineRoute(name), { json: { campaign_id: campaign } });
    await reload();
  },
};

bar.addEventListener("click", async ({ target, detail: clicks }) => {
  if (target.dataset.open) {
    const dialog = byId(`${target.dataset.open}-dialog`);
    dialog.querySelector("form").reset();
    showMessage(dialog.querySelector("[role=alert]"), null);
    dialog.showModal();
  } else if (target.dataset.do && clicks < 2) {
    showMessage(byId("controls-problem"), null);
    await buttons[target.dataset.do](target.dataset).catch((problem) => showMessage(byId("controls-problem"), problem.message));
    await refreshControls();
  }
});

for (const dialog of document.querySelectorAll("dialog[data-form]")) {
  const [submit, problem] = [dialog.querySelector(".primary"), dialog.querySelector("[role=alert]")];
  dialog.querySelector("[data-close]").addEventListener("click", () => dialog.close());
  dialog.addEventListener("submit", async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await forms[dialog.dataset.form]();
      dialog.close();
    } catch ({ message }) {
      showMessage(problem, message);
    }
    submit.disabled = false;
  });
}
