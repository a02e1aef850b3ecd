// The drawer with a whole event and its stages. It opens over any view.

import { changed, go } from "../address.js";
import { ask } from "../api.js";
import { condition } from "../conditions.js";
import { button, codeBlock, element, facts, fill } from "../dom.js";
import { formatTime, zoneName } from "../format.js";
import { objectLink, pageLink } from "./links.js";
import { copyButton, emptyState, panel } from "./panel.js";
import { durationOf, statusBadge } from "./requests.js";

/** @import { Answer, RequestRow } from "../api.js" */
/** @typedef {{ cells: RequestRow, yaml: string, json: string }} Stage */

/** @param {Stage} stage */
function drawStage({ cells, yaml, json }) {
  const summary = facts([
    ["Time", `${formatTime(cells.time, 6)} ${zoneName()}`],
    ["Request", [element("strong", {}, `${cells.verb} `), objectLink(cells)]],
    ["Answer", [statusBadge(cells), ` ${durationOf(cells)}`]],
    ["Caller", pageLink("user", cells.user)],
    ["Acting as", cells.impersonated && pageLink("user", cells.impersonated)],
    ["Credential", pageLink("credential", cells.credential)],
    ["Address", pageLink("ip", cells.ip)],
    ["Client", cells.agent],
  ]);
  return [
    summary,
    element("h3", {}, "The whole event", copyButton(json, "Copy as JSON")),
    codeBlock(yaml, "The whole event"),
  ];
}

/** @param {Answer & { stages: Stage[] }} answer */
function drawStages({ stages }) {
  if (stages.length === 0)
    return emptyState("No event with this audit ID is among those that were selected at the start.");
  const content = element("div", { class: "stage" });
  const tabs = stages.map((stage) =>
    button(stage.cells.stage || "No stage", (pressed) => {
      for (const tab of tabs) tab.setAttribute("aria-pressed", String(tab === pressed));
      fill(content, drawStage(stage));
    }),
  );
  tabs.at(-1)?.click();
  return [element("div", { class: "stages", role: "group", "aria-label": "Stages" }, tabs), content];
}

/** @returns {import("../main.js").View} */
export function eventDrawer() {
  const close = () => go(changed({ event: null, from: null, to: null, alert: null }));
  const closer = button("Close", close);
  const event = panel("Event", "event", closer);
  const root = element("aside", { class: "drawer", hidden: true }, event.root);
  root.addEventListener("keydown", ({ key }) => key === "Escape" && close());
  /** @type {Element | null} */
  let opener = null;
  return {
    root,
    update(parameters) {
      const id = parameters.get("event");
      if (id === null) {
        if (!root.hidden && opener instanceof HTMLElement) opener.focus();
        root.hidden = true;
        return "";
      }
      if (!root.contains(document.activeElement)) opener = document.activeElement;
      root.hidden = false;
      closer.focus();
      const query = { where: condition("audit-id", id), since: parameters.get("from"), until: parameters.get("to") };
      event.show(query, (signal) => ask("stages", query, signal), drawStages);
      return id;
    },
  };
}
