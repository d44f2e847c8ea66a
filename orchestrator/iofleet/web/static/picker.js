// Back brings a page again with its form as it was left, which is the choice of the page after it.
addEventListener("pageshow", () => document.querySelector("form.choices")?.reset());
