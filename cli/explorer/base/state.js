// The state of the page, which is all that the user has chosen, and its form in the URL's fragment. Users keep and mail
// such links, so the keys may not be renamed.

/** @typedef {number[] | null} Ids The ids of rows in a tree. `null` stands for the default that the page works out. */

/**
 * The state that the page opens with. An empty text or -1 leaves the choice to the page.
 *
 * Each of the panes `metric`, `call` and `system` has its selected rows under its own name, its expanded rows under
 * `…Open`, its value mode under `…Mode`, the order of its rows under `…Sort`, and perhaps its tab under `…View`.
 */
export const DEFAULTS = {
  tab: "",
  run: -1,
  /** The run that the ids in this state are of, if that is not `run`. The page then finds their like in `run`. */
  from: -1,
  model: "",
  theme: "",
  /** The profile that the value mode "External percent" refers to: an index into the references and then the runs. */
  against: -1,
  /** The pane that is shown if the window has room for only one. */
  pane: "call",
  /** The formulas of the derived metrics, with `;` between them. */
  derived: "",
  metric: /** @type {Ids} */ (null),
  metricOpen: /** @type {Ids} */ (null),
  metricMode: "absolute",
  metricSort: "profile",
  call: /** @type {Ids} */ (null),
  callOpen: /** @type {Ids} */ (null),
  callMode: "absolute",
  callSort: "value",
  callView: "tree",
  /** The selected rows of the flat list. Unless `call` is set, the call tree selects their call paths. */
  region: /** @type {Ids} */ (null),
  /** Whether the values in the flat list include what each region calls. */
  callees: false,
  /** The call paths that the user has folded into their callers. */
  hidden: /** @type {Ids} */ (null),
  /** Call paths with less than this percentage of the selected metric are folded into their callers too. */
  below: 0,
  shortNames: true,
  /** The call path that fills the width of the flame graph. */
  zoom: -1,
  system: /** @type {Ids} */ (null),
  systemOpen: /** @type {Ids} */ (null),
  systemMode: "absolute",
  systemSort: "profile",
  systemView: "tree",
  /** Whether the box plot covers only the locations that have visited the selected call paths. */
  visitors: false,
  /** The Cartesian topology that the heat map is laid out by. With -1 it shows ranks and threads. */
  topology: -1,
  /** What the communication matrix shows: 0 for messages, 1 for bytes and 2 for waiting. */
  pairs: -1,
  /** The path of the file in the source view, and the line that is marked in it. */
  file: "",
  line: -1,
  /** The excerpt that the timeline shows, how often its time is halved, and where its middle is as a share of it. */
  excerpt: 0,
  halvings: -1,
  middle: -1,
  /** The widths of the first two panes, in thousandths of all three together. */
  widths: /** @type {Ids} */ (null),
};

/** @typedef {typeof DEFAULTS} State */
/** @typedef {(changes: Partial<State>) => void} Update */

/** No tree of a profile has more nodes than this. The limit keeps a mistyped range in a link from hanging the page. */
const MAX_IDS = 12_000_000;

/**
 * Writes ids with their ranges, as in `1-3,7` for 1, 2, 3 and 7.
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

/**
 * Reads what `idsAsText` writes, and skips any part that makes no sense.
 * @param {string} text
 */
function idsFrom(text) {
  const ids = [];
  for (const part of text.split(",").filter((part) => /^\d+(-\d+)?$/.test(part))) {
    const [first, last = first] = part.split("-").map(Number);
    if (last < MAX_IDS && ids.length < MAX_IDS) for (let id = first; id <= last; id += 1) ids.push(id);
  }
  return ids;
}

/**
 * The URL's fragment for a state. It has only what differs from the defaults.
 * @param {State} state
 */
export function fragmentOf(state) {
  const defaults = /** @type {Record<string, unknown>} */ (DEFAULTS);
  const changed = Object.entries(state).filter(([key, value]) => value !== defaults[key]);
  const text = (/** @type {unknown} */ value) =>
    Array.isArray(value) ? idsAsText(value) : encodeURIComponent(String(value));
  return `#${changed.map(([key, value]) => `${key}=${text(value)}`).join("&")}`;
}

/**
 * The state that a URL's fragment stands for. Whatever cannot be read keeps its default.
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
 * Returns `wanted` if it is the value of one of the choices, and otherwise the value of the first.
 * @param {[string, string][]} choices
 * @param {string} wanted
 */
export function validChoice(choices, wanted) {
  return choices.some(([value]) => value === wanted) ? wanted : choices[0][0];
}
