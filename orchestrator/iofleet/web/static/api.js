// Calls to the orchestrator, in the name of the browser's session.

/** An RFC 9457 problem document. Its status is 0 if no answer came. */
export class Problem extends Error {
  constructor(fields) {
    super(fields.detail);
    Object.assign(this, fields);
  }
}

/** Options: `query` and `headers` (objects), `json` (a value) or `body` (text), and `signal`. */
export async function request(method, path, { query, json, body, headers, signal } = {}) {
  const sent = { "X-CSRF-Token": document.querySelector("meta[name=csrf-token]").content, ...headers };
  if (json !== undefined) {
    sent["Content-Type"] = "application/json";
    body = JSON.stringify(json);
  }
  const url = query ? `${path}?${new URLSearchParams(query)}` : path;
  let response, text;
  try {
    response = await fetch(url, { method, headers: sent, body, signal });
    text = await response.text();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Problem({ status: 0, detail: "the orchestrator can't be reached; try again shortly" });
  }
  const isJson = text && response.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? JSON.parse(text) : text || null;
  if (response.ok) return answer;
  // Not a redirect, which would lose whatever has been typed on the page.
  if (response.status === 401 && path !== "/login") {
    throw new Problem({ status: 401, detail: "your session has ended; copy what you want to keep, and reload the page to log in" });
  }
  const plain = { status: response.status, detail: `the server answered ${response.status}` };
  throw new Problem(isJson ? { ...plain, ...answer } : plain);
}

/** A route under /api/v1, such as api("POST", `/campaigns/${id}/cancel`). */
export function api(method, path, options) {
  return request(method, `/api/v1/${path.replace(/^\//, "")}`, options);
}
