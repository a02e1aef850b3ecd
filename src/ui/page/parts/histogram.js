// Requests, errors and latency over time. Dragging, or the arrow keys and Enter, zoom in.

import { count } from "../api.js";
import { element, fill, svg, withShare } from "../dom.js";
import { counted, formatCount, formatDuration, formatPeriod, formatTime, ticks } from "../format.js";
import { emptyState } from "./panel.js";
import { shownSpan, zoomTo } from "./period.js";

/** @import { Answer, CountQuery, CountRow, CountTable } from "../api.js" */
/** @import { Selection } from "../conditions.js" */
/** @import { Span } from "../format.js" */
/** @typedef {{ field: string, millis: number }} Unit */
/** @typedef {Answer & { span: Span | null, unit: Unit, rows: CountRow[], others: CountTable[] }} Overview */

const DAY = { field: "day", millis: 86_400_000 };
const UNITS = [
  { field: "second", millis: 1000 },
  { field: "minute", millis: 60_000 },
  { field: "hour", millis: 3_600_000 },
];
const MAX_BARS = 750;

/**
 * Counts the histogram and the `others` in one pass.
 * @param {Selection} selection
 * @param {CountQuery[]} others
 * @param {AbortSignal} signal
 * @returns {Promise<Overview>}
 */
export async function loadOverview(selection, others, signal) {
  const span = await shownSpan();
  const unit = UNITS.find(({ millis }) => span && span.until - span.since <= MAX_BARS * millis) ?? DAY;
  const overTime = { by: unit.field, measure: "errors,p50,p99", sort: unit.field, top: 10_000 };
  const { tables, partial } = await count([overTime, ...others], selection, signal);
  const { rows, left_out, command } = /** @type {CountTable} */ (tables[0]);
  const cut = left_out > 0 ? [`The last ${counted(left_out, unit.field)} are left out; narrow the period`] : [];
  return { span, unit, rows, others: tables.slice(1), command, partial: [...partial, ...cut] };
}

/**
 * @param {CountRow[]} rows
 * @param {"requests" | "errors"} figure
 */
const sum = (rows, figure) => rows.reduce((total, row) => total + (row[figure] ?? 0), 0);

/** @param {Span} span */
export function timeAxis(span) {
  const labels = ticks(span).map(({ share, label }) => withShare(element("span", {}, label), "left", share));
  return element("div", { class: "axis", "aria-hidden": "true" }, labels);
}

/** @param {Overview} overview */
export function drawHistogram({ span, unit, rows }) {
  if (rows.length === 0) return emptyState("No request matches. Widen the period, or take a condition away.");
  const figure = (/** @type {string} */ kind, /** @type {number} */ total, /** @type {string} */ noun) =>
    element(
      "span",
      { class: `legend ${kind}` },
      element("strong", {}, formatCount(total)),
      ` ${noun}${total === 1 ? "" : "s"}`,
    );
  const totals = [figure("requests", sum(rows, "requests"), "request"), figure("errors", sum(rows, "errors"), "error")];
  if (!span) return [element("div", { class: "totals" }, totals), emptyState("These events have no times.")];

  const since = Math.floor(span.since / unit.millis) * unit.millis;
  const bars = Math.ceil((span.until - since) / unit.millis);
  const timeOf = (/** @type {number} */ bar) => since + bar * unit.millis;
  const placed = rows.map((row) => /** @type {const} */ ([(Date.parse(row.value) - since) / unit.millis, row]));
  const byBar = new Map(placed.filter(([bar]) => bar >= 0 && bar < bars));
  const outside = sum(rows, "requests") - sum([...byBar.values()], "requests");

  const resting = `${formatPeriod(since, timeOf(bars))}, by ${unit.field}. Drag to zoom.`;
  const readout = element("span", { class: "readout", "aria-live": "polite" }, resting);
  const describe = (/** @type {number} */ bar) => {
    const { requests = 0, errors = 0, p50, p99 } = byBar.get(bar) ?? {};
    const latency = p50 && p99 ? `, p50 ${formatDuration(p50)}, p99 ${formatDuration(p99)}` : "";
    return `${formatTime(timeOf(bar))}: ${counted(requests, "request")}, ${counted(errors, "error")}${latency}`;
  };
  const chart = element(
    "div",
    {
      class: "chart",
      tabindex: 0,
      role: "application",
      "aria-label": "Requests over time. Arrow keys move, Shift extends, Enter zooms.",
    },
    plot("counts", bars, byBar, ["requests", "errors"], (most) =>
      `${formatCount(most)} a ${unit.field}`.replace("a hour", "an hour"),
    ),
    plot("latency", bars, byBar, ["p99", "p50"], (most) => `latency up to ${formatDuration(most)}`),
  );
  addBrush(chart, bars, {
    moved: (range) =>
      fill(
        readout,
        !range
          ? resting
          : range[0] === range[1]
            ? describe(range[0])
            : formatPeriod(timeOf(range[0]), timeOf(range[1] + 1)),
      ),
    chosen: ([first, last]) => zoomTo({ since: timeOf(first), until: timeOf(last + 1) }),
  });
  const latencies = ["p99", "p50"].map((name) => element("span", { class: `legend ${name}` }, name));
  return [
    element("div", { class: "totals" }, totals, latencies, readout),
    chart,
    timeAxis({ since, until: timeOf(bars) }),
    outside > 0 &&
      element(
        "p",
        { class: "remark" },
        `No bar has the ${counted(outside, "request")} that came in before this period, or at no known time.`,
      ),
  ];
}

