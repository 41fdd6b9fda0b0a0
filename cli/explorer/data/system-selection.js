// The selection in the system tree, whose values are those of the selected metrics in the selected call paths.

/** @import { State } from "../base/state.js" */
/** @import { CallSelection } from "./call-selection.js" */
import { magnitude } from "./call-selection.js";
import { spreadOf } from "./spread.js";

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
    /** The selection's values in the columns of `system`. */
    this.values = metrics.values((metric) =>
      whole ? run.row(whole[metric], run.fullSystem.columns.length) : run.byColumn(metric, marks),
    );
    this.row = this.values.each();
    const tree = this.system.forest;
    /** The inclusive values, by the ids of the tree. */
    this.summed = this.values.mapped((row) => this.system.byId(row)).summedUp(tree);
    this.open = new Set(state.systemOpen ?? this.system.openAtFirst);
    const asked = tree.shownAs(state.system ?? [], this.open);
    const largest = this.row.reduce((most, value, at, row) => (magnitude(value) > magnitude(row[most]) ? at : most), 0);
    this.ids = asked.length > 0 ? asked : tree.shownAs([this.system.leaves[largest]], this.open);
    this.total = this.summed.over(this.ids.filter((id) => !this.isExpanded(id)));
  }

  /** @param {number} id */
  isExpanded(id) {
    return this.open.has(id) && this.system.forest.children[id].length > 0;
  }

  /** The number of locations that the selected rows stand for. */
  locations() {
    const { forest, sizes } = this.system;
    const ids = this.ids.filter((id) => !this.isExpanded(id)).flatMap((id) => forest.subtree(id));
    return ids.reduce((sum, id) => sum + sizes[id], 0);
  }

  /**
   * The value that a row shows. An expanded row stands for nothing, as only locations have values of their own.
   * @param {number} id
   */
  value(id) {
    return this.summed.over(this.isExpanded(id) ? [] : [id]);
  }

  /**
   * The spread of the selection's value over single locations: all, or those that have visited the selected call paths.
   * A location at which a minimum, a maximum or a derived metric has no value never counts.
   * @param {boolean} wantsVisitors
   * @returns {import("./spread.js").Spread | string} The spread, or a sentence on why there is none.
   */
  spread(wantsVisitors) {
    const { run, calls } = this;
    const { metrics } = calls;
    const ofVisitors = !metrics.isDerived && (wantsVisitors || !metrics.isAdditive);
    const ZEROS = "All values are zero here.";
    if (run.summary && (this.system.isSummarised || ofVisitors)) {
      if (metrics.isDerived) return "With summarised locations, the extremes of a derived metric are not known here.";
      const scope = calls.scope();
      if (scope === null || metrics.terms.length > 1) {
        return "With summarised locations, extremes are known only for one metric at one call path or region.";
      }
      const stored = run.storedSpread(metrics.terms[0], scope, ofVisitors);
      return stored?.count ? stored : ZEROS;
    }
    let locations = [...this.row.keys()].filter((location) => !metrics.isAbsent(this.row[location]));
    if (metrics.isAdditive && ofVisitors) {
      const below = calls.marks.slice();
      run.callTree.parents.forEach((parent, call) => (below[call] ||= typeof parent === "number" ? below[parent] : 0));
      const signs = run.description.presence.map((metric) => run.byColumn(metric, below));
      locations = locations.filter((location) => signs.some((row) => row[location] !== 0));
    }
    if (locations.length === 0) return this.whyEmpty();
    return locations.some((location) => this.row[location] !== 0) ? spreadOf(this.row, locations) : ZEROS;
  }

  /** What to say if no location has a value. */
  whyEmpty() {
    return this.calls.metrics.isDerived ? "This is not available on any location." : "No location has visited this.";
  }
}
