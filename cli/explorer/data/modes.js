// Cube's value modes: what a value is shown as a share of.

/** @import { Forest } from "./forest.js" */
/** @import { SystemSelection } from "./selection.js" */

/**
 * @typedef {object} Mode
 * @property {string} key
 * @property {string} name
 * @property {string} base What 100% is, in words.
 * @property {(value: number, ids: number[]) => number | null} share Of the sum over these rows.
 */
/** @typedef {{name: string, totals: Record<string, number | undefined>}} Reference */

/**
 * @param {string} key
 * @param {string} name
 * @param {string} base
 * @param {(ids: number[]) => number} whole
 * @returns {Mode}
 */
function shareOf(key, name, base, whole) {
  return { key, name, base, share: (value, ids) => (whole(ids) ? value / whole(ids) : null) };
}

/**
 * The roots above some rows, each once.
 * @param {Forest} forest
 * @param {number[]} ids
 */
function rootsOf(forest, ids) {
  return [...new Set(ids.map((id) => forest.path(id)[0]))];
}

/**
 * The first mode of each pane is the absolute one. Its shares only give the colours.
 * @param {(ids: number[]) => number} root
 */
function ownModes(root) {
  return [shareOf("absolute", "Absolute", "the root", root), shareOf("root", "Own root percent", "the root", root)];
}

/**
 * Peers are the nodes of one depth. Columns of several locations are compared by their means.
 * @param {SystemSelection} selection
 * @returns {Mode[]}
 */
function peerModes(selection) {
  const { forest, sizes } = selection.system;
  const mean = (/** @type {number} */ value, /** @type {number} */ id) =>
    selection.calls.metrics.isAdditive ? value / (sizes[id] || 1) : value;
  const isAbsent = (/** @type {number} */ value) => value === 0 && !selection.calls.metrics.isAdditive;
  /** @type {number[][]} By depth, when it is first needed. */
  const ranges = [];
  const rangeAt = (/** @type {number} */ depth) => {
    let [least, most] = [Infinity, -Infinity];
    selection.inclusive.forEach((value, id) => {
      if (!forest.has(id) || forest.depths[id] !== depth || isAbsent(value)) return;
      least = Math.min(least, mean(value, id));
      most = Math.max(most, mean(value, id));
    });
    return [least, most];
  };
  const among =
    (/** @type {boolean} */ fromLeast) =>
    (/** @type {number} */ value, /** @type {number[]} */ [id]) => {
      const [least, most] = (ranges[forest.depths[id]] ??= rangeAt(forest.depths[id]));
      const [zero, span] = fromLeast ? [least, most - least] : [0, Math.max(most, -least)];
      return selection.isExpanded(id) || isAbsent(value) || span === 0 ? null : (mean(value, id) - zero) / span;
    };
  return [
    { key: "peer", name: "Peer percent", base: "the largest peer", share: among(false) },
    { key: "distribution", name: "Peer distribution", base: "the peers' range", share: among(true) },
  ];
}

/**
 * The modes of each pane.
 * @param {SystemSelection} selection
 * @param {Reference | undefined} reference
 */
export function modesOf(selection, reference) {
  const { run, calls, system } = selection;
  const { metrics } = calls;
  const ofMetricRoots = (/** @type {(root: number) => number} */ total) => (/** @type {number[]} */ ids) =>
    rootsOf(run.metricTree, ids).reduce((sum, root) => sum + total(root), 0);
  // A total that the other profile lacks is NaN, of which there is no share.
  const elsewhere = ofMetricRoots((root) => Number(reference?.totals[run.metrics[root].name]));
  const external = (/** @type {(ids: number[]) => number} */ whole) =>
    reference ? [shareOf("external", "External percent", reference.name, whole)] : [];
  // Nor is anything a share of a minimum.
  const whole = (/** @type {number} */ total) => (metrics.last.combine === "min" ? NaN : total);
  const ofRoots = (/** @type {Float64Array} */ inclusive, /** @type {number[]} */ roots) =>
    whole(roots.reduce((sum, root) => metrics.combine(sum, inclusive[root]), 0));
  const callRoots = (/** @type {number[]} */ ids) =>
    ofRoots(calls.inclusive, calls.isFlat ? run.callTree.roots : rootsOf(run.callTree, ids));
  const [callRootTotal, externalTotal] = [callRoots(calls.ids), whole(elsewhere(metrics.ids))];
  const ofMetrics = [
    shareOf("metric-root", "Metric root percent", "the metric's root", () => whole(metrics.rootTotal)),
    shareOf("metric-selection", "Metric selection percent", "the selected metric", () => whole(metrics.total)),
  ];
  return {
    metric: [...ownModes(ofMetricRoots((root) => run.totals[root])), ...external(elsewhere)],
    call: [...ownModes(callRoots), ...ofMetrics, ...external(() => externalTotal)],
    system: [
      ...ownModes((ids) => ofRoots(selection.inclusive, rootsOf(system.forest, ids))),
      ...ofMetrics,
      shareOf("call-root", "Call root percent", "the call tree's root", () => callRootTotal),
      shareOf("call-selection", "Call selection percent", "the selected call paths", () => whole(calls.total)),
      ...peerModes(selection),
      ...external(() => externalTotal),
    ],
  };
}
