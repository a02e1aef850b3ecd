// Turns what was clicked into conditions of `--where`.

import { chosenPeriod } from "./address.js";
import { HIDDEN } from "./dom.js";

/** @typedef {{ field: string, value: string, excludes: boolean }} Choice */
/** @typedef {{ where: string[], since: string | null, until: string | null }} Selection */

/** @param {string} value */
export function quote(value) {
  const asBytes = (/** @type {string} */ character) =>
    [...new TextEncoder().encode(character)].map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");
  return `"${value.replace(/["\\]/g, "\\$&").replace(HIDDEN, asBytes)}"`;
}

/**
 * An empty value stands for a missing one, as in the rows of `count`.
 * @param {string} field
 * @param {string} value
 */
export function condition(field, value, excludes = false) {
  if (value === "") return `${excludes ? "" : "not "}${field} exists`;
  // A request's first stage has no code, so with `not` every request would stay in the selection.
  if (field === "code") return `code ${excludes ? "!=" : "="} ${value}`;
  return `${excludes ? "not " : ""}${field} = ${quote(value)}`;
}

/**
 * The facets' values that are included or excluded.
 * @param {URLSearchParams} parameters
 * @returns {Choice[]}
 */
export function choices(parameters) {
  return ["is", "not"].flatMap((kind) =>
    parameters.getAll(kind).map((pair) => {
      const [field = "", ...rest] = pair.split(":");
      return { field, value: rest.join(":"), excludes: kind === "not" };
    }),
  );
}

/**
 * The parameters of an address that has these choices.
 * @param {Choice[]} all
 */
export function choiceParameters(all) {
  const pairs = (/** @type {boolean} */ excludes) =>
    all.filter((it) => it.excludes === excludes).map((it) => `${it.field}:${it.value}`);
  return { is: pairs(false), not: pairs(true) };
}

/**
 * @param {URLSearchParams} parameters
 * @returns {Selection}
 */
export function selectionOf(parameters) {
  const clicked = choices(parameters).map((it) => condition(it.field, it.value, it.excludes));
  return { where: [...clicked, ...parameters.getAll("where")], ...chosenPeriod() };
}
