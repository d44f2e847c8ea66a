// The Fleet page: checks it again, retires and releases, and says how to add an agent.
import { api } from "./api.js";
import { byId, copyText, showMessage } from "./dom.js";
import { keepFresh } from "./refresh.js";
import { release } from "./release.js";

const refresh = keepFresh("fleet");
const steps = byId("add-agent");

function fill(name, text) {
  for (const place of steps.querySelectorAll(`[data-${name}]`)) place.textContent = text;
}

/** A click is ignored while the last one is at work. The button isn't disabled, which would take the focus from it. */
function onClick(id, act) {
  byId(id)?.addEventListener("click", async ({ target }) => {
    if (!target.matches("button") || target.ariaBusy) return;
    showMessage(byId("refusal"), null);
    target.ariaBusy = true;
    await act(target).catch((problem) => showMessage(byId("refusal"), problem.detail));
    target.ariaBusy = null;
  });
}

onClick("fleet", async ({ dataset: { retire, name, release: campaign } }) => {
  if (campaign) await release(campaign);
  else if (confirm(`Retire ${name}? Campaigns will run without it until its agent registers again.`)) await api("DELETE", retire);
  await refresh();
});

onClick("check", async () => {
  showMessage(byId("checked"), "The agents are checking their workers and targets…");
  const { hosts, in_use: inUse } = await api("POST", "doctor").finally(() => showMessage(byId("checked"), null));
  await refresh();
  const when = new Date().toLocaleTimeString();
  const words = inUse.length ? `Checked at ${when}, but for ${inUse.join(", ")}, where that would disturb a campaign.` : `Checked at ${when}.`;
  showMessage(byId("checked"), hosts ? words : "There is no host to check.");
});

onClick("show-add-agent", async (button) => {
  steps.hidden = !steps.hidden;
  button.ariaExpanded = !steps.hidden;
});

onClick("make-token", async () => {
  const { id, token } = await api("POST", "tokens", { json: { role: "agent", name: "made on the Fleet page" } });
  fill("token", token);
  byId("token-made").textContent = `Token ${id} is in the commands below. It is shown only this once, and serves any number of hosts.`;
});

onClick("copy-commands", async () => (byId("copied").textContent = await copyText(byId("agent-commands"))));
byId("scratch-size").addEventListener("change", ({ target }) => fill("size", target.value));

// Behind a proxy or a container's port, only the browser knows the address that works.
fill("origin", location.origin);
byId("loopback").hidden = !/^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname);
byId("own-authority").hidden = location.protocol !== "https:";
