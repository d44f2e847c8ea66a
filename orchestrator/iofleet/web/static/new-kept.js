// Keeps what was typed, for as long as the tab is open: through Back, a login, and a preset in its place.
import { byId, element } from "./dom.js";

const KEY = `iofleet-spec${location.search}`;
const MOST_SET_ASIDE = 5;

function stored() {
  try {
    return JSON.parse(sessionStorage.getItem(KEY)) ?? {};
  } catch {
    return {};
  }
}

function titleOf({ text, at }) {
  const name = text.match(/^name: *(.{1,40})/m)?.[1] ?? "your spec";
  return `Bring back ${name} of ${new Date(at).toLocaleTimeString()}`;
}

/** `onReplaced` is called when it puts another spec on screen. */
export function keepSpecs(draft, onReplaced) {
  const original = byId("yaml").defaultValue;
  const before = stored();
  let aside = before.aside ?? [];
  // Whether the spec on screen is the user's own work, and whether it has been launched or saved.
  let [own, used] = [false, false];

  function store() {
    try {
      sessionStorage.setItem(KEY, JSON.stringify({ current: own ? draft.snapshot() : null, used, aside }));
    } catch {
      // The browser blocks storage, or it is full. The page works without it.
    }
  }

  function showAside() {
    const buttons = aside.map((each) => {
      const button = element("button", { type: "button", class: "small" }, titleOf(each));
      button.addEventListener("click", () => {
        aside = aside.filter((other) => other !== each);
        setAside();
        restore(each);
        byId("yaml").focus();
      });
      return button;
    });
    byId("set-aside").replaceChildren("What you typed was set aside.", ...buttons);
    byId("set-aside").hidden = !aside.length;
  }

  function setAside() {
    if (own) aside = [{ ...draft.snapshot(), at: Date.now() }, ...aside].slice(0, MOST_SET_ASIDE);
    byId("restored").hidden = true;
    showAside();
  }

  function restore(snapshot) {
    const consented = /allow_(writes|faults)/.test(JSON.stringify(snapshot).replace(/#.*?\\n/g, ""));
    const again = consented ? " A consent is never brought back: tick “Allow writes” or “Allow faults” again if you mean it." : "";
    byId("restored").firstChild.textContent = `Your earlier draft is back.${again}`;
    byId("restored").hidden = false;
    [own, used] = [true, false];
    draft.restore(snapshot);
    onReplaced();
    store();
  }

  function replace(text, options) {
    setAside();
    [own, used] = [options.own, false];
    draft.replace(text);
    store();
  }

  // On the document, so that the form has made its edit by then.
  for (const type of ["input", "change", "click"]) {
    document.addEventListener(type, ({ target }) => {
      if (!target.closest(type === "click" ? "#add-test, [data-remove]" : "#form, #yaml")) return;
      [own, used] = [true, false];
      store();
    });
  }
  byId("restored").querySelector("button").addEventListener("click", () => {
    replace(original, { own: false });
    onReplaced();
    byId("yaml").focus();
  });
  addEventListener("pageshow", ({ persisted }) => persisted && own && restore(draft.snapshot()));

  // One that was launched or saved is done with, unless the user comes back for it.
  const cameBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  const earlier = (!before.used || cameBack) && before.current;
  // On a slow link, typing may have begun before this script came.
  own = byId("yaml").value !== original;
  if (earlier && own) aside.unshift({ ...earlier, at: Date.now() });
  else if (earlier) restore(earlier);
  showAside();

  return {
    store,
    replace,
    used() {
      used = true;
      store();
    },
  };
}
