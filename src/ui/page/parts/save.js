// Saves a selection as CSV or JSON, and an incident as one HTML file.

import { request } from "../api.js";
import { button, element, fill } from "../dom.js";
import { failure, partialNotices } from "./panel.js";

/** @import { Selection } from "../conditions.js" */

/**
 * @param {Blob} content
 * @param {string} name
 */
function save(content, name) {
  const href = URL.createObjectURL(content);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * A button that says while it works, and cancels on a second press.
 * @param {string} label
 * @param {HTMLElement} notices Gets what has gone wrong.
 * @param {(signal: AbortSignal) => Promise<string[]>} work Returns what the file lacks.
 */
function savingButton(label, notices, work) {
  /** @type {AbortController | null} */
  let running = null;
  return button(label, async (pressed) => {
    if (running) return running.abort();
    running = new AbortController();
    const { signal } = running;
    fill(pressed, "Saving… (cancel)");
    fill(notices, await work(signal).then(partialNotices, (error) => !signal.aborted && failure(error)));
    fill(pressed, label);
    running = null;
  });
}

/**
 * @param {() => Selection} selection
 * @param {HTMLElement} notices
 */
export function selectionButtons(selection, notices) {
  return Object.entries({ csv: "events.csv", json: "events.jsonl" }).map(([format, name]) =>
    savingButton(`Save ${format.toUpperCase()}`, notices, async (signal) => {
      const reply = await request("download", { ...selection(), format }, signal);
      save(await reply.blob(), name);
      return decodeURIComponent(reply.headers.get("x-partial") ?? "")
        .split("\n")
        .filter(Boolean);
    }),
  );
}

/**
 * The file has the page's styles, and no script, link or token.
 * @param {string} name
 * @param {string} title
 * @param {() => HTMLElement} draw Makes the content anew.
 * @param {HTMLElement} notices
 */
export function pageButton(name, title, draw, notices) {
  return savingButton("Save as HTML", notices, async () => {
    const content = draw();
    for (const control of content.querySelectorAll("button, .button")) control.remove();
    for (const link of content.querySelectorAll("a")) link.removeAttribute("href");
    const styles = [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules]).map((rule) => rule.cssText);
    const parts = [
      '<!doctype html><html lang="en"><meta charset="utf-8">',
      `<meta http-equiv="content-security-policy" content="default-src 'none'; style-src 'unsafe-inline'">`,
      element("title", {}, title).outerHTML,
      `<style>${styles.join("\n")}</style>`,
      element("main", { class: "saved" }, content).outerHTML,
    ];
    save(new Blob(parts, { type: "text/html" }), name);
    return [];
  });
}
