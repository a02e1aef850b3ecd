// Explore: a histogram, facets, a condition and the requests that match.

import { here } from "../address.js";
import { selectionOf } from "../conditions.js";
import { element, fill } from "../dom.js";
import { choiceChips, drawFacets, facetQueries } from "../parts/facets.js";
import { drawHistogram, loadOverview } from "../parts/histogram.js";
import { panel } from "../parts/panel.js";
import { periodControls } from "../parts/period.js";
import { showRequests } from "../parts/requests.js";
import { selectionButtons } from "../parts/save.js";
import { whereBox } from "../parts/where.js";

/** @import { Status } from "../api.js" */
/** @import { Overview } from "../parts/histogram.js" */

/**
 * Counts what Explore opens with. A failure is left for Explore itself to show.
 * @param {AbortSignal} signal
 */
export function prepareExplore(signal) {
  const parameters = new URLSearchParams();
  loadOverview(selectionOf(parameters), facetQueries(parameters), signal).catch(() => {});
}

/**
 * @param {Status} status
 * @returns {import("../main.js").View}
 */
export function exploreView(status) {
  const [where, period] = [whereBox(status.fields), periodControls()];
  const [chips, notices] = [element("div", { class: "chips" }), element("div")];
  const facets = panel("Facets", "facets");
  const histogram = panel("Over time", "histogram", period.root);
  const requests = panel("Requests", "", ...selectionButtons(() => selectionOf(here()), notices));
  const results = element("div", { class: "stack" }, where.root, chips, histogram.root, notices, requests.root);
  return {
    root: element(
      "div",
      { class: "with-sidebar" },
      element("h1", { class: "unseen" }, "Explore"),
      facets.root,
      results,
    ),
    update(parameters) {
      const [selection, queries] = [selectionOf(parameters), facetQueries(parameters)];
      where.update(parameters.get("where") ?? "");
      period.update();
      fill(chips, choiceChips(parameters));

      /** @type {Promise<Overview> | null} */
      let loading = null;
      // Both panels show one answer.
      const load = (/** @type {AbortSignal} */ signal) => {
        loading ??= loadOverview(selection, queries, signal).finally(() => {
          loading = null;
        });
        return loading;
      };
      histogram.show([selection, queries], load, drawHistogram);
      facets.show(
        [selection, queries],
        async (signal) => ({ tables: (await load(signal)).others, partial: [] }),
        ({ tables }) => drawFacets(tables),
      );
      showRequests(requests, selection, parameters.getAll("after"));
      return "Explore";
    },
  };
}
