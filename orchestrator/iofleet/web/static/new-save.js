// Keeps the spec under a name, with a schedule, once its writes and actions have been confirmed.
import { api } from "./api.js";
import { byId, showMessage } from "./dom.js";
import { checkedPlan, confirmed } from "./new-launch.js";

const [dialog, name, when, cron, zone] = ["", "-name", "-when", "-cron", "-zone"].map((end) => byId(`save${end}`));

function showTimes() {
  when.value = [...when.options].some(({ value }) => value === cron.value) ? cron.value : "other";
  byId("save-times").hidden = byId("save-times").disabled = !when.value;
}

/** False if its consent was not given. Throws a problem. */
async function save({ text, values }) {
  const wanted = name.value.trim();
  const taken = wanted !== dialog.dataset.editing && (await api("GET", "specs")).some((each) => each.name === wanted);
  if (taken && !confirm(`Replace the saved spec ${wanted}?`)) return false;
  const json = { text, schedule: when.value ? { cron: cron.value, time_zone: zone.value } : null };
  if (values.allow_writes || values.allow_faults) {
    const plan = await checkedPlan(text, true);
    if (plan.confirmation_html && !(await confirmed(plan.confirmation_html))) return false;
    json.plan = plan.digest;
  }
  await api("PUT", `specs/${encodeURIComponent(wanted)}`, { json });
  return true;
}

/** `settle` gives the draft. */
export function offerSaving(settle, onSaved) {
  let draft;
  zone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  showTimes();
  cron.addEventListener("input", () => cron.value && showTimes());
  when.addEventListener("change", () => {
    if (when.value !== "other") cron.value = when.value;
    byId("save-times").hidden = byId("save-times").disabled = !when.value;
  });
  byId("save-cancel").addEventListener("click", () => dialog.close());
  byId("open-save").addEventListener("click", async () => {
    draft = await settle();
    if (draft.problem) return;
    const { baseline } = draft.values;
    name.value ||= draft.values.name ?? "";
    byId("save-gate").textContent = baseline
      ? `Each run is held to the baseline ${baseline}.`
      : "It names no baseline, so its runs are held only to their expectations.";
    showMessage(byId("save-error"), null);
    dialog.showModal();
  });
  dialog.addEventListener("submit", async (event) => {
    event.preventDefault();
    const button = dialog.querySelector("button.primary");
    button.disabled = true;
    try {
      if (await save(draft)) {
        onSaved();
        location.assign("/schedules");
      }
    } catch (problem) {
      showMessage(byId("save-error"), problem.detail);
    }
    button.disabled = false;
  });
}
