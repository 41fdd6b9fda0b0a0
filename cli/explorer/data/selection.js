// The selection in each of the three panes, coupled as in Cube: the selected metrics give the call tree its values, and
// the selected call paths give the system tree its values.
//
// A collapsed node stands for itself and all below it. An expanded node stands only for itself, and for the hidden
// children that are folded into it. "Own" values are exclusive ones.

/** @import { State } from "../base/state.js" */
/** @import { Run, Term } from "./run.js" */
import { COMBINE } from "./forest.js";
import { METRIC } from "./metric-names.js";
import { spreadOf } from "./spread.js";

/** The caption of a saved chart names at most this many of the selected call paths. */
const MAX_NAMED = 3;

export class MetricSelection {
  /**
   * @param {Run} run
   * @param {State} state
   */
  constructor(run, state) {
    const { metrics, metricTree: tree } = run;
    const usual = run.metricNamed(METRIC.computation, METRIC.time) ?? 0;
    this.run = run;
    this.open = new Set(state.metricOpen ?? tree.openedTo([], usual));
    const shown = tree.shownAs(state.metric ?? [], this.open);
    const last = shown.at(-1) ?? tree.shownAs([usual], this.open)[0];
    // Metrics are selected together only if they add up with the last one: they have its unit, and neither is an
    // extreme.
    const adds = (/** @type {number} */ id) => metrics[id].combine === "sum" && metrics[id].unit === metrics[last].unit;
    this.ids = [...shown.filter((id) => id !== last && adds(id) && adds(last)), last];
    this.terms = this.ids.map((id) => this.term(id));
    /** The metric that was selected last, whose unit and type hold for all. */
    this.last = metrics[last];
    this.unit = metrics[last].unit;
    this.isAdditive = metrics[last].combine === "sum";
    this.combine = COMBINE[metrics[last].combine];
    this.title = this.terms.map(({ id, isOwn }) => metrics[id].title + (isOwn ? " (own part)" : "")).join(" + ");
    this.roots = [...new Set(this.ids.map((id) => tree.path(id)[0]))];
    this.total = this.ids.reduce((sum, id) => sum + this.value(id), 0);
    this.rootTotal = this.roots.reduce((sum, id) => sum + run.totals[id], 0);
  }

  /**
   * What the row of a metric stands for, which depends on whether it is expanded.
   * @param {number} id
   * @returns {Term}
   */
  term(id) {
    return { id, isOwn: this.open.has(id) && this.run.metricTree.children[id].length > 0 };
  }

  /**
   * The value that the row of a metric shows.
   * @param {number} id
   */
  value(id) {
    return this.run.sumOf([this.term(id)], (metric) => [this.run.totals[metric]])[0];
  }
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
    this.own = run.sumOf(metrics.terms, (metric) => run.byCall[metric]);
    this.inclusive = tree.summedUp(this.own, combine);
    /**
     * The inclusive values, but summed without their signs, so that gains and losses in a difference do not cancel out.
     */
    this.weights = tree.summedUp(this.own.map(Math.abs), combine);
    this.weight = tree.roots.reduce((sum, root) => combine(sum, this.weights[root]), 0);
    /**
     * Call paths with a smaller weight are folded into their callers. Any threshold above 0 folds those of weight 0.
     */
    this.least = metrics.isAdditive && state.below > 0 ? Math.max((state.below / 100) * this.weight, 5e-324) : 0;
    this.hidden = new Set(state.hidden);

    const hottest = this.hottest();
    this.open = new Set(state.callOpen ?? tree.openedTo([], hottest));
    const shown = (/** @type {number[]} */ ids) => tree.shownAs(ids, this.open, (id) => this.isHidden(id));
    const asked = shown(state.call ?? []);
    /** The selected rows of the call tree. */
    this.paths = asked.length > 0 ? asked : shown([hottest]);
    // A frame of the flame graph stands for all that it calls, so the selected ones count as collapsed.
    if (state.callView === "flame") for (const call of this.paths) this.open.delete(call);

    /** The id of the flat list's last row, "[other regions]", which sums up the regions under the threshold. */
    this.otherRegionsId = run.callsOfRegion.length;
    /** @type {number[]} The regions under the threshold. */
    this.smallRegions = [];
    /** The value of each row of the flat list. */
    this.byRegion = this.isFlat ? this.regionValues() : [];
    const regions = (state.region ?? []).filter(
      (id) => id < this.otherRegionsId + Number(this.smallRegions.length > 0),
    );
    if (regions.length === 0) regions.push(run.description.calls[this.paths[0]].region);
    const smallRegions = new Set(this.smallRegions);
    /** The selected rows of the view that is shown. */
    this.ids = this.isFlat
      ? [...new Set(regions.map((id) => (smallRegions.has(id) ? this.otherRegionsId : id)))]
      : this.paths;

