// Makes and revokes tokens.
import { api } from "./api.js";
import { byId, copyText, showMessage } from "./dom.js";
import { keepFresh } from "./refresh.js";

const refresh = keepFresh("tokens");
const [form, made] = [byId("make"), byId("made")];
const [copy, copied] = [made.querySelector("button"), made.querySelector("[role=status]")];

async function attempt(act) {
  showMessage(byId("refusal"), null);
  await act().catch((problem) => showMessage(byId("refusal"), problem.detail));
  await refresh();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const json = { name: byId("name").value, role: byId("role").value };
  // The name is required, so a second click makes no second token.
  byId("name").value = "";
  attempt(async () => {
    const { name, role, token } = await api("POST", "tokens", { json });
    made.querySelector("h2").textContent = `The ${role}'s token for ${name}`;
    [byId("secret").textContent, copied.textContent, made.hidden] = [token, "", false];
    copy.focus();
  });
});

copy.addEventListener("click", async () => (copied.textContent = await copyText(byId("secret"))));

byId("tokens").addEventListener("click", ({ target }) => {
  const { revoke, name, users } = target.dataset;
  if (!revoke || !confirm(`Revoke token ${revoke}${name && ` (${name})`} for good?${users && ` This stops ${users}.`}`)) return;
  attempt(() => api("DELETE", `tokens/${revoke}`));
});
