// Links to the page of a caller, a credential, an address, an object or an event.

import { addressOf, changed } from "../address.js";
import { element } from "../dom.js";
import { rfc3339 } from "../format.js";

/** @import { Changes } from "../address.js" */
/** @import { Attributes, Child } from "../dom.js" */

/** The fields whose values have a page, and what the page calls them. */
export const PAGE_KINDS = new Map([
  ["user", "Caller"],
  ["credential", "Credential"],
  ["ip", "Address"],
]);

const DAY_MILLIS = 86_400_000;

/**
 * A link that changes a part of the address. Its target is worked out anew before each use, since
 * other parts may have changed while it stayed on the page.
 * @param {Changes} changes
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function changeLink(changes, attributes, ...children) {
  const link = element("a", { href: changed(changes), ...attributes }, ...children);
  for (const use of ["pointerdown", "click"])
    link.addEventListener(use, () => link.setAttribute("href", changed(changes)));
  return link;
}

/**
 * Service accounts' names are long and start alike, so lists show the account first, and then its namespace.
 * @param {string} user
 */
export const shortUser = (user) => user.replace(/^system:serviceaccount:([^:]+):([^:]+)$/, "$2 ($1)");

/**
 * @param {string} field One of `PAGE_KINDS`.
 * @param {string | null} value
 * @param {string | null} label
 */
export function pageLink(field, value, label = value) {
  if (!value) return field === "user" && element("span", { class: "muted" }, "(not authenticated)");
  return element("a", { href: addressOf("caller", { field, value }), title: value }, label);
}

/**
 * @param {{ resource: string, namespace: string, name: string }} object `resource` may have a subresource.
 * @param {Changes} more
 */
export function objectAddress({ resource, namespace, name }, more = {}) {
  const [plural] = resource.split("/");
  // The server authorises a request for a Namespace within that namespace, but the object is in none.
  return addressOf("object", {
    object: `${plural}/${name}`,
    namespace: plural === "namespaces" ? "" : namespace,
    ...more,
  });
}

/** @param {{ resource: string, namespace: string, name: string, uri: string }} request */
export function objectLink(request) {
  const { resource, namespace, name, uri } = request;
  if (!resource) return element("span", { title: uri }, uri);
  const path = [namespace, name].filter(Boolean).join("/");
  // The API group would leave no room for the name.
  const label = [element("span", { class: "muted" }, resource.replace(/\.[^/]+/, "")), ` ${path}`];
  if (name) return element("a", { href: objectAddress(request), title: `${resource} ${path}` }, label);
  return element("span", { title: uri }, label);
}

/**
 * The parameters that open the events of a request. Audit IDs are slow to search, so they say when
 * to look.
 * @param {string} id
 * @param {string | null} time That of any of its stages.
 * @param {string} received When it came in, if `time` is known to be its end.
 */
export function eventParameters(id, time, received = "") {
  const millis = Date.parse(time ?? "");
  if (Number.isNaN(millis)) return { event: id, from: null, to: null };
  const [start, reach] = [Date.parse(received), id ? DAY_MILLIS : 0];
  const [from, to] = start <= millis ? [start, millis] : [millis - reach, millis + reach];
  return { event: id, from: rfc3339(from), to: rfc3339(to + 1) };
}
