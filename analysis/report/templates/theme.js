// It runs in the head, so that a dark page never flashes white.

// A browser may refuse a page its storage. The page then works, and forgets.
function stored(storage, key, value) {
  try {
    if (value !== undefined) window[storage].setItem(key, value);
    return window[storage].getItem(key);
  } catch {
    return null;
  }
}

const root = document.documentElement;

function setTheme(chosen) {
  const theme = stored("localStorage", "icl-sweep theme", chosen) ?? chosen;
  if (theme) root.dataset.theme = theme;
}

setTheme();
addEventListener("pageshow", () => setTheme());
addEventListener("click", ({ target }) => {
  if (target.id === "theme") setTheme(getComputedStyle(root).colorScheme === "dark" ? "light" : "dark");
});
