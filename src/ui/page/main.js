// Starts the page, and shows the view that the address names.

import { addressOf, go, here, takeToken } from "./address.js";
import { ask, forgetAnswers, pause } from "./api.js";
import { element, fill } from "./dom.js";
import { eventDrawer } from "./parts/event.js";
import { cancelPanels, failure, progressBar } from "./parts/panel.js";
import { bindPreference, preferences } from "./preferences.js";
import { callerView } from "./views/caller.js";
import { exploreView } from "./views/explore.js";
import { incidentsView } from "./views/incidents.js";
import { objectView } from "./views/object.js";
import { objectsView } from "./views/objects.js";

/** @import { Status } from "./api.js" */
/**
 * @typedef {object} View
 * @property {HTMLElement} root
 * @property {(parameters: URLSearchParams) => string} update Follows the address, and returns the title.
 */

/** @type {Map<string, (status: Status) => View>} */
const VIEWS = new Map([
  ["incidents", incidentsView],
  ["explore", exploreView],
  ["caller", callerView],
  ["objects", objectsView],
  ["object", objectView],
]);
const TABS = { incidents: "Incidents", explore: "Explore", objects: "Objects" };

const part = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {Status | null} */
let status = null;
/** @type {{ name: string, view: View, drawer: View } | null} */
let shown = null;

function show() {
  const parameters = here();
  const name = parameters.get("view") ?? "incidents";
  const tabs = Object.entries(TABS).map(([view, label]) =>
    element("a", { href: addressOf(view), "aria-current": view.startsWith(name) && "page" }, label),
  );
  fill(part("views"), tabs);
  if (!status) return;
  if (shown?.name !== name) {
    cancelPanels();
    const view = VIEWS.get(name)?.(status);
    if (!view) {
      shown = null;
      return fill(part("view"), failure("This address names no view. Choose one above."));
    }
    if (shown) part("view").focus();
    shown = { name, view, drawer: eventDrawer() };
    fill(part("view"), view.root, shown.drawer.root);
    scrollTo(0, 0);
  }
  document.title = `${shown.view.update(parameters)} · audit-proc`;
  shown.drawer.update(parameters);
}

function redraw() {
  shown = null;
  show();
}

/** Waits until the logs are converted. */
async function start() {
  forgetAnswers();
  show();
  try {
    for (;;) {
      /** @type {Status} */
      const now = await ask("status", {}, null);
      const inputs = element("code", { title: now.inputs.join(" ") }, now.inputs.join(" "));
      fill(part("inputs"), inputs, !now.redacts && element("span", { class: "badge high" }, "not redacted"));
      if (!now.converting) {
        status = now;
        return redraw();
      }
      const title = element("h1", {}, "Converting the logs");
      const why = element("p", {}, "This is done once, into a private temporary dataset, so that each view is quick.");
      fill(part("view"), element("div", { class: "splash" }, title, why, progressBar(now.converting)));
      await pause();
    }
  } catch (error) {
    [status, shown] = [null, null];
    fill(part("view"), element("div", { class: "splash" }, element("h1", {}, "Nothing can be shown"), failure(error)));
  }
}

function applyTheme() {
  document.documentElement.dataset.theme = preferences.theme;
}

// A plain click on a link stays within the page. All others are the browser's.
addEventListener("click", (click) => {
  const address = click.target instanceof Element ? click.target.closest("a")?.getAttribute("href") : null;
  const isPlain = !(click.ctrlKey || click.metaKey || click.shiftKey || click.altKey || click.defaultPrevented);
  if (address?.startsWith("/?") && isPlain) {
    click.preventDefault();
    go(address);
  }
});
addEventListener("popstate", () => (takeToken() ? start() : show()));
part("refresh").addEventListener("click", start);
bindPreference("zone", redraw);
bindPreference("theme", applyTheme);
applyTheme();
takeToken();
start();
