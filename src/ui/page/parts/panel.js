// A titled part of a view that shows one answer. It has the states that all answers share: loading,
// failed and partial, and the command that gives the same.

import { button, element, fill, printable } from "../dom.js";
import { counted } from "../format.js";

/** @import { Answer, Progress } from "../api.js" */
/** @import { Child } from "../dom.js" */

/** An old answer is dimmed only if the new one takes this long, so that a quick one does not flicker. */
const DIM_AFTER_MILLIS = 500;

/** Aborted when the view is left. */
let viewLifetime = new AbortController();

export function cancelPanels() {
  viewLifetime.abort();
  viewLifetime = new AbortController();
}

/** @param {unknown} error */
export const failure = (error) =>
  element("p", { class: "notice failed", role: "alert" }, error instanceof Error ? error.message : String(error));

/** @param {string} text */
export const emptyState = (text) => element("p", { class: "empty" }, text);

/** @param {string[]} remarks */
export const partialNotices = (remarks) =>
  remarks.map((remark) => element("p", { class: "notice partial" }, element("strong", {}, "Partial answer. "), remark));

/** @param {Progress | null} progress */
export function progressBar(progress) {
  const bar = element("progress", { "aria-label": "Progress", value: progress?.share });
  const state = progress?.share === 1 ? "Finishing" : "Reading";
  const text = progress ? `${state}: ${counted(progress.events, "event")} so far` : "Starting";
  return element("div", { class: "progress" }, bar, element("span", {}, text));
}

/**
 * @param {string} text
 * @param {string} label
 */
export function copyButton(text, label = "Copy") {
  return button(label, async (pressed) => {
    pressed.textContent = await navigator.clipboard.writeText(text).then(
      () => "Copied",
      () => "The browser refuses to copy",
    );
    pressed.addEventListener("blur", () => fill(pressed, label), { once: true });
  });
}

/** @param {string} command */
export const commandLine = (command) =>
  element("div", { class: "command" }, element("code", {}, command), copyButton(printable(command)));

/** @param {{ command: string }[]} tables */
export const foldedCommands = (tables) =>
  element(
    "details",
    {},
    element("summary", {}, tables.length > 1 ? "Commands" : "Command"),
    tables.map(({ command }) => commandLine(command)),
  );

/**
 * @param {string} title
 * @param {string} className
 * @param {Child[]} tools What stands beside the title.
 */
export function panel(title, className, ...tools) {
  const state = element("span", { class: "state", role: "status" });
  const body = element("div", { class: "body" });
  const header = element("header", {}, element("h2", {}, title), state, tools);
  const root = element("section", { class: `panel ${className}`, "aria-label": title }, header, body);
  let [shownKey, running] = ["", new AbortController()];

  /**
   * Loads an answer and draws it, unless `query` is as it was. The older query is cancelled, and its
   * answer stays in view, dimmed, until the new one is there.
   * @template {Answer} Loaded
   * @param {unknown} query
   * @param {(signal: AbortSignal, report: (progress: Progress | null) => void) => Promise<Loaded>} load
   * @param {(answer: Loaded) => Child | Child[]} draw
   */
  async function show(query, load, draw) {
    if (JSON.stringify(query) === shownKey) return;
    shownKey = JSON.stringify(query);
    running.abort();
    running = new AbortController();
    const signal = AbortSignal.any([running.signal, viewLifetime.signal]);
    root.setAttribute("aria-busy", "true");
    fill(state, "Loading…");
    const dimming = setTimeout(() => body.classList.add("outdated"), DIM_AFTER_MILLIS);
    const report = (/** @type {Progress | null} */ progress) => {
      clearTimeout(dimming);
      body.classList.remove("outdated");
      fill(body, progressBar(progress));
    };
    /** @type {(Child | Child[])[]} */
    let content;
    try {
      const answer = await load(signal, report);
      content = [partialNotices(answer.partial), draw(answer), answer.command && commandLine(answer.command)];
    } catch (error) {
      const again = () => {
        shownKey = "";
        show(query, load, draw);
      };
      content = [failure(error), button("Try again", again, { class: "again" })];
    }
    clearTimeout(dimming);
    if (signal.aborted) return;
    body.classList.remove("outdated");
    // The keyboard's place outlasts the redrawing: on the same control, or else in this panel.
    const focused = body.contains(document.activeElement) && document.activeElement;
    fill(body, ...content);
    fill(state);
    root.removeAttribute("aria-busy");
    if (focused) {
      const name = (/** @type {Element} */ it) => it.getAttribute("aria-label") ?? it.textContent;
      const same = [...body.querySelectorAll("a, button, [tabindex]")].find((it) => name(it) === name(focused));
      root.tabIndex = -1;
      (same instanceof HTMLElement ? same : root).focus({ preventScroll: true });
    }
  }
  return { root, show };
}

/** @typedef {ReturnType<typeof panel>} Panel */