/**
 * Bars of two figures, the second in front of the first.
 * @param {string} className
 * @param {number} bars
 * @param {Map<number, CountRow>} byBar
 * @param {["requests", "errors"] | ["p99", "p50"]} figures
 * @param {(most: number) => string} scaleLabel
 */
function plot(className, bars, byBar, figures, scaleLabel) {
  const most = Math.max(0, ...[...byBar.values()].map((row) => row[figures[0]] ?? 0));
  const width = Math.max(bars > 250 ? 1 : 0.82, bars / 900);
  const paths = figures.map((figure) => {
    // A single error must show beside a million requests.
    const outlines = [...byBar].map(([bar, { [figure]: value }]) =>
      value ? `M${bar + (1 - width) / 2} 100v-${Math.max((100 * value) / most, 2.5)}h${width}V100z` : "",
    );
    return svg("path", { class: figure, d: outlines.join("") });
  });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${bars} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
    ...paths,
  );
  return element(
    "div",
    { class: `plot ${className}` },
    element("span", { class: "scale" }, most > 0 && scaleLabel(most)),
    picture,
  );
}

/**
 * Lets the pointer and the keyboard choose a range of bars.
 * @param {HTMLElement} chart
 * @param {number} bars
 * @param {{ moved: (range: [number, number] | null) => void, chosen: (range: [number, number]) => void }} on
 */
function addBrush(chart, bars, on) {
  const brush = chart.appendChild(element("div", { class: "brush", hidden: true }));
  let [anchor, cursor, isDragging] = [0, 0, false];
  const range = () => /** @type {[number, number]} */ ([Math.min(anchor, cursor), Math.max(anchor, cursor)]);
  const move = (/** @type {number} */ bar, /** @type {boolean} */ extends_) => {
    cursor = Math.max(0, Math.min(bars - 1, bar));
    if (!extends_) anchor = cursor;
    const [first, last] = range();
    withShare(withShare(brush, "left", first / bars), "width", (last + 1 - first) / bars).hidden = false;
    on.moved(range());
  };
  const rest = () => {
    [brush.hidden, isDragging] = [true, false];
    on.moved(null);
  };
  const barAt = (/** @type {PointerEvent} */ { clientX }) => {
    const { left, width } = chart.getBoundingClientRect();
    return Math.floor(((clientX - left) / width) * bars);
  };
  chart.addEventListener("pointerdown", (press) => {
    if (press.button !== 0) return;
    chart.setPointerCapture(press.pointerId);
    isDragging = true;
    move(barAt(press), false);
  });
  chart.addEventListener("pointermove", (motion) => move(barAt(motion), isDragging));
  chart.addEventListener("pointerup", () => {
    if (isDragging) on.chosen(range());
    isDragging = false;
  });
  for (const end of ["pointerleave", "pointercancel", "blur"]) chart.addEventListener(end, rest);
  chart.addEventListener("keydown", (press) => {
    const bar = { ArrowLeft: cursor - 1, ArrowRight: cursor + 1, Home: 0, End: bars - 1 }[press.key];
    if (bar !== undefined) move(bar, press.shiftKey);
    else if (press.key === "Enter" && !brush.hidden) on.chosen(range());
    else if (press.key === "Escape") rest();
    else return;
    press.preventDefault();
  });
}
