// "Load a job file or command": has the orchestrator turn those into a spec.
import { api } from "./api.js";
import { byId, element, showMessage } from "./dom.js";

const MAX_BYTES = 1024 * 1024;
// Pasted into the spec's box, these are converted. A spec or a part of one is left alone.
const FIO_TEXT = /^[^#\n]*\bfio(\.exe)?\s+(--?[a-z]|\\$)|^# ?(sudo )?fio\s+-|^\[[\w .-]+\]\s*^[a-z_]+\s*(=|$)/m;
const SPEC_TEXT = /^[\s{"-]*(tests|preset|rw|name)"?:/m;
const words = (id) => byId(id).value.split(/\s+/).filter(Boolean);

async function textOf(file) {
  if (file.size > MAX_BYTES) throw new Error(`${file.name} is larger than the limit of 1 MiB; is it the right file?`);
  // Unlike file.text(), a reader heeds a byte order mark, which PowerShell's UTF-16 has.
  const reader = new FileReader();
  reader.readAsText(file, "utf-8");
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
  });
}

function variable(pair) {
  const parts = pair.match(/^([^=]+)=(.*)$/);
  if (!parts) throw new Error(`"${pair}" is not NAME=VALUE; write it like BS=4k`);
  return parts.slice(1);
}

async function convert() {
  const [file] = byId("job-file").files;
  const pasted = byId("job-text").value;
  if (!file && !pasted.trim()) throw new Error("Paste a command or a job, or choose a file.");
  const included = [...byId("job-includes").files].map(async (each) => [each.name, await textOf(each)]);
  const json = {
    includes: Object.fromEntries(await Promise.all(included)),
    text: file ? await textOf(file) : pasted,
    filename: file ? file.name : "command",
    variables: Object.fromEntries(words("job-set").map(variable)),
    sections: [byId("job-section").value.trim()].filter(Boolean),
    ignore: words("job-ignore"),
  };
  return api("POST", "/workloads", { json });
}

export function offerJobFiles(onSpec) {
  const [dialog, error, notes] = ["job", "job-error", "job-notes"].map(byId);
  byId("load-job").addEventListener("click", () => dialog.showModal());
  byId("job-cancel").addEventListener("click", () => dialog.close());
  // Whichever was given last is the one that counts.
  byId("job-text").addEventListener("input", () => (byId("job-file").value = ""));
  byId("job-file").addEventListener("change", () => (byId("job-text").value = ""));
  byId("yaml").addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text/plain");
    if (!FIO_TEXT.test(text) || SPEC_TEXT.test(text)) return;
    event.preventDefault();
    const form = dialog.querySelector("form");
    form.reset();
    byId("job-text").value = text;
    error.hidden = true;
    dialog.showModal();
    form.requestSubmit();
  });
  dialog.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      const conversion = await convert();
      notes.querySelector("ul").replaceChildren(...conversion.notes.map((note) => element("li", {}, note)));
      [notes.hidden, error.hidden] = [false, true];
      onSpec(conversion.spec);
      dialog.close();
    } catch (problem) {
      showMessage(error, problem.message);
    }
  });
}
