// Cube's value modes. Each says what a pane's values are shown as a percentage of.

/** @import { Forest } from "./forest.js" */
/** @import { SystemSelection } from "./system-selection.js" */
import { colourRange } from "../base/colours.js";
import { magnitude } from "./call-selection.js";

/**
 * @typedef {object} Mode
 * @property {string} key
 * @property {string} name
 * @property {string} base What 100% stands for, in words.
 * @property {(value: number, ids: number[]) => number | null} share The share of `value`, which is the sum over the
 *   rows `ids`. It is `null` if there is none.
 * @property {Mode["share"]} [shade] The share that a row is coloured by, if that is another.
 */
/**
 * The profile that the mode "External percent" refers to.
 * @typedef {{name: string, totals: Record<string, number | undefined>}} Reference
 */

/**
 * A mode that divides each value by `whole`.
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
 * The two modes that every pane starts with. "Absolute" shows values as they are, and uses its shares only for colours.
 * @param {(ids: number[]) => number} root
 */
function ownModes(root) {
  return [shareOf("absolute", "Absolute", "the root", root), shareOf("root", "Own root percent", "the root", root)];
}

/**
 * The modes that compare a node of the system tree with its peers, which are the nodes of the same depth. Columns of
 * several locations are compared by their means.
 * @param {SystemSelection} selection
 * @returns {Mode[]}
 */
function peerModes(selection) {
  const { forest, sizes } = selection.system;
  const { metrics } = selection.calls;
  const mean = (/** @type {number} */ value, /** @type {number} */ id) =>
    metrics.isAdditive ? value / (sizes[id] || 1) : value;
  /**
   * For each depth, the smallest and the largest value, once they have been needed.
   * @type {number[][]}
   */
  const ranges = [];
  const rangeAt = (/** @type {number} */ depth) => {
    let [least, most] = [Infinity, -Infinity];
    selection.summed.each().forEach((value, id) => {
      if (!forest.has(id) || forest.depths[id] !== depth || metrics.isAbsent(value)) return;
      least = Math.min(least, mean(value, id));
      most = Math.max(most, mean(value, id));
    });
    return [least, most];
  };
  /**
   * @param {(least: number, most: number) => number[]} ends Gives the values that count as 0% and 100%.
   * @returns {Mode["share"]}
   */
  const among =
    (ends) =>
    (value, [id]) => {
      const [least, most] = (ranges[forest.depths[id]] ??= rangeAt(forest.depths[id]));
      const [zero, whole] = ends(least, most);
      const isMissing = selection.isExpanded(id) || metrics.isAbsent(value) || whole === zero;
      return isMissing ? null : (mean(value, id) - zero) / (whole - zero);
    };
  const ofLargest = among((least, most) => [0, Math.max(most, -least)]);
  return [
    { key: "peer", name: "Peer percent", base: "the largest peer", share: ofLargest },
    {
      key: "distribution",
      name: "Peer distribution",
      base: "the peers' range",
      share: among((least, most) => [least, most]),
      shade: among((least, most) => colourRange(least, most, metrics.unit)),
    },
  ];
}

/**
 * The mode "Absolute" for a derived metric. Its values are no parts of a whole, so they are coloured by the largest.
 * @param {Iterable<number>[]} lists All values that the pane may show.
 * @returns {Mode}
 */
function derivedMode(...lists) {
  let largest = 0;
  for (const list of lists) for (const value of list) largest = Math.max(largest, magnitude(value));
  const shade = (/** @type {number} */ value) => (largest ? value / largest : null);
  return { key: "absolute", name: "Absolute", base: "the largest", share: () => null, shade };
}

/**
 * The modes that each pane offers for this selection.
 * @param {SystemSelection} selection
 * @param {Reference | undefined} reference
 */
export function modesOf(selection, reference) {
  const { run, calls, system } = selection;
  const { metrics } = calls;
  const ofMetricRoots = (/** @type {(root: number) => number} */ total) => (/** @type {number[]} */ ids) =>
    rootsOf(run.metricTree, ids).reduce((sum, root) => sum + total(root), 0);
  // The total of a derived metric, or of one that the other profile lacks, is NaN, for which `shareOf` gives no share.
  const elsewhere = ofMetricRoots((root) => Number(reference?.totals[run.metrics[root].name]));
  const external = (/** @type {(ids: number[]) => number} */ whole) =>
    reference ? [shareOf("external", "External percent", reference.name, whole)] : [];
  // A minimum is no total that values could be a share of, so it becomes NaN too.
  const whole = (/** @type {number} */ total) => (metrics.last.combine === "min" ? NaN : total);
  const callRoots = (/** @type {number[]} */ ids) =>
    whole(calls.summed.over(calls.isFlat ? run.callTree.roots : rootsOf(run.callTree, ids)));
  const metric = [...ownModes(ofMetricRoots((root) => run.totals[root])), ...external(elsewhere)];
  if (metrics.isDerived) {
    const call = calls.isFlat ? derivedMode(calls.byRegion) : derivedMode(calls.own, calls.inclusive);
    return { metric, call: [call], system: [derivedMode(selection.summed.each()), ...peerModes(selection)] };
  }
  const callRootTotal = callRoots(calls.ids);
  const externalTotal = whole(elsewhere(metrics.ids));
  const ofMetrics = [
    shareOf("metric-root", "Metric root percent", "the metric's root", () => whole(metrics.rootTotal)),
    shareOf("metric-selection", "Metric selection percent", "the selected metric", () => whole(metrics.total)),
  ];
  return {
    metric,
    call: [...ownModes(callRoots), ...ofMetrics, ...external(() => externalTotal)],
    system: [
      ...ownModes((ids) => whole(selection.summed.over(rootsOf(system.forest, ids)))),
      ...ofMetrics,
      shareOf("call-root", "Call root percent", "the call tree's root", () => callRootTotal),
      shareOf("call-selection", "Call selection percent", "the selected call paths", () => whole(calls.total)),
      ...peerModes(selection),
      ...external(() => externalTotal),
    ],
  };
}
