// Keeps <html data-theme> at "light" or "dark", and fires "themechange" on the document.
{
  const KEY = "iofleet-theme";
  const root = document.documentElement;
  const darkSystem = matchMedia("(prefers-color-scheme: dark)");
  const system = () => (darkSystem.matches ? "dark" : "light");

  // A browser that blocks storage throws on any use of it.
  const withStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };

  const apply = (theme) => {
    if (root.dataset.theme === theme) return;
    root.dataset.theme = theme;
    document.dispatchEvent(new CustomEvent("themechange", { detail: { theme } }));
  };
  const follow = () => apply(withStorage((storage) => storage.getItem(KEY)) ?? system());

  follow();
  darkSystem.addEventListener("change", follow);
  addEventListener("storage", follow);
  document.addEventListener("click", ({ target }) => {
    if (!target.closest?.("#theme-toggle")) return;
    const theme = root.dataset.theme === "dark" ? "light" : "dark";
    // Choosing the system's own theme goes back to following the system.
    withStorage((storage) => (theme === system() ? storage.removeItem(KEY) : storage.setItem(KEY, theme)));
    apply(theme);
  });
}
