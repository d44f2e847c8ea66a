// What the bar at the top of every page does.
import { renewSession, request } from "./api.js";
import { localiseTimes } from "./dom.js";

localiseTimes(document);

document.querySelector("#log-out")?.addEventListener("click", async () => {
  try {
    await request("POST", "/logout");
  } catch (problem) {
    return alert(`You are still logged in: ${problem.detail}`);
  }
  location.assign("/login");
});

// With an ended session, a browser would save the refusal as the file.
document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[download][href^='/']");
  if (!link) return;
  event.preventDefault();
  await renewSession().catch(() => null);
  // A copy outside the document, whose click doesn't come back here.
  link.cloneNode().click();
});

const openMenu = () => document.querySelector("details.menu[open]");
document.addEventListener("click", ({ target }) => {
  if (openMenu()?.contains(target) === false) openMenu().open = false;
});
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape" || !openMenu()) return;
  openMenu().querySelector("summary").focus();
  openMenu().open = false;
});
