// Starts a campaign, once whoever asked has seen its plan and confirmed its writes and actions.
import { Problem, api, request } from "./api.js";
import { copyText } from "./dom.js";

const unanswered = new Map();

export async function planOf(text, inspect, saving = false) {
  return request("POST", "/new/plan", { json: { text, inspect, saving } }).catch((problem) => ({ problems: [problem] }));
}

/** After an inspection. Throws a problem, whose `all` has each by itself. */
export async function checkedPlan(text, saving = false) {
  const plan = await planOf(text, true, saving);
  if (plan.problems.length) throw new Problem({ detail: plan.problems.map(({ detail }) => detail).join("\n"), all: plan.problems });
  return plan;
}

export function confirmed(html) {
  const dialog = document.querySelector("#confirm");
  dialog.querySelector("form").innerHTML = html;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "confirmed"), { once: true });
  });
}

async function send(text, attempt) {
  const headers = { "Content-Type": "application/yaml", "Idempotency-Key": attempt.key };
  unanswered.set(text, attempt);
  try {
    const campaign = await api("POST", "/campaigns", { query: { plan: attempt.digest }, body: text, headers });
    unanswered.delete(text);
    return campaign;
  } catch (problem) {
    if (problem.status >= 400 && problem.status < 500) unanswered.delete(text);
    if (problem.type !== "urn:iofleet:plan-changed") throw problem;
    return null;
  }
}

/** The campaign, or null if its plan is not `shown` or was not confirmed. Throws a problem. */
export async function launch(text, shown, onChanged) {
  // After an answer that got lost, a second click finds the first one's campaign.
  let campaign = unanswered.has(text) ? await send(text, unanswered.get(text)) : null;
  while (!campaign) {
    const plan = await checkedPlan(text);
    if (plan.digest !== shown.digest) {
      onChanged(plan);
      // A changed list of writes or actions is asked about in the dialog; any other change takes a new click.
      if (!plan.confirmation_html || plan.confirmation_html === shown.confirmation_html) return null;
    }
    if (plan.confirmation_html && !(await confirmed(plan.confirmation_html))) return null;
    campaign = await send(text, { key: crypto.getRandomValues(new Uint32Array(4)).join("-"), digest: plan.digest });
    shown = { ...plan, digest: null };
  }
  return campaign;
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** "Copy as curl": the same launch from a shell. */
export async function offerCurl(dialog, spec) {
  const command = [
    `curl --fail-with-body ${quoted(`${location.origin}/api/v1/campaigns`)}`,
    '-H "Authorization: Bearer $IOFLEET_TOKEN"',
    "-H 'Content-Type: application/yaml'",
    `--data-raw ${quoted(spec)}`,
  ].join(" \\\n  ");
  const [shown, status] = [dialog.querySelector("pre"), dialog.querySelector("[role=status]")];
  shown.textContent = command;
  dialog.showModal();
  status.textContent = `${await copyText(shown)} It takes your token from IOFLEET_TOKEN.`;
}
