// Links from anywhere in the page to a selection in the tab Explorer, and the context that all tabs are drawn from.

/** @import { State, Update } from "../base/state.js" */
/** @import { Run } from "../data/run.js" */
/** @import { Index, Place } from "../data/types.js" */
import { html } from "../base/dom.js";
import { distinctPaths } from "../base/names.js";
import { seconds } from "../base/format.js";
import { DEFAULTS, fragmentOf } from "../base/state.js";
import { COMBINE } from "../data/forest.js";
import { METRIC } from "../data/metric-names.js";

/**
 * What each view is drawn from.
 * @typedef {object} Context
 * @property {Index} index
 * @property {number} number The index of the run that is shown.
 * @property {Run} run
 * @property {string} model
 * @property {State} state
 * @property {Update} update
 */

/**
 * What a link selects in the three panes.
 * @typedef {object} LinkTarget
 * @property {string[]} metrics Unique names. The first metric that has a value in the call path is selected.
 * @property {string[]} [path] The names along a call path. Without them, the page's whole focus is selected.
 * @property {boolean} [withCallees] Whether the path is collapsed. Otherwise it is expanded, and shows its own value.
 * @property {number[]} [ranks] The ranks to select in the system tree.
 */

/**
 * The URL's fragment that opens the tab Explorer with this selection. The run, the theme and the like stay as they are.
 * @param {Context} context
 * @param {LinkTarget} place
 */
export function fragmentAt({ run, state }, { metrics, path, withCallees, ranks = [] }) {
  const { theme, model, against, shortNames, widths, derived } = state;
  // The last name of a hot spot may be that of a library, which is no call path.
  const named =
    path && [path, path.slice(0, -1)].map((names) => run.callsNamed(names)).find(({ length }) => length > 0);
  const calls = named ?? [...run.description.covered];
  const isOwn = Boolean(named) && !withCallees;
  const counted = isOwn ? calls : calls.flatMap((call) => run.callTree.subtree(call));
  const known = metrics.flatMap((name) => run.metricNamed(name) ?? []);
  const hasValue = (/** @type {number} */ metric) => counted.some((call) => run.byCall[metric][call] !== 0);
  const metric = known.find(hasValue) ?? known.at(-1) ?? run.metricNamed(METRIC.time) ?? 0;
  // The tree scrolls to the last selected call path, which is to be the largest.
  const sizes =
    isOwn || calls.length === 1 ? run.byCall[metric] : run.callTree.summedUp(run.byCall[metric], COMBINE.sum);
  calls.sort((a, b) => sizes[a] - sizes[b]);
  const open = new Set(calls.flatMap((call) => run.callTree.path(call)));
  if (!isOwn) for (const call of calls) open.delete(call);
  const { groups, nodes } = run.description;
  const { forest, openAtFirst } = run.system;
  const wanted = new Set(ranks);
  /** @type {number[]} */
  const places = [];
  if (wanted.size > 0) groups.forEach(({ rank }, at) => wanted.has(rank) && places.push(nodes.length + at));
  const shown = places.filter((id) => forest.has(id));
  return fragmentOf({
    ...DEFAULTS,
    ...{ run: state.run, theme, model, against, shortNames, widths, derived },
    tab: "explorer",
    metric: [metric],
    metricOpen: run.metricTree.openedTo([], metric),
    call: calls,
    callOpen: [...open].sort((a, b) => a - b),
    system: shown.length > 0 ? shown : null,
    systemOpen: shown.length > 0 ? shown.reduce((open, id) => forest.openedTo(open, id), openAtFirst) : null,
  });
}

/**
 * A name that may wrap after each of its scopes.
 * @param {string} name
 */
function breakable(name) {
  return name.split(/(?<=::)/).flatMap((part, at) => (at > 0 ? [html("wbr"), part] : [part]));
}

/**
 * A list of call paths with their times, each a link. A path shows its last functions, and those that tell it from the
 * others. It wraps between two names, so that nothing is cut off.
 * @param {Context} context
 * @param {(Place & {withCallees?: boolean})[]} entries
 * @param {LinkTarget} place What the links select besides their paths.
 */
export function pathList(context, entries, place) {
  const labels = distinctPaths(
    entries.map(({ path }) => path),
    entries.map((entry) => entry.function),
  );
  const items = entries.map(({ path, time, merged = 1, withCallees = place.withCallees }, at) => {
    const frames = labels[at].flatMap((name, depth, names) => {
      const text = `${names[depth - 1] === "…" ? "… › " : ""}${name}`;
      if (name === "…") return [];
      return depth === names.length - 1
        ? [html("b", {}, breakable(text))]
        : [html("span", {}, breakable(`${text} ›`)), " "];
    });
    const link = html(
      "a",
      { href: fragmentAt(context, { ...place, path, withCallees }), "data-tip": path.join(" › ") },
      frames,
    );
    return html(
      "li",
      {},
      html("span", { class: "figure" }, seconds(time)),
      html("span", {}, link, merged > 1 && html("small", {}, ` ${merged} call paths`)),
    );
  });
  return items.length > 0 && html("ul", { class: "paths" }, items);
}

/**
 * The changes to the state that show another run, with the same selections.
 * @param {Context} context
 * @param {number} run
 * @returns {Partial<State>}
 */
export function otherRun({ number }, run) {
  return { run, from: run === number ? -1 : number };
}
