// Builds elements. Event text is written by whoever calls the API server, so it only ever becomes
// a text node or the value of an attribute. The server's policy forbids every way to parse markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/** Characters that cannot be seen, or that reorder the text around them. */
export const HIDDEN = /[\p{Cc}\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]/gu;

/**
 * Spells out the hidden characters of a text, as the commands do on a terminal.
 * @param {string} text
 */
export function printable(text) {
  /** @type {Record<string, string>} */
  const named = { "\n": "\\n", "\t": "\\t", "\r": "\\r" };
  return text.replace(HIDDEN, (it) => named[it] ?? `\\u{${it.charCodeAt(0).toString(16)}}`);
}

/**
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  const all = document.createDocumentFragment();
  for (const child of children.flat()) {
    if (child) all.append(typeof child === "string" ? printable(child) : child);
  }
  parent.replaceChildren(all);
}

/**
 * @param {Element} target
 * @param {Attributes} attributes Those that are `false` or missing are left out.
 */
function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value || value === 0 || value === "") target.setAttribute(name, value === true ? "" : String(value));
  }
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  setAttributes(made, attributes);
  fill(made, ...children);
  return made;
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  setAttributes(made, attributes);
  fill(made, ...children);
  return made;
}

/**
 * @param {string} label
 * @param {(button: HTMLButtonElement) => void} action
 * @param {Attributes} attributes
 */
export function button(label, action, attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", () => action(made));
  return made;
}

/**
 * Text of several lines, such as YAML.
 * @param {string} text
 * @param {string} label
 */
export function codeBlock(text, label) {
  const block = element("pre", { tabindex: 0, role: "group", "aria-label": label });
  const lines = text.trimEnd().split("\n").map(printable);
  for (const line of lines) {
    const key = /^[\s-]*[\w./-]+:(?= |$)/.exec(line)?.[0] ?? "";
    if (key) block.append(element("span", { class: "key" }, key));
    block.append(`${line.slice(key.length)}\n`);
  }
  return block;
}

/**
 * @param {string[]} headings One that starts with `#` is over numbers.
 * @param {(Child | Child[])[][]} rows
 * @param {string} className
 */
export function table(headings, rows, className = "") {
  const classes = headings.map((heading) => heading.startsWith("#") && "number");
  const head = headings.map((text, at) => element("th", { scope: "col", class: classes[at] }, text.replace("#", "")));
  const body = rows.map((cells) =>
    element(
      "tr",
      {},
      cells.map((cell, at) => element("td", { class: classes[at] }, cell)),
    ),
  );
  return element(
    "table",
    { class: className },
    element("thead", {}, element("tr", {}, head)),
    element("tbody", {}, body),
  );
}

/**
 * A list of labelled values, without the pairs that have no value.
 * @param {[string, Child | Child[]][]} pairs
 */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => [value].flat().some(Boolean));
  const items = given.flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, value)]);
  return element("dl", { class: "facts" }, items);
}

/**
 * Places an element along its parent.
 * @template {HTMLElement} Placed
 * @param {Placed} placed
 * @param {"left" | "width"} property
 * @param {number} share From 0 to 1.
 */
export function withShare(placed, property, share) {
  placed.style[property] = `${100 * share}%`;
  return placed;
}
