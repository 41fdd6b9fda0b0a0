// Links from anywhere in the page to a place in the explorer.

/** @import { State, Update } from "../base/state.js" */
/** @import { Run } from "../data/run.js" */
/** @import { Index } from "../data/types.js" */
import { html } from "../base/dom.js";
import { shortPath } from "../base/names.js";
import { DEFAULTS, fragmentOf } from "../base/state.js";

/**
 * What each view is drawn from.
 * @typedef {object} Context
 * @property {Index} index
 * @property {number} number Of the run that is shown.
 * @property {Run} run
 * @property {string} model
 * @property {State} state
 * @property {Update} update
 */

/**
 * @typedef {object} Place
 * @property {string[]} metrics The first that has a value there is selected.
 * @property {string[]} [path] Without one, the whole call tree is selected.
 * @property {boolean} [withCallees] Otherwise the path is expanded, and so shows its own value.
 * @property {number[]} [ranks]
 */

/**
 * @param {Context} context
 * @param {Place} place
 */
export function fragmentAt({ run, state }, { metrics, path, withCallees, ranks = [] }) {
  const { theme, model, against, shortNames, widths } = state;
  const call = path && run.callNamed(path);
  const calls = call === undefined ? run.callTree.roots : [call];
  const isOwn = call !== undefined && !withCallees;
  const counted = isOwn ? calls : calls.flatMap((call) => run.callTree.subtree(call));
  const known = metrics.flatMap((name) => run.metricNamed(name) ?? []);
  const hasValue = (/** @type {number} */ metric) => counted.some((call) => run.byCall[metric][call] !== 0);
  const metric = known.find(hasValue) ?? known.at(-1) ?? run.metricNamed("time") ?? 0;
  const { groups, nodes } = run.description;
  const { forest, openAtFirst } = run.system;
  const places = groups.flatMap(({ rank }, at) => (ranks.includes(rank) ? [nodes.length + at] : []));
  const shown = places.filter((id) => forest.has(id));
  return fragmentOf({
    ...DEFAULTS,
    ...{ run: state.run, theme, model, against, shortNames, widths },
    tab: "explorer",
    metric: [metric],
    metricOpen: run.metricTree.openedTo([], metric),
    call: calls,
    callOpen: isOwn ? run.callTree.path(call) : run.callTree.openedTo([], calls[0]),
    system: shown.length > 0 ? shown : null,
    systemOpen: shown.length > 0 ? shown.reduce((open, id) => forest.openedTo(open, id), openAtFirst) : null,
  });
}

/**
 * @param {Context} context
 * @param {Place & {path: string[]}} place
 */
export function pathLink(context, place) {
  return html("a", { href: fragmentAt(context, place), "data-tip": place.path.join(" › ") }, shortPath(place.path));
}

/**
 * The changes that show another run. Numbers of metrics and call paths mean something else there.
 * @param {number} run
 * @returns {Partial<State>}
 */
export function otherRun(run) {
  const ids = { metric: null, metricOpen: null, call: null, callOpen: null, system: null, systemOpen: null };
  return { run, ...ids, region: null, hidden: null, zoom: -1, topology: -1 };
}
