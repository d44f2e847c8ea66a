// Logs in with a typed token, or with the one-time code in a link's fragment.
import { request } from "./api.js";
import { byId, showMessage } from "./dom.js";

const form = byId("login");
const token = byId("token");
const proceed = () => location.replace(form.dataset.next);

async function logIn(json) {
  try {
    await request("POST", "/login", { json });
    proceed();
  } catch (problem) {
    if (json.code && "loggedIn" in form.dataset) return proceed();
    showMessage(byId("login-error"), problem.detail);
    token.setAttribute("aria-invalid", "token" in json);
    token.select();
  }
}

function followLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  history.replaceState(null, "", location.pathname + location.search);
  if (code) logIn({ code });
  else if ("loggedIn" in form.dataset) proceed();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  logIn({ token: token.value });
});
addEventListener("hashchange", followLink);
followLink();
