// The form's fields. Each shows one value of the spec and edits that alone, so the rest is kept.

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
  const words = rest.map((key) => (isMapping(test[key]) ? key : `${key}: ${asText(test[key])}`));
  row.querySelector("[data-rest]").textContent = words.length ? `Also in the YAML: ${words.join(" · ")}` : "";
  for (const field of row.querySelectorAll("[data-key]:not([data-key=name])")) {
    field.hidden = "groups" in test && !(field.dataset.key in test);
  }
  const mixes = [test.rw].flat().some((pattern) => /rw$|readwrite/.test(pattern));
  row.querySelector("[data-key=rwmixread] input").disabled = !mixes && !("rwmixread" in test);
}

export function createForm(form, edit) {
  const [list, consent, add] = ["#tests", "#allow-writes", "#add-test"].map((id) => form.querySelector(id));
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

  for (const field of form.querySelectorAll("#settings [data-key]")) place(field, []);
  form.addEventListener("input", ({ target }) => {
    const field = target.closest("[data-path]");
    if (field) edit(pathOf(field), valueOf(target), { typing: true });
  });
  consent.addEventListener("change", () => edit(["allow_writes"], consent.checked ? "true" : null));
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
    consent.checked = /^(true|yes|on|1)$/i.test(asText(values.allow_writes).trim());
  };
}
