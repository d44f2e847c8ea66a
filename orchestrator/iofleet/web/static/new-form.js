// The form's fields. Each shows one value of the spec and edits that alone, so the rest is kept.
import { byId, element, prose, showMessage } from "./dom.js";
import { createSelector } from "./new-selector.js";

const NEW_TEST = { rw: "randread", bs: "4k", iodepth: "16" };
// 1,500 and 2,5k are left whole, and the orchestrator asks what was meant.
const ONE_NUMBER = /^([1-9]\d{0,2}(,\d{3})+ ?[a-z]*|\d{1,2},\d ?[a-z]+)$/i;
const isMapping = (value) => value?.constructor === Object;
const asText = (value) => (isMapping(value) ? JSON.stringify(value) : [value ?? ""].flat().join(", "));
const pathOf = (field) => JSON.parse(field.dataset.path);

function place(field, parent) {
  const path = [...parent, ...field.dataset.key.split(".")];
  field.dataset.path = JSON.stringify(path);
  field.dataset.field = path.join(".").replace(/\.(\d+)/, "[$1]");
  field.querySelector("label").htmlFor = field.querySelector("input, select").id = `field-${path.join("-")}`;
}

function valueOf(control) {
  const text = control.value.trim();
  if (!text) return null;
  if (!("sweeps" in control.dataset) || !text.includes(",") || ONE_NUMBER.test(text)) return text;
  const items = text.split(/,\s+|,$/).flatMap((part) => (ONE_NUMBER.test(part.trim()) ? part : part.split(",")));
  return items.map((item) => item.trim()).filter(Boolean);
}

function fill(field, values) {
  const control = field.querySelector("input, select");
  const text = asText(pathOf(field).reduce((parent, key) => parent?.[key], values));
  const other = control.querySelector("[data-other]");
  if (other) other.value = other.textContent = text;
  // What is being typed may differ in spaces and commas from the value that it stands for.
  if (control !== document.activeElement || asText(valueOf(control)) !== text) control.value = text;
}

function describe(row, test) {
  const keys = [...row.querySelectorAll("[data-key]")].map((field) => field.dataset.key);
  const onlyP99 = String(Object.keys(test.latency_limit ?? {})) === "p99";
  const rest = Object.keys(test).filter((key) => !keys.includes(key) && !(key === "latency_limit" && onlyP99));
  const words = rest.map((key) => ([test[key]].flat().some((each) => each instanceof Object) ? key : `${key}: ${asText(test[key])}`));
  row.querySelector("[data-rest]").textContent = words.length ? `Also in the YAML: ${words.join(" · ")}` : "";
  for (const field of row.querySelectorAll("[data-key]:not([data-key=name])")) {
    field.hidden = "groups" in test && !(field.dataset.key in test);
  }
  const mixes = [test.rw].flat().some((pattern) => /rw(:|$)|readwrite/.test(pattern));
  row.querySelector("[data-key=rwmixread] input").disabled = !mixes && !("rwmixread" in test);
}

export function createForm(form, fleet, edit) {
  const showSelector = createSelector(fleet, edit);
  const [list, add] = ["#tests", "#add-test"].map((id) => form.querySelector(id));
  const consents = [...form.querySelectorAll(".consent")].map((each) => [each.dataset.field, each.querySelector("input")]);
  const rows = () => [...list.children];

  function number() {
    rows().forEach((row, index) => {
      row.dataset.field = `tests[${index}]`;
      row.ariaLabel = `Test ${index + 1}`;
      row.querySelector("[data-remove]").hidden = list.children.length === 1;
      for (const field of row.querySelectorAll("[data-key]")) place(field, ["tests", index]);
    });
  }
  const addRow = () => list.append(document.querySelector("#test").content.cloneNode(true));

  for (const field of form.querySelectorAll(":is(#settings, #targets) [data-key]")) place(field, []);
  form.addEventListener("input", ({ target }) => {
    const field = target.closest("[data-path]");
    if (field) edit(pathOf(field), valueOf(target), { typing: true });
  });
  for (const [key, box] of consents) box.addEventListener("change", () => edit([key], box.checked ? "true" : null));
  add.addEventListener("click", () => {
    edit(["tests", list.children.length], NEW_TEST);
    addRow();
    number();
    list.lastElementChild.querySelector("input").focus();
  });
  list.addEventListener("click", ({ target }) => {
    if (!target.matches("[data-remove]")) return;
    const row = target.closest(".test");
    edit(["tests", rows().indexOf(row)], null);
    row.remove();
    number();
    add.focus();
  });

  return function show(values) {
    const showable = Array.isArray(values.tests) ? values.tests.every(isMapping) : !values.tests && !values.preset;
    const tests = showable ? (values.tests ?? []) : [];
    form.querySelector("#tests-elsewhere").hidden = showable;
    add.hidden = !showable;
    while (list.children.length > tests.length) list.lastElementChild.remove();
    while (list.children.length < tests.length) addRow();
    number();
    rows().forEach((row, index) => describe(row, tests[index]));
    for (const field of form.querySelectorAll("[data-path]")) fill(field, values);
    for (const [key, box] of consents) box.checked = /^(true|yes|on|1)$/i.test(asText(values[key]).trim());
    showSelector(values);
  };
}

function nearest(field) {
  const holds = ({ dataset }) => [".", "["].some((next) => `${field}.`.startsWith(dataset.field + next));
  return [...document.querySelectorAll("#form [data-field]:not([hidden])")].findLast(holds);
}

/** Puts each beside the field that it is about, under the YAML, and beside Launch. */
export function showProblems(problems) {
  for (const old of document.querySelectorAll("#form .field-error")) old.remove();
  for (const control of document.querySelectorAll("#form [aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
  byId("refusal").replaceChildren(...problems.map(({ detail }) => element("p", {}, ...prose(detail))));
  byId("refusal").hidden = !problems.length;
  const lines = problems.filter(({ line }) => line).sort((a, b) => a.line - b.line);
  showMessage(byId("yaml-error"), lines.map(({ line, detail }) => `Line ${line}: ${detail}`).join("\n"));
  byId("yaml").ariaInvalid = lines.length > 0;

  problems.forEach(({ field, detail }, index) => {
    const holder = field && nearest(field);
    if (!holder) return;
    const id = `form-error-${index}`;
    holder.append(element("p", { id, class: "field-error" }, ...prose(detail)));
    if (!holder.matches(".field, .consent")) return;
    const control = holder.querySelector("input, select");
    control.setAttribute("aria-invalid", "true");
    control.setAttribute("aria-describedby", [...holder.querySelectorAll(".field-error")].map((each) => each.id).join(" "));
  });
}
