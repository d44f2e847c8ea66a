// What the bar at the top of every page does.
import { request } from "./api.js";
import { localiseTimes } from "./dom.js";

localiseTimes(document);

document.querySelector("#log-out")?.addEventListener("click", async () => {
  try {
    await request("POST", "/logout");
  } catch (problem) {
    if (problem.status !== 401) return alert(`You are still logged in: ${problem.detail}`);
  }
  location.assign("/login");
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
