const KEY = "jobwire-theme";
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

function apply(theme: string | null): void {
  root.style.colorScheme = theme ?? "";
  dispatchEvent(new Event("themechange"));
}

/** Storage throws where the browser blocks it. The theme then lasts as long as the page. */
function stored<T>(use: (storage: Storage) => T): T | null {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function restoreTheme(): void {
  apply(stored((storage) => storage.getItem(KEY)));
  systemDark.addEventListener("change", () => apply(root.style.colorScheme));
}

/** Switching back to the system's theme follows the system again. */
export function switchTheme(): void {
  const system = systemDark.matches ? "dark" : "light";
  const other = systemDark.matches ? "light" : "dark";
  const theme = (root.style.colorScheme || system) === system ? other : "";
  stored((storage) => storage.setItem(KEY, theme));
  apply(theme);
}
