// Times and numbers as text.

import { preferences } from "./preferences.js";

/** @typedef {{ since: number, until: number }} Span In milliseconds since 1970. */

export const zoneName = () => (preferences.zone === "local" ? "local time" : "UTC");

/**
 * What must be added to a time to get the clock of the chosen zone, in milliseconds.
 * @param {number} millis
 */
export const zoneOffset = (millis) =>
  preferences.zone === "local" ? -60_000 * new Date(millis).getTimezoneOffset() : 0;

/**
 * As in `2026-03-01 12:30:05`, in the chosen zone.
 * @param {string | number | null} time
 * @param {number} digits How many digits of the fraction to keep, if `time` is text.
 */
export function formatTime(time, digits = 0) {
  const millis = typeof time === "number" ? time : Date.parse(time ?? "");
  if (Number.isNaN(millis)) return "no time";
  const clock = new Date(millis + zoneOffset(millis)).toISOString().slice(0, -5).replace("T", " ");
  const fraction = digits > 0 && /\.\d+/.exec(String(time))?.[0].slice(0, digits + 1);
  return clock + (fraction || "");
}

/**
 * Reads what `formatTime` writes, or the start of it. Returns RFC 3339, or `null` if it is no time.
 * @param {string} text
 */
export function parseTime(text) {
  const parts = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d)?(\.\d{1,6})?)?(Z?)$/.exec(text.trim());
  if (!parts) return null;
  const [, date = "", minute = "00:00", second = ":00", fraction = "", zone] = parts;
  const millis = Date.parse(`${date}T${minute}${second}${zone || preferences.zone !== "local" ? "Z" : ""}`);
  // A browser would take the 30th of February for a day in March.
  if (Number.isNaN(millis) || !new Date(date).toISOString().startsWith(date)) return null;
  return `${new Date(millis).toISOString().slice(0, 19)}${fraction}Z`;
}

/** @param {number} millis */
export const rfc3339 = (millis) => new Date(millis).toISOString().replace(".000", "");

/**
 * @param {string | number | null} first
 * @param {string | number | null} last
 */
export function formatPeriod(first, last) {
  const [from, to] = [formatTime(first), formatTime(last)];
  const end = from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to;
  return `${from}${from === to ? "" : ` – ${end}`} ${zoneName()}`;
}

/** @param {number} count */
export const formatCount = (count) => count.toLocaleString("en-US");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 1) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

const TICK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];

/**
 * Round times within a span, each with its place from 0 to 1 and a label.
 * @param {Span} span
 */
export function ticks({ since, until }) {
  const [length, offset, day] = [until - since, zoneOffset(since), 86_400];
  const least = length / 7000;
  const step = 1000 * (TICK_STEPS.find((seconds) => seconds >= least) ?? day * Math.ceil(least / day));
  const all = [];
  for (let time = Math.ceil((since + offset) / step) * step - offset; time < until; time += step) {
    const text = formatTime(time);
    const isDay = step >= 1000 * day || text.endsWith("00:00:00");
    all.push({
      share: (time - since) / length,
      label: isDay ? text.slice(0, 10) : text.slice(11, step < 60_000 ? 19 : 16),
    });
  }
  return all;
}
