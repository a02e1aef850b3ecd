// The page of a caller, a credential or an address.

import { addressOf, chosenPeriod } from "../address.js";
import { ask, count, findings } from "../api.js";
import { condition } from "../conditions.js";
import { codeBlock, element, fill, table } from "../dom.js";
import { counted, formatCount, formatTime } from "../format.js";
import { alertItem, blindSpots } from "../parts/alerts.js";
import { drawHistogram, loadOverview } from "../parts/histogram.js";
import { PAGE_KINDS, pageLink } from "../parts/links.js";
import { copyButton, emptyState, foldedCommands, panel } from "../parts/panel.js";
import { periodControls } from "../parts/period.js";

/** @import { Answer, CountTable, Findings } from "../api.js" */
/** @import { Selection } from "../conditions.js" */
/** @typedef {"user" | "credential" | "ip"} PageField */
/** @typedef {Answer & { yaml?: string | null, warnings?: string[] }} Roles */

const HABITS = new Map([
  ["user", "Callers"],
  ["ip", "Addresses"],
  ["agent", "Clients"],
  ["credential", "Tokens and certificates"],
  ["k8s.action", "Sensitive actions"],
]);
const [MAX_HABIT_ROWS, MAX_ALERTS] = [20, 50];

/** @param {CountTable} counts */
function drawHabit({ by, rows, left_out }) {
  const cells = rows
    .filter(({ value }) => value || by === "user")
    .map(({ value, requests, first, last }) => [
      PAGE_KINDS.has(by) ? pageLink(by, value) : element("span", { title: value }, value),
      formatCount(requests),
      formatTime(first ?? null),
      formatTime(last ?? null),
    ]);
  return element(
    "div",
    { class: "habit", role: "group", "aria-label": HABITS.get(by) },
    table([HABITS.get(by) ?? by, "#Requests", "#First seen", "#Last seen"], cells),
    cells.length === 0 && element("p", { class: "remark" }, "The log has none."),
    left_out > 0 && element("p", { class: "remark" }, `${formatCount(left_out)} more were last seen earlier.`),
  );
}

/**
 * What the rules and the baseline have said of it, in all of the inputs.
 * @param {Findings} all
 * @param {PageField} field
 * @param {string} value
 */
function drawVerdicts(all, field, value) {
  const alerts = all.incidents
    .flatMap((incident) =>
      incident.alerts.filter((alert) => alert[field] === value).map((alert) => ({ alert, incident })),
    )
    .sort((one, other) => (other.alert.time ?? "").localeCompare(one.alert.time ?? ""));
  /** @type {Map<string, number>} */
  const routine = new Map();
  for (const { of, count } of all.routine) {
    if (of[field] === value) routine.set(of.rule, (routine.get(of.rule) ?? 0) + count);
  }
  const items = alerts.slice(0, MAX_ALERTS).map(({ alert, incident }) => alertItem(alert, incident));
  const isCut = all.incidents.some((it) => it.alerts_left_out > 0 && it.alerts.some((alert) => alert[field] === value));
  return [
    ...blindSpots(all),
    element("h3", {}, "New or suspicious, latest first"),
    items.length > 0
      ? element("div", { class: "scroller" }, element("ol", { class: "timeline" }, items))
      : element("p", { class: "remark" }, "It has raised no alert."),
    (isCut || alerts.length > items.length) &&
      element("p", { class: "remark" }, `Only ${counted(items.length, "alert")} of more are listed.`),
    element("h3", {}, "Usual for it"),
    routine.size > 0
      ? table(
          ["Routine, or a repeat", "#Times"],
          [...routine].map(([rule, times]) => [rule, formatCount(times)]),
        )
      : element("p", { class: "remark" }, "No alert of it has become routine."),
  ];
}

/**
 * Rights belong to a user, so a credential's are those of the caller that used it most.
 * @param {PageField} field
 * @param {string} value
 * @param {Selection} selection
 * @param {AbortSignal} signal
 * @returns {Promise<Roles>}
 */
async function loadRoles(field, value, selection, signal) {
  if (field === "user") return ask("roles", { ...selection, where: [], user: value }, signal);
  const { tables, partial } = await count([{ by: "user", top: 1 }], selection, signal);
  const user = tables[0]?.rows[0]?.value;
  return user ? ask("roles", { ...selection, user }, signal) : { partial };
}

/** @param {Roles} roles */
function drawRoles({ yaml, warnings = [] }) {
  if (!yaml) return emptyState("The log has no allowed request that a role could be made from.");
  const notices = warnings.map((warning) => element("p", { class: "notice" }, warning));
  return [...notices, element("h3", {}, "Roles and bindings", copyButton(yaml)), codeBlock(yaml, "Roles and bindings")];
}

/** @returns {import("../main.js").View} */
export function callerView() {
  const [heading, period] = [element("header", { class: "heading" }), periodControls()];
  const activity = panel("Activity", "histogram", period.root);
  const habits = panel("What it uses, and since when", "");
  const verdicts = panel("What is new, and what is usual", "verdicts");
  const roles = panel("The roles that it would need", "roles");
  const columns = element(
    "div",
    { class: "columns" },
    element("div", { class: "stack" }, habits.root, roles.root),
    verdicts.root,
  );
  return {
    root: element("div", { class: "stack" }, heading, activity.root, columns),
    update(parameters) {
      const named = parameters.get("field") ?? "";
      const field = /** @type {PageField} */ (PAGE_KINDS.has(named) ? named : "user");
      const value = parameters.get("value") ?? "";
      const selection = { where: [condition(field, value)], ...chosenPeriod() };
      const title = element(
        "div",
        {},
        element("p", { class: "kind" }, PAGE_KINDS.get(field)),
        element("h1", {}, value),
      );
      fill(
        heading,
        title,
        element(
          "a",
          { class: "button", href: addressOf("explore", { is: `${field}:${value}` }) },
          "Explore its requests",
        ),
      );
      period.update();

      activity.show(selection, (signal) => loadOverview(selection, [], signal), drawHistogram);
      const queries = [...HABITS.keys()]
        .filter((by) => by !== field)
        .map((by) => ({ by, measure: "first,last", sort: "last", top: MAX_HABIT_ROWS }));
      habits.show(
        selection,
        (signal) => count(queries, selection, signal),
        ({ tables }) => [...tables.map(drawHabit), foldedCommands(tables)],
      );
      verdicts.show([field, value], findings, (all) => drawVerdicts(all, field, value));
      roles.root.hidden = field === "ip";
      if (field !== "ip") roles.show(selection, (signal) => loadRoles(field, value, selection, signal), drawRoles);
      return value;
    },
  };
}
