// Objects: a lane for each object of a namespace.

import { addressOf, chosenPeriod } from "../address.js";
import { ask, count } from "../api.js";
import { element } from "../dom.js";
import { counted, formatCount } from "../format.js";
import { drawLanes } from "../parts/lanes.js";
import { objectAddress } from "../parts/links.js";
import { emptyState, foldedCommands, panel } from "../parts/panel.js";
import { periodControls } from "../parts/period.js";

/** @import { Answer, CountTable } from "../api.js" */
/** @import { Change, Lane } from "../parts/lanes.js" */
/** @typedef {Change & { resource: string, namespace: string, name: string, cluster: string }} ObjectChange */
/** @typedef {Answer & { changes?: ObjectChange[] }} Listing */

const WRITES = "verb in (create, update, patch, delete, deletecollection)";
const CLUSTER_WIDE = "(cluster-wide)";

/**
 * @param {CountTable} counts
 * @param {string | null} chosen
 */
function drawNamespaces({ rows, left_out, command }, chosen) {
  if (rows.length === 0) return emptyState("Nothing was written in this period.");
  const items = rows.map(({ value, requests }) => {
    const attributes = { href: addressOf("objects", { namespace: value }), "aria-current": value === chosen && "true" };
    const writes = element("span", { class: "count", title: counted(requests, "write") }, formatCount(requests));
    return element("li", {}, element("a", attributes, element("span", {}, value || CLUSTER_WIDE), writes));
  });
  return [
    element("div", { class: "scroller" }, element("ul", { class: "namespaces" }, items)),
    left_out > 0 &&
      element("p", { class: "remark" }, `${formatCount(left_out)} more are not listed; narrow the period.`),
    foldedCommands([{ command }]),
  ];
}

/** @param {Listing} listing */
function drawListing({ changes }) {
  if (!changes) return emptyState("Choose a namespace to see what changed in it, and who changed it.");
  if (changes.length === 0) return emptyState("Nothing but controllers' bookkeeping changed here in this period.");
  /** @type {Map<string, Lane & { isDirect: boolean }>} */
  const lanes = new Map();
  for (const change of changes.toSorted((one, other) => one.time.localeCompare(other.time))) {
    const { resource, name, cluster } = change;
    const key = `${resource} ${name} ${cluster}`;
    const text = [
      element("span", { class: "muted" }, `${cluster && `${cluster}: `}${resource} `),
      name || "(no name in the log)",
    ];
    const label = name ? element("a", { href: objectAddress(change), title: key }, text) : text;
    const lane = lanes.get(key) ?? { label, marks: [], isDirect: false };
    const href = name
      ? objectAddress(change, { at: change.time })
      : addressOf("objects", { namespace: change.namespace, event: change.audit_id });
    lane.marks.push({ change, href });
    lane.isDirect ||= !change.is_follow_up;
    lanes.set(key, lane);
  }
  const ordered = [...lanes].sort(
    ([oneKey, one], [otherKey, other]) =>
      Number(other.isDirect) - Number(one.isDirect) || oneKey.localeCompare(otherKey),
  );
  const summary = `${counted(changes.length, "change")} of ${counted(lanes.size, "object")}. Small marks are what controllers did in consequence.`;
  return [element("p", { class: "remark" }, summary), drawLanes(ordered.map(([, lane]) => lane))];
}

/** @returns {import("../main.js").View} */
export function objectsView() {
  const period = periodControls();
  const [namespaces, lanes] = [panel("Writes by namespace", "sticky"), panel("Changes", "", period.root)];
  return {
    root: element(
      "div",
      { class: "with-sidebar" },
      element("h1", { class: "unseen" }, "Objects"),
      namespaces.root,
      lanes.root,
    ),
    update(parameters) {
      const query = { ...chosenPeriod(), namespace: parameters.get("namespace") };
      period.update();
      const loadNamespaces = (/** @type {AbortSignal} */ signal) =>
        count([{ by: "namespace", sort: "namespace", top: 2000 }], { ...chosenPeriod(), where: WRITES }, signal);
      namespaces.show(query, loadNamespaces, ({ tables }) =>
        tables.flatMap((counts) => drawNamespaces(counts, query.namespace)),
      );
      /** @type {(signal: AbortSignal) => Promise<Listing>} */
      const load = async (signal) => (query.namespace === null ? { partial: [] } : ask("changes", query, signal));
      lanes.show(query, load, drawListing);
      return query.namespace ? `Objects in ${query.namespace}` : "Objects";
    },
  };
}
