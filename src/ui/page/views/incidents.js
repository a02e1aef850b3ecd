// Incidents: the stories that the alerts make, worst first.

import { addressOf } from "../address.js";
import { findings } from "../api.js";
import { quote } from "../conditions.js";
import { button, element, fill, table } from "../dom.js";
import { counted, formatPeriod } from "../format.js";
import { alertItem, blindSpots, severityBadge } from "../parts/alerts.js";
import { pageLink, shortUser } from "../parts/links.js";
import { commandLine, emptyState, panel, partialNotices } from "../parts/panel.js";
import { pageButton } from "../parts/save.js";
import { prepareExplore } from "./explore.js";

/** @import { Findings, Incident } from "../api.js" */

const LISTED_AT_ONCE = 100;

/** @param {Incident} incident */
const alertCount = (incident) => counted(incident.alerts.length + incident.alerts_left_out, "alert");

/** @param {Incident} incident */
function listItem(incident) {
  return element(
    "li",
    {},
    element(
      "a",
      { href: addressOf("incidents", { incident: incident.id }), "data-incident": incident.id },
      element(
        "span",
        { class: "details" },
        severityBadge(incident.severity),
        element("span", {}, alertCount(incident)),
      ),
      element("span", { class: "headline" }, incident.headline),
      element(
        "span",
        { class: "callers" },
        incident.users.map((user) => shortUser(user) || "(not authenticated)").join(", "),
      ),
      element("span", { class: "details" }, formatPeriod(incident.first, incident.last)),
    ),
  );
}

/** @param {Incident[]} incidents */
function drawList(incidents) {
  const list = element("ol", { class: "incident-list" });
  const listMore = () => {
    list.append(...incidents.slice(list.children.length).slice(0, LISTED_AT_ONCE).map(listItem));
    more.hidden = list.children.length === incidents.length;
  };
  const more = button("List more", listMore, { class: "again" });
  listMore();
  return element("div", { class: "scroller" }, list, more);
}

/**
 * Each caller, with the addresses, clients and credentials that its alerts name.
 * @param {Incident} incident
 */
function drawCast({ users, alerts }) {
  const rows = users.map((user) => {
    const each = (/** @type {"ip" | "agent" | "credential"} */ key) => {
      const values = new Set(alerts.filter((alert) => alert.user === user).map((alert) => alert[key]));
      const shown = (/** @type {string} */ value) => (key === "agent" ? value : pageLink(key, value));
      return [...values].map((value) => value && element("div", { title: value }, shown(value)));
    };
    return [pageLink("user", user, shortUser(user)), each("ip"), each("agent"), each("credential")];
  });
  return table(["Caller", "From", "Client", "Credential"], rows, "cast");
}

/**
 * The same requests as the incident's command selects.
 * @param {Incident} incident
 */
function requestsAddress({ users, period }) {
  const names = `(${users.map(quote).join(", ")})`;
  const where = `user in ${names} or impersonated in ${names}${users.includes("") ? " or not user exists" : ""}`;
  return addressOf("explore", { where, since: period?.[0], until: period?.[1] });
}

/**
 * @param {Incident} incident
 * @param {Findings} all
 * @returns {HTMLElement}
 */
function drawIncident(incident, all) {
  const notices = element("div");
  const whole = () =>
    element("div", { class: "stack" }, partialNotices(all.partial), blindSpots(all), drawIncident(incident, all));
  return element(
    "article",
    { class: "panel incident" },
    element(
      "header",
      {},
      severityBadge(incident.severity),
      element("span", { class: "state" }, `${formatPeriod(incident.first, incident.last)} · ${alertCount(incident)}`),
      element("a", { class: "button", href: requestsAddress(incident) }, "Explore its requests"),
      pageButton(`incident-${incident.id.slice(0, 8)}.html`, incident.summary, whole, notices),
    ),
    notices,
    element("h1", {}, incident.headline),
    incident.links.length > 0 &&
      element(
        "ul",
        { class: "handovers" },
        incident.links.map((link) => element("li", {}, `${link}.`)),
      ),
    element("h3", {}, "Who, and from where"),
    drawCast(incident),
    element("h3", {}, "Timeline"),
    element(
      "ol",
      { class: "timeline" },
      incident.alerts.map((alert) => alertItem(alert, incident)),
    ),
    incident.alerts_left_out > 0 &&
      partialNotices([`${counted(incident.alerts_left_out, "further alert")} of these rules are not listed.`]),
    commandLine(incident.command),
  );
}

/** @returns {import("../main.js").View} */
export function incidentsView() {
  const list = panel("Incidents, worst first", "incidents");
  const [notices, detail] = [element("div", { class: "stack" }), element("div")];
  let parameters = new URLSearchParams();
  /** @type {{ all: Findings, list: HTMLElement, incident?: Incident } | null} */
  let shown = null;

  function showChosen() {
    if (!shown) return;
    const { incidents, rules } = shown.all;
    const id = parameters.get("incident");
    const incident = id ? incidents.find((it) => it.id === id) : incidents[0];
    if (!incident) {
      const why = id
        ? "These inputs have no incident with this ID."
        : `None of the ${counted(rules, "rule")} raised an alert.`;
      fill(detail, element("div", { class: "panel" }, emptyState(why)));
    } else if (incident !== shown.incident) {
      fill(detail, drawIncident(incident, shown.all));
      scrollTo(0, 0);
    }
    shown.incident = incident;
    for (const link of shown.list.querySelectorAll("a"))
      link.ariaCurrent = String(link.dataset.incident === incident?.id);
    for (const item of detail.querySelectorAll("li"))
      item.ariaCurrent = item.dataset.alert === parameters.get("alert") ? "true" : null;
    detail.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  fill(
    detail,
    element("div", { class: "panel" }, emptyState("The rules are reading the events. The other views work meanwhile.")),
  );
  /** @type {typeof findings} */
  const load = (signal, report) => {
    prepareExplore(signal);
    return findings(signal, report).catch((error) => {
      fill(detail);
      throw error;
    });
  };
  return {
    root: element(
      "div",
      { class: "with-sidebar wide" },
      list.root,
      element("div", { class: "stack" }, notices, detail),
    ),
    update(now) {
      parameters = now;
      list.show("all", load, (all) => {
        shown = { all, list: all.incidents.length > 0 ? drawList(all.incidents) : emptyState("No incidents") };
        fill(notices, blindSpots(all));
        showChosen();
        return shown.list;
      });
      showChosen();
      return "Incidents";
    },
  };
}