    /** For each call path, whether its exclusive values are a part of the selection. */
    this.marks = new Uint8Array(this.own.length);
    for (const id of this.ids) for (const call of this.callsOf(id)) this.marks[call] = 1;
    this.total = this.own.reduce((sum, value, call) => (this.marks[call] ? combine(sum, value) : sum), 0);
  }

  /**
   * The default selection. From the root it follows the largest callee, as long as that has over a quarter of its
   * caller's weight.
   */
  hottest() {
    const { roots, children } = this.run.callTree;
    const largest = (/** @type {number[]} */ ids) => ids.reduce((a, b) => (this.weights[b] > this.weights[a] ? b : a));
    let call = largest(roots);
    while (children[call].length > 0 && this.weights[largest(children[call])] > this.weights[call] / 4) {
      call = largest(children[call]);
    }
    return call;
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
    const { callsOfRegion, callTree, description } = this.run;
    const { combine } = this.metrics;
    const own = callsOfRegion.map((calls) => calls.reduce((sum, call) => combine(sum, this.own[call]), 0));
    // Only the outermost call of a recursive region adds to its inclusive value, so that nothing counts twice.
    const isOutermost = (/** @type {number} */ call) =>
      callTree.path(call).find((above) => description.calls[above].region === description.calls[call].region) === call;
    const withCallees = (/** @type {number[]} */ calls) =>
      calls.filter(isOutermost).reduce((sum, call) => combine(sum, this.inclusive[call]), 0);
    const values = this.withCallees ? callsOfRegion.map(withCallees) : own;
    this.smallRegions = [...values.keys()].filter((region) => Math.abs(values[region]) < this.least);
    return [...values, this.smallRegions.reduce((sum, region) => combine(sum, own[region]), 0)];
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
    if (!this.open.has(id)) return this.inclusive[id];
    return this.foldedInto(id).reduce((sum, child) => this.metrics.combine(sum, this.inclusive[child]), this.own[id]);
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
    const more = this.ids.length - MAX_NAMED;
    return `in ${this.ids.slice(0, MAX_NAMED).map(name).join(" + ")}${more > 0 ? ` + ${more} more` : ""}`;
  }

  /** The call paths whose exclusive values are a part of the selection. */
  marked() {
    return [...this.marks.keys()].filter((call) => this.marks[call]);
  }

  /**
   * The number under which a summary has stored the spread of this selection, as cli/src/html/data/spread.rs defines
   * it. It is `null` unless the selection is one call path, one subtree or one region.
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

export class SystemSelection {
  /**
   * @param {CallSelection} calls
   * @param {State} state
   */
  constructor(calls, state) {
    const { run, metrics, marks } = calls;
    // If all call paths are selected, a summarised run may still have each location's value.
    const whole = marks.every(Boolean) ? run.summary?.whole : null;
    this.run = run;
    this.calls = calls;
    this.system = whole ? run.fullSystem : run.system;
    /** The selection's value in each column of `system`. */
    this.row = run.sumOf(metrics.terms, (metric) =>
      whole ? run.row(whole[metric], run.fullSystem.columns.length) : run.byColumn(metric, marks),
    );
    const tree = this.system.forest;
    this.inclusive = tree.summedUp(this.system.byId(this.row), metrics.combine);
    this.open = new Set(state.systemOpen ?? this.system.openAtFirst);
    const asked = tree.shownAs(state.system ?? [], this.open);
    const largest = this.row.reduce((most, value, at, row) => (Math.abs(value) > Math.abs(row[most]) ? at : most), 0);
    this.ids = asked.length > 0 ? asked : tree.shownAs([this.system.leaves[largest]], this.open);
    this.total = this.ids.reduce((sum, id) => metrics.combine(sum, this.value(id)), 0);
  }

  /** @param {number} id */
  isExpanded(id) {
    return this.open.has(id) && this.system.forest.children[id].length > 0;
  }

  /**
   * The value that a row shows. An expanded row shows zero, as only locations have values of their own.
   * @param {number} id
   */
  value(id) {
    return this.isExpanded(id) ? 0 : this.inclusive[id];
  }

  /**
   * The spread of the selection's value over single locations: all, or those that have visited the selected call paths.
   * For a minimum or a maximum it is always the latter, as other locations have no value.
   * @param {boolean} wantsVisitors
   * @returns {import("./spread.js").Spread | string} The spread, or a sentence on why there is none.
   */
  spread(wantsVisitors) {
    const { run, calls } = this;
    const ofVisitors = wantsVisitors || !calls.metrics.isAdditive;
    const ZEROS = "All values are zero here.";
    if (run.summary && (this.system.isSummarised || ofVisitors)) {
      const scope = calls.scope();
      if (scope === null || calls.metrics.terms.length > 1) {
        return "With summarised locations, extremes are known only for one metric at one call path or region.";
      }
      const stored = run.storedSpread(calls.metrics.terms[0], scope, ofVisitors);
      return stored?.count ? stored : ZEROS;
    }
    let locations = [...this.row.keys()];
    if (!calls.metrics.isAdditive) locations = locations.filter((location) => this.row[location] !== 0);
    else if (ofVisitors) {
      const below = calls.marks.slice();
      run.callTree.parents.forEach((parent, call) => (below[call] ||= typeof parent === "number" ? below[parent] : 0));
      const signs = run.description.presence.map((metric) => run.byColumn(metric, below));
      locations = locations.filter((location) => signs.some((row) => row[location] !== 0));
    }
    if (locations.length === 0) return "No location has visited this.";
    return locations.some((location) => this.row[location] !== 0) ? spreadOf(this.row, locations) : ZEROS;
  }
}
