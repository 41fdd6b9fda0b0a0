// Cube's coupling: the selected metrics give the call tree its values, and the selected call paths give the system its.
// A collapsed node stands for all below it, and an expanded one only for itself and what is folded into it.

/** @import { State } from "../base/state.js" */
/** @import { Run, Term } from "./run.js" */
import { COMBINE } from "./forest.js";
import { spreadOf } from "./spread.js";

const MOST_NAMED = 3;

export class MetricSelection {
  /**
   * @param {Run} run
   * @param {State} state
   */
  constructor(run, state) {
    const { metrics, metricTree: tree } = run;
    const usual = run.metricNamed("comp", "time") ?? 0;
    this.run = run;
    this.open = new Set(state.metricOpen ?? tree.openedTo([], usual));
    const shown = tree.shownAs(state.metric ?? [], this.open);
    const last = shown.at(-1) ?? tree.shownAs([usual], this.open)[0];
    // Only values of one unit add up, and extremes never do.
    const adds = (/** @type {number} */ id) => metrics[id].combine === "sum" && metrics[id].unit === metrics[last].unit;
    this.ids = [...shown.filter((id) => id !== last && adds(id) && adds(last)), last];
    this.terms = this.ids.map((id) => this.term(id));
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
   * @param {number} id
   * @returns {Term}
   */
  term(id) {
    return { id, isOwn: this.open.has(id) && this.run.metricTree.children[id].length > 0 };
  }

  /** @param {number} id */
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
    /** Inclusive, with gains and losses that do not cancel out. */
    this.weights = tree.summedUp(this.own.map(Math.abs), combine);
    this.weight = tree.roots.reduce((sum, root) => combine(sum, this.weights[root]), 0);
    /** What has less than this is folded. */
    this.least = metrics.isAdditive && state.below > 0 ? Math.max((state.below / 100) * this.weight, 5e-324) : 0;
    this.hidden = new Set(state.hidden);

    const hottest = this.hottest();
    this.open = new Set(state.callOpen ?? tree.openedTo([], hottest));
    const shown = (/** @type {number[]} */ ids) => tree.shownAs(ids, this.open, (id) => this.isHidden(id));
    const asked = shown(state.call ?? []);
    /** The selected rows of the call tree. */
    this.paths = asked.length > 0 ? asked : shown([hottest]);
    // A frame stands for all that it calls.
    if (state.callView === "flame") for (const call of this.paths) this.open.delete(call);

    /** In the flat list: the id of the row that pools the small regions, and each row's value. */
    this.pool = run.callsOfRegion.length;
    /** @type {number[]} */
    this.pooled = [];
    this.byRegion = this.isFlat ? this.regionValues() : [];
    const regions = (state.region ?? []).filter((id) => id < this.pool + Number(this.pooled.length > 0));
    if (regions.length === 0) regions.push(run.description.calls[this.paths[0]].region);
    const pooled = new Set(this.pooled);
    /** The selected rows of the view that is shown. */
    this.ids = this.isFlat ? [...new Set(regions.map((id) => (pooled.has(id) ? this.pool : id)))] : this.paths;

    /** By call path, whether its own values count. */
    this.marks = new Uint8Array(this.own.length);
    for (const id of this.ids) for (const call of this.callsOf(id)) this.marks[call] = 1;
    this.total = this.own.reduce((sum, value, call) => (this.marks[call] ? combine(sum, value) : sum), 0);
  }

  /** Where following the largest callee leads, while that has a good part of its caller's value. */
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

  /** @param {number} call */
  foldedInto(call) {
    return this.run.callTree.children[call].filter((child) => this.isHidden(child));
  }

  regionValues() {
    const { callsOfRegion, callTree, description } = this.run;
    const { combine } = this.metrics;
    const own = callsOfRegion.map((calls) => calls.reduce((sum, call) => combine(sum, this.own[call]), 0));
    // A region that calls itself has the values below it once.
    const isOutermost = (/** @type {number} */ call) =>
      callTree.path(call).find((above) => description.calls[above].region === description.calls[call].region) === call;
    const withCallees = (/** @type {number[]} */ calls) =>
      calls.filter(isOutermost).reduce((sum, call) => combine(sum, this.inclusive[call]), 0);
    const values = this.withCallees ? callsOfRegion.map(withCallees) : own;
    this.pooled = [...values.keys()].filter((region) => Math.abs(values[region]) < this.least);
    return [...values, this.pooled.reduce((sum, region) => combine(sum, own[region]), 0)];
  }

  /**
   * The call paths whose own values a row stands for.
   * @param {number} id
   */
  callsOf(id) {
    const { callTree, callsOfRegion } = this.run;
    const below = (/** @type {number} */ call) => callTree.subtree(call);
    if (!this.isFlat) return this.open.has(id) ? [id, ...this.foldedInto(id).flatMap(below)] : below(id);
    if (id === this.pool) return this.pooled.flatMap((region) => callsOfRegion[region]);
    return this.withCallees ? callsOfRegion[id].flatMap(below) : callsOfRegion[id];
  }

  /** @param {number} id */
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

  /** The selection in words. */
  title() {
    const { shortNames, description } = this.run;
    const name = (/** @type {number} */ id) =>
      (shortNames[this.isFlat ? id : description.calls[id].region] ?? "[other regions]") +
      (this.isOwn(id) ? " (own part)" : "");
    const more = this.ids.length - MOST_NAMED;
    return `in ${this.ids.slice(0, MOST_NAMED).map(name).join(" + ")}${more > 0 ? ` + ${more} more` : ""}`;
  }

  /** The call paths that count. */
  marked() {
    return [...this.marks.keys()].filter((call) => this.marks[call]);
  }

  /** The place of the selection among a summary's spreads, if it has one. */
  place() {
    const { callTree, callsOfRegion, description } = this.run;
    const [marked, calls] = [this.marked(), this.marks.length];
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
    const whole = marks.every(Boolean) ? run.summary?.whole : null;
    this.run = run;
    this.calls = calls;
    this.system = whole ? run.fullSystem : run.system;
    /** By column of `system`. */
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
   * Only locations have values of their own.
   * @param {number} id
   */
  value(id) {
    return this.isExpanded(id) ? 0 : this.inclusive[id];
  }

  /**
   * Over single locations: all, or those that have visited the selected call paths. Only those have an extreme.
   * @param {boolean} wantsVisitors
   * @returns {import("./spread.js").Spread | string} Or why there is none.
   */
  spread(wantsVisitors) {
    const { run, calls } = this;
    const ofVisitors = wantsVisitors || !calls.metrics.isAdditive;
    const ZEROS = "All values are zero here.";
    if (run.summary && (this.system.isSummarised || ofVisitors)) {
      const place = calls.place();
      if (place === null || calls.metrics.terms.length > 1) {
        return "With summarised locations, extremes are known only for one metric at one call path or region.";
      }
      const stored = run.storedSpread(calls.metrics.terms[0], place, ofVisitors);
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
