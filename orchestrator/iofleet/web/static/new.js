// New campaign: joins the presets, the form, the YAML and the plan.
import { offerCurl } from "./new-curl.js";
import { createDraft } from "./new-draft.js";
import { createForm } from "./new-form.js";
import { offerJobFiles } from "./new-job.js";
import { launch, planOf } from "./new-launch.js";
import { showProblem } from "./new-problem.js";
import { createSelector } from "./new-workers.js";

const byId = (id) => document.getElementById(id);
const { presets, workers } = JSON.parse(byId("new-data").textContent);
const cards = [...document.querySelectorAll("[data-preset]")];
let values = {};
let turn = 0;
let planning = Promise.resolve();

const draft = createDraft(byId("yaml"), { onStale, onSettled });
const showForm = createForm(byId("form"), draft.edit);
const showSelector = createSelector(byId("workers"), workers, draft.edit);

function onStale() {
  turn += 1;
  byId("plan").ariaBusy = true;
}

function showPlan({ html = "", problem }) {
  // The orchestrator's templates have escaped every name in it.
  byId("plan").innerHTML = html;
  byId("plan").ariaBusy = false;
  showProblem(problem);
}

function onSettled(settled) {
  const mine = ++turn;
  byId("form").disabled = settled.values === null;
  if (settled.values) {
    values = settled.values;
    showForm(values);
    showSelector(values);
  }
  if (settled.problem) return showPlan(settled);
  // One at a time, since a plan may have the agents look at their targets.
  planning = planning.then(async () => {
    const plan = mine === turn && (await planOf(settled.text, false));
    if (mine === turn) showPlan(plan);
  });
}

function replaceSpec(text, card) {
  for (const each of cards) each.ariaPressed = each === card;
  if (card) byId("job-notes").hidden = true;
  draft.replace(text);
  // Another spec must not widen the campaign to the whole fleet.
  for (const key of ["workers", "targets"]) if (values[key]) draft.edit([key], values[key]);
}

for (const card of cards) card.addEventListener("click", () => replaceSpec(presets[card.dataset.preset], card));
offerJobFiles(replaceSpec);

byId("copy-curl").addEventListener("click", async () => offerCurl(byId("curl"), (await draft.settle()).text));

byId("launch").addEventListener("click", async ({ currentTarget: button }) => {
  button.disabled = true;
  button.textContent = "Checking…";
  try {
    const { text, problem } = await draft.settle();
    const campaign = problem ? null : await launch(text);
    if (campaign) location.assign(`/campaigns/${campaign.id}`);
  } catch (problem) {
    turn += 1;
    showPlan({ problem });
  }
  button.disabled = false;
  button.textContent = "Launch";
  button.focus();
});

draft.settle();
