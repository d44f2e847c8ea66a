// Chooses workers by label, and their targets by path.
import { byId, element } from "./dom.js";

// Beyond this many different paths, a pattern serves better than ticks.
const MOST_PATHS = 200;
const listOf = (value) => [value ?? []].flat().filter((each) => typeof each === "string");
const toggled = (values, { value, checked }) => values.filter((each) => each !== value).concat(checked ? [value] : []);
const inSpec = (values) => (values.length > 1 ? values : (values[0] ?? null));
const chip = (name, value, text) => element("label", {}, element("input", { type: "checkbox", name, value }), text);

/** A worker is chosen if it has any of a label's ticked values, for all of the labels that have one. */
export function createSelector(fleet, edit) {
  const [section, gone, paths] = [byId("workers"), byId("gone"), byId("targets").querySelector(".chips")];
  let selector = new Map();
  let patterns = [];

  function showChosen() {
    const chosen = fleet.filter(({ labels }) => [...selector].every(([label, values]) => values.includes(labels[label])));
    const words = selector.size ? `${chosen.length} of ${fleet.length} selected` : `All ${fleet.length}; tick labels to narrow them`;
    byId("selected").textContent = fleet.length ? words : "";

    const offered = [...new Set(chosen.flatMap((worker) => worker.paths))].sort().slice(0, MOST_PATHS);
    const boxes = () => [...paths.querySelectorAll("input")];
    // They are made again only if they differ, since that takes the focus.
    if (String(offered) !== String(boxes().map((box) => box.value))) paths.replaceChildren(...offered.map((path) => chip("path", path, path)));
    for (const box of boxes()) box.checked = patterns.includes(box.value);
  }

  section.addEventListener("change", ({ target }) => {
    const values = toggled(selector.get(target.name) ?? [], target);
    if (values.length) selector.set(target.name, values);
    else selector.delete(target.name);
    edit(["workers", target.name], inSpec(values));
    showChosen();
  });
  paths.addEventListener("change", ({ target }) => {
    patterns = toggled(patterns, target);
    edit(["targets"], inSpec(patterns));
  });

  return function show({ workers, targets }) {
    const given = workers?.constructor === Object ? Object.entries(workers) : [];
    selector = new Map(given.map(([label, values]) => [label, listOf(values)]));
    patterns = listOf(targets);
    const known = new Set([...section.querySelectorAll("input")].map((box) => JSON.stringify([box.name, box.value])));
    // A value that no worker has, such as a retired host, needs a box to be unticked in.
    for (const [label, values] of selector) {
      const stale = values.filter((value) => !known.has(JSON.stringify([label, value])));
      gone.querySelector(".chips").append(...stale.map((value) => chip(label, value, `${label}: ${value}`)));
    }
    for (const box of section.querySelectorAll("input")) {
      const wanted = selector.get(box.name)?.includes(box.value) ?? false;
      if (wanted && !box.checked) box.closest("details")?.setAttribute("open", "");
      box.checked = wanted;
      if (!wanted && gone.contains(box) && box !== document.activeElement) box.parentElement.remove();
    }
    gone.hidden = !gone.querySelector("input");
    showChosen();
  };
}
