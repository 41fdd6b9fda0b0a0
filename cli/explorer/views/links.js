// Links from anywhere in the page to a selection in the tab Explorer, and the context that all tabs are drawn from.

/** @import { State, Update } from "../base/state.js" */
/** @import { Run } from "../data/run.js" */
/** @import { Index } from "../data/types.js" */
import { html } from "../base/dom.js";
import { distinctPaths } from "../base/names.js";
import { seconds } from "../base/format.js";
import { DEFAULTS, fragmentOf } from "../base/state.js";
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

/** @type {number[]} */
const NONE = [];

/**
 * The URL's fragment that opens the tab Explorer with this selection. The run, the theme and the like stay as they are.
 * @param {Context} context
 * @param {LinkTarget} place
 */
export function fragmentAt({ run, state }, { metrics, path, withCallees, ranks = [] }) {
  const { theme, model, against, shortNames, widths, derived } = state;
  const call = path && run.callNamed(path);
  const calls = call === undefined ? run.description.covered : [call];
  const isOwn = call !== undefined && !withCallees;
  const counted = isOwn ? calls : calls.flatMap((call) => run.callTree.subtree(call));
  const known = metrics.flatMap((name) => run.metricNamed(name) ?? []);
  const hasValue = (/** @type {number} */ metric) => counted.some((call) => run.byCall[metric][call] !== 0);
  const metric = known.find(hasValue) ?? known.at(-1) ?? run.metricNamed(METRIC.time) ?? 0;
  const { groups, nodes } = run.description;
  const { forest, openAtFirst } = run.system;
  const places = groups.flatMap(({ rank }, at) => (ranks.includes(rank) ? [nodes.length + at] : []));
  const shown = places.filter((id) => forest.has(id));
  return fragmentOf({
    ...DEFAULTS,
    ...{ run: state.run, theme, model, against, shortNames, widths, derived },
    tab: "explorer",
    metric: [metric],
    metricOpen: run.metricTree.openedTo([], metric),
    call: calls,
    callOpen: isOwn ? run.callTree.path(call) : calls.reduce((open, id) => run.callTree.openedTo(open, id), NONE),
    system: shown.length > 0 ? shown : null,
    systemOpen: shown.length > 0 ? shown.reduce((open, id) => forest.openedTo(open, id), openAtFirst) : null,
  });
}

/**
 * A list of call paths with their times, each a link. A path shows its last functions, and those that tell it from the
 * others. It wraps between two names, so that nothing is cut off.
 * @param {Context} context
 * @param {{path: string[], time: number}[]} entries
 * @param {LinkTarget} place What the links select besides their paths.
 */
export function pathList(context, entries, place) {
  const labels = distinctPaths(entries.map(({ path }) => path));
  const items = entries.map(({ path, time }, at) => {
    const frames = labels[at].flatMap((name, depth, { length }) =>
      depth === length - 1 ? [html("b", {}, name)] : [html("span", {}, `${name} ›`), " "],
    );
    const link = html("a", { href: fragmentAt(context, { ...place, path }), "data-tip": path.join(" › ") }, frames);
    return html("li", {}, html("span", { class: "figure" }, seconds(time)), link);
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
