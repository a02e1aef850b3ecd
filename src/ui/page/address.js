// The address holds the whole query, so that back, reload and bookmarks work. Nothing else has state.

/** @typedef {Record<string, string | string[] | null | undefined>} Changes A missing value removes its parameter. */

export const here = () => new URLSearchParams(location.search);

/**
 * @param {Changes} changes
 * @param {URLSearchParams} base
 */
export function withChanges(changes, base = new URLSearchParams()) {
  const parameters = new URLSearchParams(base);
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [values ?? []].flat()) parameters.append(name, value);
  }
  return parameters;
}

/**
 * The address of a view, in the period that is chosen now.
 * @param {string} view
 * @param {Changes} parameters
 */
export const addressOf = (view, parameters = {}) => `/?${withChanges({ view, ...chosenPeriod(), ...parameters })}`;

export const chosenPeriod = () => ({ since: here().get("since"), until: here().get("until") });

/**
 * The present address with some changes.
 * @param {Changes} changes
 */
export const changed = (changes) => `/?${withChanges(changes, here())}`;

/** Another selection starts at its first page, with no event open. */
export const FROM_THE_START = { after: null, event: null, from: null, to: null };

/** @param {string} address */
export function go(address) {
  if (address !== location.pathname + location.search) history.pushState(null, "", address);
  dispatchEvent(new Event("popstate"));
}

/** @param {Changes} changes */
export const select = (changes) => go(changed({ ...FROM_THE_START, ...changes }));

/** Moves the token out of the address, where it would end up in bookmarks and screenshots. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname + location.search);
  }
  return Boolean(token);
}
