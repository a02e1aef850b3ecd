// The most frequent values of some fields. A click includes or excludes one.

import { changed, go, here, select } from "../address.js";
import { choiceParameters, choices } from "../conditions.js";
import { button, element, withShare } from "../dom.js";
import { formatCount } from "../format.js";
import { PAGE_KINDS, pageLink, shortUser } from "./links.js";
import { emptyState, foldedCommands } from "./panel.js";

/** @import { CountRow, CountTable } from "../api.js" */
/** @import { Choice } from "../conditions.js" */

const FACETS = new Map([
  ["k8s.callerKind", "Kind of caller"],
  ["user", "Caller"],
  ["verb", "Verb"],
  ["resource", "Resource"],
  ["namespace", "Namespace"],
  ["code", "Status"],
  ["ip", "Address"],
  ["k8s.client", "Client"],
]);
const [FEW, MANY] = [5, 100];

/**
 * The parameter `more` names the facet that is unfolded.
 * @param {URLSearchParams} parameters
 */
export const facetQueries = (parameters) =>
  [...FACETS.keys()].map((by) => ({ by, top: parameters.get("more") === by ? MANY : FEW }));

/** @param {Choice} choice */
function choose(choice) {
  const others = choices(here()).filter(
    (it) => it.field !== choice.field || (it.excludes && it.value !== choice.value),
  );
  select(choiceParameters([...others, choice]));
}

/**
 * What has been chosen, each as a button that takes it back.
 * @param {URLSearchParams} parameters
 */
export function choiceChips(parameters) {
  return choices(parameters).map((choice, _, all) => {
    const text = `${FACETS.get(choice.field) ?? choice.field} is ${choice.excludes ? "not " : ""}${choice.value || "(none)"}`;
    const remove = () => select(choiceParameters(all.filter((other) => other !== choice)));
    return button(text, remove, { class: choice.excludes ? "chip excluded" : "chip", "aria-label": `Remove: ${text}` });
  });
}

/**
 * @param {string} field
 * @param {CountRow} row
 * @param {number} most
 */
function facetRow(field, { value, requests }, most) {
  const name = `${FACETS.get(field)} ${value || "(none)"}`;
  const include = button(value ? shortUser(value) : "(none)", () => choose({ field, value, excludes: false }), {
    class: "value",
    title: value,
    "aria-label": `Only ${name}`,
    // Every request has a first stage without a code, so no condition selects just the unfinished.
    disabled: field === "code" && !value,
  });
  const page = value && PAGE_KINDS.has(field) && pageLink(field, value, "→");
  if (page) page.setAttribute("aria-label", `Open ${name}`);
  return element(
    "li",
    {},
    withShare(element("span", { class: "share" }), "width", requests / most),
    include,
    element("span", { class: "count" }, formatCount(requests)),
    page,
    button("−", () => choose({ field, value, excludes: true }), { title: "Exclude", "aria-label": `Without ${name}` }),
  );
}

/** @param {CountTable[]} tables */
export function drawFacets(tables) {
  if (tables.every(({ rows }) => rows.length === 0)) return emptyState("There is nothing to count.");
  const groups = tables.map(({ by, rows, left_out }) => {
    const isUnfolded = rows.length > FEW;
    const label = isUnfolded
      ? `Show fewer${left_out ? ` (${formatCount(left_out)} are not listed)` : ""}`
      : `${formatCount(left_out)} more`;
    const fold = () => go(changed({ more: isUnfolded ? null : by }));
    return element(
      "div",
      { class: "facet", role: "group", "aria-label": FACETS.get(by) },
      element("h3", {}, FACETS.get(by), (isUnfolded || left_out > 0) && button(label, fold, { class: "plain" })),
      element(
        "ul",
        {},
        rows.map((row) => facetRow(by, row, rows[0]?.requests ?? 1)),
      ),
    );
  });
  return [...groups, foldedCommands(tables)];
}
