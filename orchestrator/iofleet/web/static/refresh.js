// Keeps one part of a page up to date, by fetching the page again.
import { request } from "./api.js";
import { localiseTimes } from "./dom.js";

const PERIOD_MS = 4000;
const FOCUSABLE = "a, button, summary, [tabindex]";

/** Returns a function that refreshes it at once. */
export function keepFresh(id) {
  const region = document.getElementById(id);
  const toggled = new Map();
  let shown = null;
  let latest = 0;

  function show(fresh) {
    const focused = [...region.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
    for (const details of fresh.querySelectorAll("details")) {
      details.open = toggled.get(details.id) ?? details.open;
    }
    localiseTimes(fresh);
    region.replaceChildren(...fresh.childNodes);
    region.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
  }

  async function refresh() {
    const turn = ++latest;
    const html = await request("GET", location.href).catch(() => "");
    if (turn !== latest) return;
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById(id);
    region.classList.toggle("stale", !fresh);
    if (!fresh || fresh.innerHTML === shown) return;
    shown = fresh.innerHTML;
    show(fresh);
  }

  async function tick() {
    const selection = getSelection();
    const copying = !selection.isCollapsed && region.contains(selection.anchorNode);
    if (!document.hidden && !copying) await refresh();
    setTimeout(tick, PERIOD_MS);
  }

  region.addEventListener("click", ({ target }) => {
    const details = target.closest("summary")?.parentElement;
    if (details) toggled.set(details.id, !details.open);
  });
  setTimeout(tick, PERIOD_MS);
  return refresh;
}
