// One object: each change with its difference and its author, and the object at any moment.

import { addressOf, changed, chosenPeriod, go } from "../address.js";
import { ask } from "../api.js";
import { codeBlock, element, fill } from "../dom.js";
import { formatTime, zoneName } from "../format.js";
import { drawLanes, effectName } from "../parts/lanes.js";
import { changeLink, eventParameters, pageLink } from "../parts/links.js";
import { copyButton, emptyState, panel } from "../parts/panel.js";
import { periodControls, timeBox } from "../parts/period.js";

/** @import { Answer } from "../api.js" */
/** @import { Change } from "../parts/lanes.js" */
/** @typedef {{ path: string, from?: string, to?: string }} FieldChange Each member is JSON text. */
/** @typedef {Change & Record<"impersonated" | "credential" | "ip" | "resource" | "subresource" | "name" | "outcome", string>} Write */
/** @typedef {Write & { notes: string[], causes: Write[], changes: FieldChange[], requested: FieldChange[] }} Entry */
/** @typedef {Answer & { absence?: string, entries?: Entry[], yaml?: string, as_of?: string, remarks?: string[] }} History */

/** @param {string} clause */
const asSentence = (clause) => `${clause.charAt(0).toUpperCase()}${clause.slice(1)}.`;

/** @param {FieldChange[]} changes */
function drawDifference(changes) {
  const rows = changes.map(({ path, from, to }) =>
    element(
      "li",
      {},
      element("span", { class: "path" }, JSON.parse(path)),
      from !== undefined && element("del", {}, from),
      to !== undefined && element("ins", {}, to),
    ),
  );
  return rows.length > 0 && element("ul", { class: "difference" }, rows);
}

/** @param {Entry} entry */
function drawEntry(entry) {
  const isSeen = entry.effect === "seen";
  const details = [
    entry.outcome !== "done" && entry.outcome,
    pageLink("ip", entry.ip),
    entry.credential && pageLink("credential", entry.credential, "credential"),
    changeLink(eventParameters(entry.audit_id, entry.time), {}, "event"),
    changeLink({ at: entry.time }, {}, "the object after this"),
  ];
  const causes = entry.causes.map(({ verb, resource, name, user, time }) =>
    element(
      "p",
      { class: "details cause" },
      element("span", {}, `after ${verb} ${resource}/${name} by `, pageLink("user", user), ` at ${formatTime(time)}`),
    ),
  );
  const action = [entry.verb, entry.subresource].filter(Boolean).join(" ");
  return element(
    "li",
    { class: "entry", "data-time": entry.time },
    element(
      "p",
      { class: "message" },
      element("span", { class: `badge ${entry.effect}` }, effectName(entry.effect)),
      element(
        "span",
        {},
        `${isSeen ? "in the answer to a " : ""}${action} by `,
        pageLink("user", entry.user),
        entry.impersonated ? [" as ", pageLink("user", entry.impersonated)] : [],
      ),
      element("time", { datetime: entry.time }, formatTime(entry.time, 3)),
    ),
    element(
      "p",
      { class: "details" },
      details.map((detail) => detail && element("span", {}, detail)),
    ),
    causes,
    entry.notes.map((note) => element("p", { class: "details" }, asSentence(note))),
    drawDifference(entry.changes),
    entry.requested.length > 0 &&
      element("p", { class: "details" }, "The request asked for this. The log does not have the result."),
    drawDifference(entry.requested),
  );
}

/** @param {History} state */
function drawState({ absence, yaml, as_of = "", remarks = [] }) {
  if (!yaml) return emptyState(absence ? asSentence(absence) : "Choose a change, or enter a time.");
  return [
    element("h3", {}, `As the log has it at ${formatTime(as_of, 3)} ${zoneName()}`, copyButton(yaml)),
    ...remarks.map((remark) => element("p", { class: "notice" }, asSentence(remark))),
    codeBlock(yaml, "The object"),
  ];
}

/** @returns {import("../main.js").View} */
export function objectView() {
  const [heading, period] = [element("header", { class: "heading" }), periodControls()];
  const moment = timeBox("At", "2026-03-01 12:30:00", (at) => go(changed({ at })));
  const [changes, state] = [panel("Changes", "entries"), panel("The object", "sticky manifest", moment.root)];
  const lane = element("div", { class: "panel", hidden: true });
  /** @type {string | null} */
  let at = null;

  /** @param {ParentNode} list */
  function markChosen(list) {
    for (const item of list.querySelectorAll("li")) item.ariaCurrent = item.dataset.time === at ? "true" : null;
    requestAnimationFrame(() => changes.root.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" }));
  }

  /** @param {History} history */
  function drawChanges({ absence, entries = [] }) {
    lane.hidden = entries.length === 0;
    if (lane.hidden) return emptyState(asSentence(absence ?? "the object was not changed in this period"));
    const marks = entries.map((change) => ({ change, href: changed({ at: change.time, event: null }) }));
    fill(lane, drawLanes([{ label: "Its changes", marks }]));
    const list = element("ol", {}, entries.map(drawEntry));
    markChosen(list);
    return list;
  }

  return {
    root: element(
      "div",
      { class: "stack" },
      heading,
      lane,
      element("div", { class: "columns" }, changes.root, state.root),
    ),
    update(parameters) {
      const subject = { object: parameters.get("object") ?? "", namespace: parameters.get("namespace") ?? "" };
      const namespace = element(
        "a",
        { href: addressOf("objects", { namespace: subject.namespace }) },
        subject.namespace || "the whole cluster",
      );
      fill(
        heading,
        element("div", {}, element("p", { class: "kind" }, "Object in ", namespace), element("h1", {}, subject.object)),
        period.root,
      );
      at = parameters.get("at");
      period.update();
      moment.set(at);
      markChosen(changes.root);

      const [inPeriod, atMoment] = [
        { ...subject, ...chosenPeriod() },
        { ...subject, at },
      ];
      changes.show(inPeriod, (signal) => ask("object", inPeriod, signal), drawChanges);
      /** @type {(signal: AbortSignal) => Promise<History>} */
      const loadState = async (signal) => (atMoment.at ? ask("object", atMoment, signal) : { partial: [] });
      state.show(atMoment, loadState, drawState);
      return subject.object;
    },
  };
}
