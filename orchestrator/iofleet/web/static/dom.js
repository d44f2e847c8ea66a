// Finds, builds and fills elements. A string is always a text node, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Without a message, the element is hidden. */
export function showMessage(node, message) {
  node.textContent = message ?? "";
  node.hidden = !message;
}

/** Shows each <time datetime> in the reader's own time zone. */
export function localiseTimes(root) {
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.title = time.dateTime;
    time.textContent = format.format(new Date(time.dateTime));
  }
}
