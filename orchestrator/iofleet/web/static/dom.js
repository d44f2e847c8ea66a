// Finds, builds and fills elements. A string is always a text node, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// The same rule as the templates' `prose` filter, in rendering.py.
const SPANS = /("[^"\n]*"|“[^”\n]*”)|(?<![\w`])`([^`\n]+)`(?![\w`])/;

/** One of our messages as nodes, with what it has between backticks as code. */
export const prose = (message) =>
  (message ?? "").split(SPANS).flatMap((part, index) => (!part ? [] : index % 3 === 2 ? element("code", {}, part) : part));

/** The same for a place that takes only text, such as alert(). */
export const plainProse = (message) => element("p", {}, ...prose(message)).textContent;

/** Without a message, the element is hidden. */
export function showMessage(node, message) {
  node.replaceChildren(...prose(message));
  node.hidden = !message;
}

/** Copies a node's text, and says how that went. */
export async function copyText(node) {
  try {
    await navigator.clipboard.writeText(node.textContent);
    return "Copied.";
  } catch {
    // Over plain HTTP a browser keeps its clipboard from the page.
    getSelection().selectAllChildren(node);
    return "Press Ctrl+C or ⌘C to copy it.";
  }
}

/** Shows each <time datetime> in the reader's own time zone. */
export function localiseTimes(root) {
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.title = time.dateTime;
    time.textContent = format.format(new Date(time.dateTime));
  }
}
