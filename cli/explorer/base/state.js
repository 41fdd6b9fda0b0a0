// All that the user has chosen, and its form in the URL's fragment.

/** @typedef {number[] | null} Ids `null` stands for the view that the page opens with. */

export const DEFAULTS = {
  tab: "",
  run: -1,
  model: "",
  theme: "",
  /** The profile of external percent. */
  against: -1,
  metric: /** @type {Ids} */ (null),
  metricOpen: /** @type {Ids} */ (null),
  metricMode: "absolute",
  metricSort: "profile",
  call: /** @type {Ids} */ (null),
  callOpen: /** @type {Ids} */ (null),
  callMode: "absolute",
  callSort: "value",
  callView: "tree",
  region: /** @type {Ids} */ (null),
  callees: false,
  hidden: /** @type {Ids} */ (null),
  /** In percent. */
  below: 0,
  shortNames: true,
  zoom: -1,
  system: /** @type {Ids} */ (null),
  systemOpen: /** @type {Ids} */ (null),
  systemMode: "absolute",
  systemSort: "profile",
  systemView: "tree",
  visitors: false,
  topology: -1,
  pairs: 1,
  /** Of the first two panes, in thousandths. */
  widths: /** @type {Ids} */ (null),
};

/** @typedef {typeof DEFAULTS} State */
/** @typedef {(changes: Partial<State>) => void} Update */

/** No tree of a profile has more. */
const MOST_IDS = 12_000_000;

/**
 * `1-3,7` for 1, 2, 3 and 7.
 * @param {number[]} ids
 */
function idsAsText(ids) {
  const parts = [];
  for (let first = 0, last = 0; first < ids.length; first = last += 1) {
    while (ids[last + 1] === ids[last] + 1) last += 1;
    parts.push(last > first ? `${ids[first]}-${ids[last]}` : ids[first]);
  }
  return parts.join(",");
}

/** @param {string} text */
function idsFrom(text) {
  const ids = [];
  for (const part of text.split(",").filter((part) => /^\d+(-\d+)?$/.test(part))) {
    const [first, last = first] = part.split("-").map(Number);
    if (last < MOST_IDS && ids.length < MOST_IDS) for (let id = first; id <= last; id += 1) ids.push(id);
  }
  return ids;
}

/** @param {State} state */
export function fragmentOf(state) {
  const defaults = /** @type {Record<string, unknown>} */ (DEFAULTS);
  const changed = Object.entries(state).filter(([key, value]) => value !== defaults[key]);
  const text = (/** @type {unknown} */ value) =>
    Array.isArray(value) ? idsAsText(value) : encodeURIComponent(String(value));
  return `#${changed.map(([key, value]) => `${key}=${text(value)}`).join("&")}`;
}

/**
 * What cannot be read keeps its default.
 * @param {string} fragment
 * @returns {State}
 */
export function stateOf(fragment) {
  const given = new URLSearchParams(fragment.slice(1));
  const entries = Object.entries(DEFAULTS).map(([key, usual]) => {
    const text = given.get(key);
    if (text === null) return [key, usual];
    if (typeof usual === "number") return [key, Number.isFinite(Number(text)) ? Number(text) : usual];
    if (typeof usual === "boolean") return [key, text === "true"];
    return [key, usual === null ? idsFrom(text) : text];
  });
  return Object.fromEntries(entries);
}

/**
 * `wanted` if it is among the choices, else the first of them.
 * @param {[string, string][]} choices
 * @param {string} wanted
 */
export function among(choices, wanted) {
  return choices.some(([value]) => value === wanted) ? wanted : choices[0][0];
}
