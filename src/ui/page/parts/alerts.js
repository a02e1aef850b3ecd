// Alerts as a timeline, and what the rules could not see.

import { addressOf } from "../address.js";
import { element } from "../dom.js";
import { counted, formatTime, zoneName } from "../format.js";
import { eventParameters, pageLink } from "./links.js";

/** @import { Alert, Findings, Incident } from "../api.js" */

/** @param {string} severity */
export const severityBadge = (severity) => element("span", { class: `badge ${severity}` }, severity);

/**
 * One step of a timeline. Its message leads to its place in its incident, with its event open.
 * @param {Alert} alert
 * @param {Incident} incident
 */
export function alertItem(alert, incident) {
  const event = eventParameters(alert.audit_ids.at(-1) ?? "", alert.time);
  const href = addressOf("incidents", { incident: incident.id, alert: alert.id, ...event });
  const [date, clock] = formatTime(alert.time).split(" ");
  const details = [
    alert.rule + (alert.author && alert.author !== "audit-proc" ? ` (by ${alert.author})` : ""),
    alert.outcome !== "succeeded" && alert.outcome,
    alert.audit_ids.length > 1 && counted(alert.audit_ids.length, "request"),
    pageLink("ip", alert.ip),
    alert.agent?.split(" ")[0],
    alert.credential && pageLink("credential", alert.credential, alert.credential.replace(/(=.{8}).+/, "$1…")),
  ];
  return element(
    "li",
    { class: `alert ${alert.severity}`, "data-alert": alert.id },
    element("time", { datetime: alert.time }, clock, element("small", {}, date)),
    element(
      "div",
      {},
      element("p", { class: "message" }, severityBadge(alert.severity), element("a", { href }, alert.message)),
      element(
        "p",
        { class: "details" },
        details.map((detail) => detail && element("span", {}, detail)),
      ),
      alert.context.map((sentence) => element("p", { class: "unusual" }, sentence)),
    ),
  );
}

/**
 * Says which rules were blind, so that a short list does not pass for calm.
 * @param {Findings} findings
 */
export function blindSpots({ blind, too_young_until }) {
  const young = `The baseline was too young to call anything new before ${formatTime(too_young_until)} ${zoneName()}.`;
  return [
    blind.length > 0 &&
      element(
        "p",
        { class: "notice partial" },
        element("strong", {}, `${counted(blind.length, "rule")} ${blind.length === 1 ? "was" : "were"} blind, `),
        `as requests were logged without their bodies: ${blind.join("; ")}.`,
      ),
    too_young_until && element("p", { class: "notice" }, young),
  ];
}
