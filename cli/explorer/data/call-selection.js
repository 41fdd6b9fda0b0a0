// The selection in the middle pane, which the call tree, the flat list and the flame graph share. A region that is
// selected in the list stands for its call paths in the other two, and a call path for its region in the list.
//
// An expanded call path stands for itself, and for the hidden children that are folded into it.

/** @import { State } from "../base/state.js" */
/** @import { MetricSelection } from "./metric-selection.js" */

/** The caption of a saved chart names at most this many of the selected call paths. */
const MAX_NAMED = 3;

/**
 * The size of a value, by which rows are sorted. One that is not available has none.
 * @param {number} value
 */
export function magnitude(value) {
  return Math.abs(value) || 0;
}

export class CallSelection {
  /**
   * @param {MetricSelection} metrics
   * @param {State} state
   */
  constructor(metrics, state) {
    const { run, combine } = metrics;
    const tree = run.callTree;
    this.run = run;
    this.metrics = metrics;
    this.isFlat = state.callView === "flat";
    this.withCallees = state.callees;
    this.values = metrics.values((metric) => run.byCall[metric]);
    this.summed = this.values.summedUp(tree);
    this.own = this.values.each();
    this.inclusive = this.summed.each();
    /**
     * The inclusive values, but summed without their signs, so that gains and losses in a difference do not cancel out.
     */
    this.weights = metrics.isDerived ? this.inclusive.map(magnitude) : tree.summedUp(this.own.map(Math.abs), combine);
    this.weight = tree.roots.reduce((sum, root) => combine(sum, this.weights[root]), 0);
    /**
     * Call paths with a smaller weight are folded into their callers. Any threshold above 0 folds those of weight 0.
     */
    this.least = metrics.isAdditive && state.below > 0 ? Math.max((state.below / 100) * this.weight, 5e-324) : 0;
    this.hidden = new Set(state.hidden);

    /** The id of the flat list's last row, "[other regions]", which sums up the regions under the threshold. */
    this.otherRegionsId = run.callsOfRegion.length;
    /** @type {number[]} The regions under the threshold. */
    this.smallRegions = [];
    /** The value of each row of the flat list. */
    this.byRegion = this.isFlat ? this.regionValues() : [];
    const listed = (state.region ?? []).filter((id) => id < this.otherRegionsId + Number(this.smallRegions.length > 0));

    const asked = (state.call ?? []).filter((call) => tree.has(call));
    /** The regions that the user has selected as a whole, if the selection is theirs. */
    this.regions = this.isFlat || asked.length === 0 ? listed : [];
    const { paths, open } = this.usualPaths(listed);
    this.open = new Set(state.callOpen ?? open);
    /** The selected rows of the call tree. */
    this.paths = tree.shownAs(asked.length > 0 ? asked : paths, this.open, (id) => this.isHidden(id));
    // A frame of the flame graph stands for all that it calls, so the selected ones count as collapsed.
    if (state.callView === "flame") for (const call of this.paths) this.open.delete(call);

    const regions = listed.length > 0 ? listed : this.paths.map((call) => run.description.calls[call].region);
    const smallRegions = new Set(this.smallRegions);
    /** The selected rows of the view that is shown. */
    this.ids = this.isFlat
      ? [...new Set(regions.map((id) => (smallRegions.has(id) ? this.otherRegionsId : id)))]
      : this.paths;

    /** For each call path, whether its exclusive values are a part of the selection. */
    this.marks = new Uint8Array(this.own.length);
    for (const id of this.ids) for (const call of this.callsOf(id)) this.marks[call] = 1;
    this.total = this.values.over(this.marked());
  }

  /**
   * The selected and the expanded call paths if the user has chosen none: those of the selected regions, or else those
   * of the page's focus, or else the largest.
   * @param {number[]} regions
   */
  usualPaths(regions) {
    const { run } = this;
    const real = regions.filter((region) => region < this.otherRegionsId);
    const isOwn = real.length > 0 && !this.withCallees;
    let paths = real.flatMap((region) => (isOwn ? run.callsOfRegion[region] : run.outermostCalls(region)));
    if (real.length === 0) paths = run.description.covered.filter((call) => run.callTree.parents[call] !== null);
    if (paths.length === 0) return this.largest();
    // The tree is not opened to call paths that add nothing. It scrolls to the last one, which is the largest.
    const sizes = isOwn ? this.own.map(magnitude) : this.weights;
    paths.sort((a, b) => sizes[a] - sizes[b]);
    if (!this.metrics.isDerived) paths = paths.filter((call, at) => sizes[call] > 0 || at === paths.length - 1);
    return { paths, open: paths.flatMap((call) => run.callTree.path(call).slice(0, isOwn ? undefined : -1)) };
  }

