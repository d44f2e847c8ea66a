// The upload page.
import { api } from "./api.js";
import { element, showMessage } from "./dom.js";

const form = document.querySelector("#import");
const find = (selector) => form.querySelector(selector);
const submit = find("[type=submit]");
// Each is { file, name, field }. The server skips non-results only in the field "folder".
let chosen = [];

const size = (bytes) => (bytes < 2 ** 20 ? `${Math.ceil(bytes / 1024)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`);
const showProblem = (message) => showMessage(find("#problem"), message);

function row(entry) {
  const remove = element("button", { type: "button", class: "quiet small", "aria-label": `Remove ${entry.name}` }, "Remove");
  remove.addEventListener("click", () => show(chosen.filter((other) => other !== entry)));
  return element("li", {}, element("span", {}, entry.name), element("span", { class: "muted nowrap" }, size(entry.file.size)), remove);
}

function show(entries) {
  chosen = entries;
  const bytes = chosen.reduce((sum, { file }) => sum + file.size, 0);
  const [maxFiles, maxBytes] = [Number(form.dataset.maxFiles), Number(form.dataset.maxBytes)];
  const over = chosen.length > maxFiles || bytes > maxBytes;
  find("#chosen").replaceChildren(...chosen.slice(0, maxFiles).map(row));
  find("#total").textContent = chosen.length ? `${chosen.length} file${chosen.length > 1 ? "s" : ""}, ${size(bytes)}` : "";
  find("#clear").hidden = !chosen.length;
  submit.disabled = !chosen.length || over;
  showProblem(over ? `One import takes up to ${maxFiles} files and ${size(maxBytes)} in all; remove some.` : "");
}

async function filesOf(entry, field) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ file, name: entry.fullPath.slice(1), field }];
  }
  const reader = entry.createReader();
  const found = [];
  // A folder is listed a hundred entries at a time.
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return found.sort((a, b) => a.name.localeCompare(b.name));
    for (const child of batch) found.push(...(await filesOf(child, "folder")));
  }
}

for (const button of form.querySelectorAll("[data-opens]")) {
  const field = button.dataset.opens;
  const input = find(`#${field}`);
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    const added = [...input.files].map((file) => ({ file, name: file.webkitRelativePath || file.name, field }));
    show([...chosen, ...added.sort((a, b) => a.name.localeCompare(b.name))]);
    input.value = "";
  });
}

// On the whole page, since a file that misses the box would otherwise replace the page.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  find("#drop").classList.add("over");
});
document.addEventListener("dragleave", () => find("#drop").classList.remove("over"));
document.addEventListener("drop", async (event) => {
  event.preventDefault();
  find("#drop").classList.remove("over");
  const reads = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesOf(entry) : [{ file, name: file.name, field: "files" }];
  });
  try {
    const added = (await Promise.all(reads)).flat();
    show([...chosen, ...added]);
  } catch (error) {
    showProblem(`The folder can't be read: ${error.message}`);
  }
});

find("#clear").addEventListener("click", () => show([]));
// Back from the campaign, a browser may restore the page as it was left.
addEventListener("pageshow", ({ persisted }) => persisted && show([]));

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = new FormData();
  for (const { file, name, field } of chosen) body.append(field, file, name);
  const tags = find("#tags").value.split(",").map((tag) => tag.trim()).filter(Boolean);
  const query = [["merge", find("#merge").checked], ["name", find("#name").value.trim()], ...tags.map((tag) => ["tag", tag])];
  submit.disabled = true;
  showProblem("");
  find("#total").textContent = "Importing…";
  try {
    location.assign(`/campaigns/${(await api("POST", "imports", { query, body })).id}`);
  } catch (problem) {
    show(chosen);
    showProblem(problem.message);
  }
});
