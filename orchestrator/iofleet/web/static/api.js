// Calls to the orchestrator, in the name of the browser's session.

/** An RFC 9457 problem document. Its status is 0 if no answer came. */
export class Problem extends Error {
  constructor(fields) {
    super(fields.detail);
    Object.assign(this, fields);
  }
}

const csrf = document.querySelector("meta[name=csrf-token]");

/** The login leads back here. This never settles, so that no error flashes up meanwhile. */
function toLogin() {
  const next = location.pathname + location.search + location.hash;
  location.replace(`/login?${new URLSearchParams({ next })}`);
  return new Promise(() => {});
}

/** A login in another tab may have replaced this page's session. An ended one leads to the login. */
export async function renewSession() {
  csrf.content = (await request("GET", "/session")).csrf_token;
}

/** Options: `query` and `headers` (objects), `json` (a value) or `body` (text), and `signal`. */
export async function request(method, path, options = {}) {
  let { query, json, body, headers, signal } = options;
  const sent = { "X-CSRF-Token": csrf.content, ...headers };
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
  if (response.status === 401 && path !== "/login") return toLogin();
  if (response.status === 403 && method !== "GET" && path !== "/login") {
    await renewSession();
    if (csrf.content !== sent["X-CSRF-Token"]) return request(method, path, options);
  }
  const plain = { status: response.status, detail: `the server answered ${response.status}` };
  throw new Problem(isJson ? { ...plain, ...answer } : plain);
}

/** A route under /api/v1, such as api("POST", `/campaigns/${id}/cancel`). */
export function api(method, path, options) {
  return request(method, `/api/v1/${path.replace(/^\//, "")}`, options);
}
