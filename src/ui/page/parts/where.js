// The box for a condition of `--where`. It completes the names of fields, and the server checks it.

import { select } from "../address.js";
import { ask } from "../api.js";
import { element, fill } from "../dom.js";

/** @import { Field } from "../api.js" */

const MAX_SUGGESTIONS = 8;

/** @param {Field[]} fields */
export function whereBox(fields) {
  const input = element("input", {
    id: "where",
    type: "text",
    role: "combobox",
    placeholder: "A condition, such as: verb = delete and not user startswith system:",
    autocomplete: "off",
    spellcheck: "false",
    "aria-autocomplete": "list",
    "aria-expanded": "false",
    "aria-controls": "where-fields",
    "aria-describedby": "where-error",
  });
  const list = element("ul", { id: "where-fields", role: "listbox", "aria-label": "Fields", hidden: true });
  const error = element("p", { id: "where-error", role: "alert" });
  const submit = element("button", { type: "submit", class: "primary" }, "Apply");
  const box = element("div", { class: "box" }, element("label", { for: "where" }, "--where"), input, list);
  const root = element("form", { class: "where" }, box, submit, error);
  /** @type {Field[]} */
  let offered = [];
  let [active, applied] = [-1, ""];

  /** The word before the caret, if a field may stand there. */
  const typedName = () =>
    /(?:^|\(|\b(?:and|or|not)\s)\s*([\w.-]+)$/.exec(input.value.slice(0, input.selectionStart ?? 0))?.[1] ?? "";

  /** @param {Field[]} suggestions */
  function offer(suggestions, chosen = -1) {
    [offered, active] = [suggestions, chosen];
    const options = offered.map((field, index) => {
      const attributes = { id: `where-field-${index}`, role: "option", "aria-selected": String(index === active) };
      const option = element(
        "li",
        attributes,
        element("code", {}, field.name),
        element("span", {}, field.help.replaceAll("`", "")),
      );
      option.addEventListener("mousedown", (press) => {
        press.preventDefault();
        complete(field);
      });
      return option;
    });
    fill(list, options);
    list.hidden = offered.length === 0;
    input.setAttribute("aria-expanded", String(!list.hidden));
    input.setAttribute("aria-activedescendant", options[active]?.id ?? "");
  }

  /** @param {Field} field */
  function complete(field) {
    const caret = input.selectionStart ?? 0;
    input.setRangeText(`${field.name} `, caret - typedName().length, caret, "end");
    offer([]);
  }

  function showError(cause = "") {
    fill(error, cause);
    input.setAttribute("aria-invalid", String(cause !== ""));
  }

  input.addEventListener("input", () => {
    const typed = typedName().toLowerCase();
    const place = (/** @type {Field} */ field) => field.name.toLowerCase().indexOf(typed);
    const fitting = fields
      .filter((field) => typed && place(field) >= 0)
      .sort((one, other) => place(one) - place(other));
    offer(fitting.slice(0, MAX_SUGGESTIONS));
  });
  input.addEventListener("blur", () => offer([]));
  input.addEventListener("keydown", (press) => {
    const chosen = offered[press.key === "Tab" && !press.shiftKey ? Math.max(active, 0) : active];
    if (offered.length === 0) return;
    if (press.key === "ArrowDown") offer(offered, (active + 1) % offered.length);
    else if (press.key === "ArrowUp") offer(offered, (active < 1 ? offered.length : active) - 1);
    else if (press.key === "Escape") offer([]);
    else if (chosen && ["Tab", "Enter"].includes(press.key)) complete(chosen);
    else return;
    press.preventDefault();
  });
  root.addEventListener("submit", async (submission) => {
    submission.preventDefault();
    offer([]);
    const where = input.value.trim() || null;
    try {
      await ask("check", { where }, null);
      showError();
      if (root.isConnected) select({ where });
    } catch (refusal) {
      showError(/** @type {Error} */ (refusal).message.replace(/^--where "(?:[^"\\]|\\.)*": /, ""));
    }
  });
  return {
    root,
    /** What is being typed stays, unless the address has another condition now. @param {string} where */
    update(where) {
      if (where === applied) return;
      input.value = applied = where;
      showError();
    },
  };
}
