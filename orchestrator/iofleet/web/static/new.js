// New campaign: joins the presets, the form, the YAML and the plan.
import { byId } from "./dom.js";
import { createDraft } from "./new-draft.js";
import { createForm, showProblems } from "./new-form.js";
import { offerJobFiles } from "./new-job.js";
import { keepSpecs } from "./new-kept.js";
import { launch, offerCurl, planOf } from "./new-launch.js";
import { offerSaving } from "./new-save.js";

const { presets, workers } = JSON.parse(byId("new-data").textContent);
const cards = [...document.querySelectorAll("[data-preset]")];
let values = {};
let shown = {};
let turn = 0;
let planning = Promise.resolve();

const draft = createDraft(byId("yaml"), { onStale, onSettled });
const showForm = createForm(byId("form"), workers, draft.edit);
const kept = keepSpecs(draft, pressCard);

function pressCard(card) {
  for (const each of cards) each.ariaPressed = each === card;
}

function onStale() {
  turn += 1;
  byId("plan").ariaBusy = true;
}

function showPlan(plan, text) {
  const { html = "", problems } = plan;
  shown = { ...plan, text, selector: JSON.stringify(values.workers) };
  byId("plan-changed").hidden = true;
  // The orchestrator's templates have escaped every name in it.
  byId("plan").innerHTML = html;
  byId("plan").ariaBusy = false;
  showProblems(problems);
}

function onSettled(settled) {
  const mine = ++turn;
  byId("form").disabled = settled.values === null;
  if (settled.values) {
    values = settled.values;
    showForm(values);
  }
  kept.store();
  if (settled.problem) {
    // The plan will bring all the mistakes. Until then those of the last one stay, and don't flicker.
    const others = settled.values ? (shown.problems ?? []).filter(({ field }) => field !== settled.problem.field) : [];
    showPlan({ problems: [settled.problem, ...others] }, settled.text);
    if (!settled.values) return;
  }
  // One at a time, since a plan may have the agents inspect their targets.
  planning = planning.then(async () => {
    const plan = mine === turn && (await planOf(settled.text, false));
    if (mine !== turn) return;
    // An edit that could not be made is a mistake that the text doesn't show.
    showPlan(settled.problem && !plan.problems.length ? { problems: [settled.problem] } : plan, settled.text);
  });
}

function replaceSpec(text, card) {
  pressCard(card);
  if (card) byId("job-notes").hidden = true;
  kept.replace(text, { own: !card });
  // Another spec must not widen the campaign to the whole fleet.
  for (const key of ["workers", "targets"]) if (values[key]) draft.edit([key], values[key]);
}

for (const card of cards) card.addEventListener("click", () => replaceSpec(presets[card.dataset.preset], card));
offerJobFiles(replaceSpec);
offerSaving(draft.settle, kept.used);

byId("copy-curl").addEventListener("click", async () => offerCurl(byId("curl"), (await draft.settle()).text));

/** A click may come before the plan of the last edit. That plan counts as seen, but for new workers. */
async function planSeen(before) {
  await planning;
  if (before.text === shown.text) return before;
  const sameWorkers = !before.digest || before.selector !== shown.selector || String(before.workers) === String(shown.workers);
  return sameWorkers ? shown : before;
}

function showChanged(plan, text) {
  turn += 1;
  showPlan(plan, text);
  byId("plan-changed").hidden = false;
  byId("plan").querySelector("details.notice")?.setAttribute("open", "");
}

function offerLaunch() {
  Object.assign(byId("launch"), { disabled: false, textContent: "Launch" });
}

byId("launch").addEventListener("click", async ({ currentTarget: button, detail: clicks }) => {
  // The second half of a double click must not accept a plan that the first half brought up.
  if (clicks > 1) return;
  Object.assign(button, { disabled: true, textContent: "Checking…" });
  const before = shown;
  const { text, problem } = await draft.settle();
  try {
    const campaign = problem ? null : await launch(text, await planSeen(before), (plan) => showChanged(plan, text));
    if (campaign) {
      // It stays disabled while the next page loads.
      button.textContent = "Launched";
      kept.used();
      byId("plan-changed").hidden = true;
      return location.assign(`/campaigns/${campaign.id}`);
    }
  } catch (problem) {
    turn += 1;
    showPlan({ problems: problem.all ?? [problem] }, text);
  }
  offerLaunch();
  button.focus();
});
addEventListener("pageshow", ({ persisted }) => persisted && offerLaunch());

draft.settle();
