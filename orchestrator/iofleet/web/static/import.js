// The upload page.
import { api } from "./api.js";
import { element, showMessage } from "./dom.js";

const form = document.querySelector("#import");
const find = (selector) => form.querySelector(selector);
const submit = find("[type=submit]");
const NEVER_RESULTS = new RegExp(form.dataset.neverResults, "i");
const HEAD_BYTES = 4096;
// Each is { file, name, field, sent }. The server skips non-results only in the field "folder".
let chosen = [];

const size = (bytes) => (bytes < 2 ** 20 ? `${Math.ceil(bytes / 1024)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`);
const showProblem = (message) => showMessage(find("#problem"), message);

/** fio fills its test files with zeros or random bytes. UTF-16 text has control bytes only at every other place. */
function isTestData(head) {
  const hasControls = (parity) => head.some((byte, at) => at % 2 === parity && byte >= 1 && byte <= 6);
  const marked = head[0] + head[1] === 0xff + 0xfe;
  return head.includes(0) && !marked && (head.every((byte) => !byte) || (hasControls(0) && hasControls(1)));
}

/** Of what the server will skip, only enough is sent for that, as the command does. */
async function partToSend({ file, name, field }) {
  if (field !== "folder" || /\.(cmd|exit|stderr)$/.test(name)) return file;
  if (NEVER_RESULTS.test(name)) return file.slice(0, 0);
  if (/\.(json|gz)$/.test(name)) return file;
  const head = file.slice(0, HEAD_BYTES);
  return isTestData(new Uint8Array(await head.arrayBuffer())) ? head : file;
}

/** A file that is chosen again is listed once, so that to remove it is to leave it out. */
async function add(reading) {
  const key = ({ file, name }) => JSON.stringify([name, file.size, file.lastModified]);
  try {
    const added = await Promise.all((await reading).map(async (entry) => ({ ...entry, sent: await partToSend(entry) })));
    if (!form.inert) show([...new Map([...chosen, ...added].map((entry) => [key(entry), entry])).values()]);
  } catch (error) {
    showProblem(`The folder can't be read: ${error.message}`);
  }
}

function row(entry) {
  const remove = element("button", { type: "button", class: "quiet small", "aria-label": `Remove ${entry.name}` }, "Remove");
  remove.addEventListener("click", () => show(chosen.filter((other) => other !== entry)));
  const detail = entry.sent === entry.file ? size(entry.file.size) : "not a result";
  return element("li", {}, element("span", {}, entry.name), element("span", { class: "muted nowrap" }, detail), remove);
}

function show(entries) {
  chosen = entries;
  form.inert = false;
  const bytes = chosen.reduce((sum, { sent }) => sum + sent.size, 0);
  const [maxFiles, maxBytes] = [Number(form.dataset.maxFiles), Number(form.dataset.maxBytes)];
  const over = chosen.length > maxFiles || bytes > maxBytes;
  find("#chosen").replaceChildren(...chosen.slice(0, maxFiles).map(row));
  find("#total").textContent = chosen.length ? `${chosen.length} file${chosen.length > 1 ? "s" : ""}, ${size(bytes)}` : "";
  find("#clear").hidden = !chosen.length;
  submit.disabled = !chosen.length || over;
  const [largest] = chosen.toSorted((a, b) => b.sent.size - a.sent.size);
  const hint = bytes > maxBytes ? ` The largest is ${largest.name} (${size(largest.sent.size)}).` : "";
  showProblem(over ? `One import takes up to ${maxFiles} files and ${size(maxBytes)} in all; remove some.${hint}` : "");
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
    add(added.sort((a, b) => a.name.localeCompare(b.name)));
    input.value = "";
  });
}

// On the whole page, since a file that misses the box would otherwise replace the page.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  find("#drop").classList.add("over");
});
document.addEventListener("dragleave", () => find("#drop").classList.remove("over"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  find("#drop").classList.remove("over");
  const reads = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesOf(entry) : [{ file, name: file.name, field: "files" }];
  });
  add(Promise.all(reads).then((lists) => lists.flat()));
});

find("#clear").addEventListener("click", () => show([]));
// Back from the campaign, a browser may restore the page as it was left.
addEventListener("pageshow", ({ persisted }) => persisted && show([]));

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = new FormData();
  for (const { sent, name, field } of chosen) body.append(field, sent, name);
  const tags = find("#tags").value.split(",").map((tag) => tag.trim()).filter(Boolean);
  const query = [["merge", find("#merge").checked], ["name", find("#name").value.trim()], ...tags.map((tag) => ["tag", tag])];
  // The files are on their way, so it is too late to remove one.
  form.inert = submit.disabled = true;
  showProblem("");
  find("#total").textContent = "Importing…";
  try {
    location.assign(`/campaigns/${(await api("POST", "imports", { query, body })).id}`);
  } catch (problem) {
    show(chosen);
    showProblem(problem.message);
  }
});