  /**
   * The call path with the largest value of its own, and the rows to expand so that it is seen. It is expanded itself
   * if its callees have more than it, as its row would else show mostly theirs.
   */
  largest() {
    const sizes = this.own.map(magnitude);
    const call = sizes.reduce((most, size, at) => (size > sizes[most] ? at : most), 0);
    const isOwn = this.metrics.isDerived || this.weights[call] > (this.metrics.isAdditive ? 2 : 1) * sizes[call];
    return { paths: [call], open: this.run.callTree.path(call).slice(0, isOwn ? undefined : -1) };
  }

  /** @param {number} call */
  isHidden(call) {
    return this.run.callTree.parents[call] !== null && (this.hidden.has(call) || this.weights[call] < this.least);
  }

  /**
   * The hidden children of a call path.
   * @param {number} call
   */
  foldedInto(call) {
    return this.run.callTree.children[call].filter((child) => this.isHidden(child));
  }

  /** The values of the flat list's rows. This also finds the regions under the threshold. */
  regionValues() {
    const { run } = this;
    // Only the outermost call of a recursive region adds to its inclusive value, so that nothing counts twice.
    const values = run.callsOfRegion.map((calls, region) =>
      this.withCallees ? this.summed.over(run.outermostCalls(region)) : this.values.over(calls),
    );
    this.smallRegions = [...values.keys()].filter((region) => Math.abs(values[region]) < this.least);
    return [...values, this.values.over(this.callsOf(this.otherRegionsId))];
  }

  /**
   * The call paths whose exclusive values a row stands for.
   * @param {number} id
   */
  callsOf(id) {
    const { callTree, callsOfRegion } = this.run;
    const below = (/** @type {number} */ call) => callTree.subtree(call);
    if (!this.isFlat) return this.open.has(id) ? [id, ...this.foldedInto(id).flatMap(below)] : below(id);
    if (id === this.otherRegionsId) return this.smallRegions.flatMap((region) => callsOfRegion[region]);
    return this.withCallees ? callsOfRegion[id].flatMap(below) : callsOfRegion[id];
  }

  /**
   * The value that a row shows.
   * @param {number} id
   */
  value(id) {
    if (this.isFlat) return this.byRegion[id];
    return this.open.has(id) ? this.values.over(this.callsOf(id)) : this.inclusive[id];
  }

  /**
   * Whether a row leaves out what it calls.
   * @param {number} id
   */
  isOwn(id) {
    return this.isFlat ? !this.withCallees : this.open.has(id) && this.run.callTree.children[id].length > 0;
  }

  /** The selection in words, for the caption of a saved chart. */
  title() {
    const { shortNames, description } = this.run;
    const name = (/** @type {number} */ id) =>
      (shortNames[this.isFlat ? id : description.calls[id].region] ?? "[other regions]") +
      (this.isOwn(id) ? " (own part)" : "");
    const all = this.ids.map(name);
    const names = [...new Set(all)].map((name) => {
      const paths = all.filter((other) => other === name).length;
      return paths > 1 ? `${name} (${paths} call paths)` : name;
    });
    const more = names.length - MAX_NAMED;
    return `in ${names.slice(0, MAX_NAMED).join(" + ")}${more > 0 ? ` + ${more} more` : ""}`;
  }

  /** The call paths whose exclusive values are a part of the selection. */
  marked() {
    return [...this.marks.keys()].filter((call) => this.marks[call]);
  }

  /**
   * The number under which a summary has stored the spread of this selection, as cli/commands/src/html/data/spread.rs
   * defines it. It is `null` unless the selection is one call path, one subtree or one region.
   */
  scope() {
    const { callTree, callsOfRegion, description } = this.run;
    const marked = this.marked();
    const calls = this.marks.length;
    const isAllOf = (/** @type {number[]} */ ids) => ids.length === marked.length && ids.every((id) => this.marks[id]);
    const { region } = description.calls[marked[0]];
    if (marked.length === 1) return marked[0];
    if (isAllOf(callTree.subtree(marked[0]))) return calls + marked[0];
    return isAllOf(callsOfRegion[region]) ? 2 * calls + region : null;
  }
}
