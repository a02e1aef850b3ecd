// Asks the server. The types here are those of the answers in `src/ui/api/`.

import { withChanges } from "./address.js";

/** @import { Changes } from "./address.js" */

/** @typedef {{ command?: string, partial: string[] }} Answer */
/** @typedef {{ events: number, share: number | null }} Progress */
/** @typedef {{ name: string, help: string }} Field */
/**
 * @typedef {object} Status
 * @property {string[]} inputs
 * @property {boolean} redacts
 * @property {Field[]} fields
 * @property {Progress | null} converting
 */
/**
 * @typedef {object} CountRow
 * @property {string} value That of the field that was counted by.
 * @property {number} requests
 * @property {number} [errors]
 * @property {number | null} [p50]
 * @property {number | null} [p99]
 * @property {string | null} [first]
 * @property {string | null} [last]
 */
/** @typedef {{ by?: string, measure?: string, sort?: string, top: number }} CountQuery */
/** @typedef {{ by: string, rows: CountRow[], left_out: number, command: string }} CountTable */
/**
 * @typedef {"time" | "received" | "user" | "impersonated" | "credential" | "ip" | "agent" | "verb" | "resource"
 *   | "namespace" | "name" | "code" | "duration" | "stage" | "uri" | "audit-id"} Column
 * @typedef {Record<Column, string>} RequestRow
 */
/**
 * @typedef {object} Alert
 * @property {string} id
 * @property {string | null} time
 * @property {string} rule
 * @property {string} severity
 * @property {string} message
 * @property {string} user
 * @property {string | null} ip
 * @property {string | null} agent
 * @property {string | null} credential
 * @property {string[]} context
 * @property {string[]} audit_ids
 * @property {string} [outcome]
 * @property {string} author
 */
/**
 * @typedef {object} Incident
 * @property {string} id
 * @property {string} severity
 * @property {string | null} first
 * @property {string | null} last
 * @property {[string, string] | null} period The time that has all its requests.
 * @property {string[]} users
 * @property {string} summary
 * @property {string} headline The summary without the callers.
 * @property {string[]} links
 * @property {string} command
 * @property {Alert[]} alerts
 * @property {number} alerts_left_out
 */
/** @typedef {{ user: string, credential: string | null, ip: string | null, rule: string }} RoutineKey */
/**
 * @typedef {object} FindingsParts
 * @property {Incident[]} incidents
 * @property {{ of: RoutineKey, count: number }[]} routine
 * @property {number} rules
 * @property {string[]} blind
 * @property {string | null} too_young_until
 * @typedef {Answer & FindingsParts} Findings
 */

const POLL_MILLIS = 150;

/** The latest so many counts are kept, so that the way back needs no query. */
const COUNTS_KEPT = 30;

/**
 * Aborting `signal` closes the connection, upon which the server cancels the query.
 * @param {string} route
 * @param {Changes} parameters
 * @param {AbortSignal | null} signal
 */
export async function request(route, parameters, signal) {
  const headers = { authorization: `Bearer ${localStorage.getItem("token") ?? ""}` };
  const reply = await fetch(`/api/${route}?${withChanges(parameters)}`, { headers, signal }).catch(() => {
    throw new Error("audit-proc does not answer. If it has ended, start it again and open the address that it prints.");
  });
  if (!reply.ok) throw new Error((await reply.text()) || reply.statusText);
  return reply;
}

/**
 * @template Result
 * @param {string} route
 * @param {Changes} parameters
 * @param {AbortSignal | null} signal
 * @returns {Promise<Result>}
 */
export const ask = async (route, parameters, signal) => (await request(route, parameters, signal)).json();

export const pause = () => new Promise((resume) => setTimeout(resume, POLL_MILLIS));

/**
 * Counts several tables in one pass over the events.
 * @param {CountQuery[]} queries
 * @param {Changes} selection
 * @param {AbortSignal | null} signal
 * @returns {Promise<Answer & { tables: CountTable[] }>}
 */
export async function count(queries, selection, signal) {
  const table = queries.map(({ by, measure, sort, top }) => [by, measure, sort, top].join("|"));
  const [key, { counts }] = [JSON.stringify([selection, table]), kept];
  const known = counts.get(key);
  if (known) return known;
  /** @type {Answer & { tables: CountTable[] }} */
  const answer = await ask("counts", { ...selection, table }, signal);
  for (const [index, counted] of answer.tables.entries()) {
    counted.by = queries[index]?.by ?? "";
    for (const row of counted.rows) row.value = Reflect.get(row, counted.by) ?? "";
  }
  counts.set(key, answer);
  for (const old of [...counts.keys()].slice(0, -COUNTS_KEPT)) counts.delete(old);
  return answer;
}

/** What is kept from one view to the next, until a refresh. */
const kept = {
  /** @type {Promise<[string, string] | null> | null} */
  extent: null,
  /** @type {Findings | null} */
  findings: null,
  /** @type {Map<string, Answer & { tables: CountTable[] }>} */
  counts: new Map(),
};

export function forgetAnswers() {
  Object.assign(kept, { extent: null, findings: null, counts: new Map() });
}

/** The first and the last time of all events, if any has one. */
export function extent() {
  kept.extent ??= ask("extent", {}, null).catch((error) => {
    kept.extent = null;
    throw error;
  });
  return kept.extent;
}

/**
 * Waits for the incidents. The server goes on looking for them when the page stops asking.
 * @param {AbortSignal} signal
 * @param {(progress: Progress | null) => void} report
 */
export async function findings(signal, report) {
  for (let isFirst = true; !kept.findings; isFirst = false) {
    /** @type {Findings | { is_running: true, progress: Progress | null }} */
    const answer = await ask("incidents", { refresh: isFirst ? "" : null }, signal);
    if ("is_running" in answer) {
      report(answer.progress);
      await pause();
    } else {
      kept.findings = answer;
    }
  }
  return kept.findings;
}
