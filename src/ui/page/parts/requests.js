// The table of requests, newest first, a page at a time.

import { ask } from "../api.js";
import { button, element, table } from "../dom.js";
import { formatDuration, formatTime, zoneName } from "../format.js";
import { changeLink, eventParameters, objectLink, pageLink, shortUser } from "./links.js";
import { emptyState } from "./panel.js";

/** @import { Answer, RequestRow } from "../api.js" */
/** @import { Selection } from "../conditions.js" */
/** @import { Panel } from "./panel.js" */
/** @typedef {Answer & { rows: RequestRow[], next: string | null }} RequestPage */

/** The address keeps the way back for so many pages. Beyond them, "Newer" leads to the newest. */
const MAX_CURSORS = 20;

/** @param {RequestRow} row */
const hasEnded = (row) => !["RequestReceived", "ResponseStarted"].includes(row.stage);

/** @param {RequestRow} row */
export function statusBadge({ code }) {
  if (!code) return element("span", { class: "muted", title: "This stage has no answer yet" }, "sent");
  const kind = /^(40[13]|429|5..)$/.test(code) ? "high" : code.startsWith("4") ? "medium" : "quiet";
  return element("span", { class: `badge ${kind}` }, code);
}

/** @param {RequestRow} row */
export const durationOf = (row) => (hasEnded(row) ? row.duration && formatDuration(Number(row.duration)) : "open");

/** @param {RequestRow} row */
function cells(row) {
  const opening = eventParameters(row["audit-id"], row.time, hasEnded(row) ? row.received : "");
  const time = formatTime(row.time, 3);
  return [
    changeLink(
      opening,
      { class: "opens time", title: `${time}: show the whole event` },
      element("span", { class: "date" }, time.slice(0, 11)),
      time.slice(11),
    ),
    [
      pageLink("user", row.user, shortUser(row.user)),
      ...(row.impersonated ? [" as ", pageLink("user", row.impersonated, shortUser(row.impersonated))] : []),
    ],
    row.verb,
    objectLink(row),
    statusBadge(row),
    durationOf(row),
    pageLink("ip", row.ip),
  ];
}

/**
 * @param {RequestPage} page
 * @param {string[]} cursors Those of the pages up to this one, for the way back.
 */
function drawPage({ rows, next }, cursors) {
  if (rows.length === 0 && cursors.length === 0) return emptyState("No request matches.");
  const headings = [`Time (${zoneName()})`, "Caller", "Verb", "Object", "Status", "#Duration", "Address"];
  const requests = table(headings, rows.map(cells), "requests");
  requests.addEventListener("click", ({ target }) => {
    const row = target instanceof Element && !target.closest("a") && target.closest("tr");
    if (row && getSelection()?.isCollapsed) row.querySelector("a")?.click();
  });
  const step = (/** @type {string} */ label, /** @type {string[] | false} */ after) =>
    after ? changeLink({ after }, { class: "button" }, label) : button(label, () => {}, { disabled: true });
  const pager = element(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    step("Newest", cursors.length > 0 && []),
    step("Newer", cursors.length > 0 && cursors.slice(0, -1)),
    step("Older", next !== null && [...cursors, next].slice(-MAX_CURSORS)),
  );
  return [element("div", { class: "scroller" }, requests), pager];
}

/**
 * @param {Panel} panel
 * @param {Selection} selection
 * @param {string[]} cursors
 */
export function showRequests(panel, selection, cursors) {
  const query = { ...selection, after: cursors.at(-1) };
  /** @type {(signal: AbortSignal) => Promise<RequestPage>} */
  const load = (signal) => ask("requests", query, signal);
  panel.show(query, load, (page) => drawPage(page, cursors));
}
