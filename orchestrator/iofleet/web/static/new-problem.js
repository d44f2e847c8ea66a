// Puts a problem beside the field that it is about, under the YAML, and beside Launch.
import { element } from "./dom.js";

function nearest(field) {
  const holds = ({ dataset }) => [".", "["].some((next) => `${field}.`.startsWith(dataset.field + next));
  return [...document.querySelectorAll("#form [data-field]:not([hidden])")].findLast(holds);
}

function say(paragraph, words) {
  paragraph.textContent = words ?? "";
  paragraph.hidden = !words;
}

export function showProblem(problem) {
  document.querySelector("#form-error")?.remove();
  for (const control of document.querySelectorAll("#form [aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
  say(document.querySelector("#refusal"), problem?.detail);
  say(document.querySelector("#yaml-error"), problem?.line && `Line ${problem.line}: ${problem.detail}`);
  document.querySelector("#yaml").ariaInvalid = Boolean(problem?.line);

  const holder = problem?.field && nearest(problem.field);
  if (!holder) return;
  holder.append(element("p", { id: "form-error", class: "field-error" }, problem.detail));
  if (holder.matches(".field, .consent")) {
    const control = holder.querySelector("input, select");
    control.setAttribute("aria-invalid", "true");
    control.setAttribute("aria-describedby", "form-error");
  }
}
