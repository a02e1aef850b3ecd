// A lane for each object, with a mark for each change.

import { element, withShare } from "../dom.js";
import { formatTime } from "../format.js";
import { timeAxis } from "./histogram.js";

/** @import { Child } from "../dom.js" */
/** @typedef {{ time: string, audit_id: string, user: string, verb: string, effect: string, is_follow_up?: boolean }} Change */
/** @typedef {{ label: Child | Child[], marks: { change: Change, href: string }[] }} Lane */

const EFFECTS = new Map([
  ["created", "created"],
  ["changed", "changed"],
  ["deleting", "deleting"],
  ["deleted", "deleted"],
  ["none", "no effect"],
  ["unknown", "perhaps"],
  ["seen", "seen"],
]);

/** @param {string} effect */
export const effectName = (effect) => EFFECTS.get(effect) ?? effect;

/**
 * The marks are no stops for the keyboard, which reaches each change through its object's list.
 * @param {Lane[]} lanes Each has a mark.
 */
export function drawLanes(lanes) {
  const times = lanes.flatMap(({ marks }) => marks.map(({ change }) => Date.parse(change.time)));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const margin = Math.max((last - first) / 40, 1000);
  const span = { since: first - margin, until: last + margin };
  const share = (/** @type {Change | undefined} */ change) =>
    (Date.parse(change?.time ?? "") - span.since) / (span.until - span.since);

  const rows = lanes.map(({ label, marks }) => {
    const dots = marks.map(({ change, href }) => {
      const title = `${formatTime(change.time)} ${effectName(change.effect)}: ${change.verb} by ${change.user}`;
      const className = `mark ${change.effect}${change.is_follow_up ? " follow-up" : ""}`;
      return withShare(
        element("a", { href, title, class: className, tabindex: -1, "aria-label": title }),
        "left",
        share(change),
      );
    });
    const [from, to] = [share(marks[0]?.change), share(marks.at(-1)?.change)];
    const life = withShare(withShare(element("span", { class: "life" }), "left", from), "width", to - from);
    return element(
      "li",
      { class: "lane" },
      element("span", { class: "label" }, label),
      element("div", { class: "track" }, life, dots),
    );
  });
  const legend = ["created", "changed", "deleted", "none"].map((effect) =>
    element("span", {}, element("span", { class: `mark ${effect}` }), effect === "none" ? "other" : effect),
  );
  const head = element(
    "div",
    { class: "lane head" },
    element("span", { class: "marks-legend" }, legend),
    timeAxis(span),
  );
  return element("div", { class: "lanes" }, head, element("ul", {}, rows));
}
