// Cube's value modes: what a value is shown as a share of.

/** @import { SystemSelection } from "./selection.js" */

/**
 * @typedef {object} Mode
 * @property {string} key
 * @property {string} name
 * @property {string} base What 100% is, in words.
 * @property {(value: number, id: number) => number | null} share
 */
/** @typedef {{name: string, totals: Record<string, number | undefined>}} Reference */

/**
 * @param {string} key
 * @param {string} name
 * @param {string} base
 * @param {(id: number) => number} whole
 * @returns {Mode}
 */
function shareOf(key, name, base, whole) {
  return { key, name, base, share: (value, id) => (whole(id) ? value / whole(id) : null) };
}

/**
 * The first mode of each pane is the absolute one. Its shares only give the colours.
 * @param {(id: number) => number} root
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
  /** @type {number[][]} By depth, when it is first needed. */
  const ranges = [];
  const rangeAt = (/** @type {number} */ depth) => {
    let [least, most] = [Infinity, -Infinity];
    selection.inclusive.forEach((value, id) => {
      if (!forest.has(id) || forest.depths[id] !== depth) return;
      least = Math.min(least, mean(value, id));
      most = Math.max(most, mean(value, id));
    });
    return [least, most];
  };
  const among = (/** @type {boolean} */ fromLeast) => (/** @type {number} */ value, /** @type {number} */ id) => {
    const [least, most] = (ranges[forest.depths[id]] ??= rangeAt(forest.depths[id]));
    const [zero, span] = fromLeast ? [least, most - least] : [0, Math.max(most, -least)];
    return selection.isExpanded(id) || span === 0 ? null : (mean(value, id) - zero) / span;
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
  const metricRoot = (/** @type {number} */ id) => run.metricTree.path(id)[0];
  // A total that the other profile lacks is NaN, of which there is no share.
  const elsewhere = (/** @type {number} */ root) => Number(reference?.totals[run.metrics[root].name]);
  const external = (/** @type {(id: number) => number} */ whole) =>
    reference ? [shareOf("external", "External percent", reference.name, whole)] : [];
  const ofMetrics = [
    shareOf("metric-root", "Metric root percent", "the metric's root", () => metrics.rootTotal),
    shareOf("metric-selection", "Metric selection percent", "the selected metric", () => metrics.total),
  ];
  const externalOfRoots = external(() => metrics.roots.reduce((sum, root) => sum + elsewhere(root), 0));
  const callRoot = (/** @type {number} */ id) => run.callTree.path(id)[0];
  const callRoots = calls.isFlat ? run.callTree.roots : [...new Set(calls.ids.map(callRoot))];
  const callRootTotal = callRoots.reduce((sum, root) => metrics.combine(sum, calls.inclusive[root]), 0);
  return {
    metric: [...ownModes((id) => run.totals[metricRoot(id)]), ...external((id) => elsewhere(metricRoot(id)))],
    call: [
      ...ownModes((id) => (calls.isFlat ? callRootTotal : calls.inclusive[callRoot(id)])),
      ...ofMetrics,
      ...externalOfRoots,
    ],
    system: [
      ...ownModes((id) => selection.inclusive[system.forest.path(id)[0]]),
      ...ofMetrics,
      shareOf("call-root", "Call root percent", "the call tree's root", () => callRootTotal),
      shareOf("call-selection", "Call selection percent", "the selected call paths", () => calls.total),
      ...peerModes(selection),
      ...externalOfRoots,
    ],
  };
}
