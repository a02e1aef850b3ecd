// The choices that belong to the reader and not to the query, and so are not in the address.

/** @typedef {"zone" | "theme"} Preference */

const DEFAULTS = { zone: "utc", theme: "system" };

/** @type {Record<Preference, string>} */
export const preferences = {
  zone: localStorage.getItem("zone") ?? DEFAULTS.zone,
  theme: localStorage.getItem("theme") ?? DEFAULTS.theme,
};

/**
 * Ties a preference to the control that has its name as ID.
 * @param {Preference} name
 * @param {() => void} changed
 */
export function bindPreference(name, changed) {
  const control = /** @type {HTMLSelectElement} */ (document.getElementById(name));
  control.value = preferences[name];
  control.addEventListener("change", () => {
    preferences[name] = control.value;
    localStorage.setItem(name, control.value);
    changed();
  });
}
