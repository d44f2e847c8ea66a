// Starts a campaign, once whoever asked has seen and confirmed all that it overwrites.
import { api, request } from "./api.js";

const keys = new Map();

export async function planOf(text, lookAfresh) {
  return request("POST", "/new/plan", { json: { text, look_afresh: lookAfresh } }).catch((problem) => ({ problem }));
}

function confirmed(html) {
  const dialog = document.querySelector("#confirm");
  dialog.querySelector("#confirm-targets").innerHTML = html;
  dialog.querySelector("form").reset();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "confirmed"), { once: true });
  });
}

/** The campaign, or null if its writes were not confirmed. Throws a problem. */
export async function launch(text) {
  let plan = await planOf(text, false);
  if (plan.confirmation_html) plan = await planOf(text, true);
  // Agents may join while the dialog is open; a list that has changed is shown again.
  for (let agreed = null; plan.confirmation_html && plan.confirmation_html !== agreed; ) {
    agreed = plan.confirmation_html;
    if (!(await confirmed(agreed))) return null;
    plan = await planOf(text, false);
  }
  if (plan.problem) throw plan.problem;

  // After an answer that got lost, a second click finds the first one's campaign.
  if (!keys.has(text)) keys.set(text, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const headers = { "Content-Type": "application/yaml", "Idempotency-Key": keys.get(text) };
  const campaign = await api("POST", "/campaigns", { body: text, headers });
  keys.delete(text);
  return campaign;
}
