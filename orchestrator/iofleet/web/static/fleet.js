import { api } from "./api.js";
import { keepFresh } from "./refresh.js";

const refresh = keepFresh("fleet");

document.querySelector("#fleet").addEventListener("click", async ({ target }) => {
  const { retire, name } = target.dataset;
  if (!retire || !confirm(`Retire ${name}? Campaigns will run without it until its agent registers again.`)) return;
  await api("DELETE", retire).catch((problem) => alert(problem.detail));
  refresh();
});
