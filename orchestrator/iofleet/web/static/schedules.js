// Runs a saved spec now, or deletes it.
import { api } from "./api.js";
import { byId, showMessage } from "./dom.js";
import { keepFresh } from "./refresh.js";

const refresh = keepFresh("saved");
const route = (name) => `specs/${encodeURIComponent(name)}`;

async function act({ run, disturbs, remove }) {
  if (run && (disturbs === undefined || confirm(`Run ${run} now? It overwrites targets or runs actions.`))) {
    location.assign(`/campaigns/${(await api("POST", `${route(run)}/runs`)).id}`);
  } else if (remove && confirm(`Delete ${remove} and its schedule? Its campaigns stay.`)) {
    await api("DELETE", route(remove));
    await refresh();
  }
}

byId("saved").addEventListener("click", async ({ target }) => {
  if (!target.matches("button")) return;
  showMessage(byId("refusal"), null);
  target.disabled = true;
  await act(target.dataset).catch((problem) => showMessage(byId("refusal"), problem.detail));
  target.disabled = false;
});
