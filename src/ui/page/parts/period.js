// The controls for the period, which all views but the incidents share.

import { chosenPeriod, select } from "../address.js";
import { extent } from "../api.js";
import { button, element } from "../dom.js";
import { formatTime, parseTime, rfc3339, zoneName } from "../format.js";

/** @import { Span } from "../format.js" */

/**
 * The chosen period. Where that is open, it reaches as far as the events do.
 * @returns {Promise<Span | null>} `null` if no event has a time.
 */
export async function shownSpan() {
  let [since, until] = Object.values(chosenPeriod()).map((time) => Date.parse(time ?? ""));
  if (!since || !until) {
    const [first, last] = (await extent()) ?? ["", ""];
    since ||= Date.parse(first);
    until ||= Date.parse(last) + 1;
  }
  return Number.isNaN(since + until) ? null : { since, until: Math.max(until, since + 1) };
}

/** @param {Span} span */
export const zoomTo = ({ since, until }) => select({ since: rfc3339(since), until: rfc3339(until) });

/**
 * A box for a time in the chosen zone.
 * @param {string} label
 * @param {string} placeholder
 * @param {(time: string | null) => void} entered
 */
export function timeBox(label, placeholder, entered) {
  const input = element("input", { type: "text", class: "time", placeholder, spellcheck: "false" });
  input.addEventListener("input", () => input.setCustomValidity(""));
  input.addEventListener("change", () => {
    const time = parseTime(input.value);
    if (time || !input.value.trim()) return entered(time);
    input.setCustomValidity(`Write a time in ${zoneName()}, such as 2026-03-01 12:30`);
    input.reportValidity();
  });
  return {
    root: element("label", {}, label, input),
    /** @param {string | null} time */
    set(time) {
      input.setCustomValidity("");
      input.value = time ? formatTime(time, 6) : "";
    },
  };
}

export function periodControls() {
  const since = timeBox("From", "the first event", (time) => select({ since: time }));
  const until = timeBox("to", "the last event", (time) => select({ until: time }));
  const zoomOut = button("Zoom out", async () => {
    const span = await shownSpan();
    if (span) zoomTo({ since: 2 * span.since - span.until, until: 2 * span.until - span.since });
  });
  const all = button("All time", () => select({ since: null, until: null }));
  return {
    root: element(
      "div",
      { class: "period", role: "group", "aria-label": "Period" },
      since.root,
      until.root,
      zoomOut,
      all,
    ),
    update() {
      const period = chosenPeriod();
      since.set(period.since);
      until.set(period.until);
      zoomOut.disabled = all.disabled = !period.since && !period.until;
    },
  };
}
