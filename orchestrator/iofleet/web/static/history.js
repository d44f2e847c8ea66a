import { keepFresh } from "./refresh.js";

const refresh = keepFresh("listing");
const filters = document.querySelector("#filters");
let timer;

function search() {
  const given = [...new FormData(filters)].filter(([, value]) => value);
  history.replaceState(null, "", given.length ? `?${new URLSearchParams(given)}` : location.pathname);
  refresh();
}

filters.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(search, 150);
});
filters.addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
