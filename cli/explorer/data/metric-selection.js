// The selection in the metric tree. The three panes are coupled as in Cube: the selected metrics give the call tree its
// values, and the selected call paths give the system tree its values.
//
// In each tree, a collapsed node stands for itself and all below it. An expanded node stands only for itself. "Own"
// values are exclusive ones.

/** @import { State } from "../base/state.js" */
/** @import { Run, Term } from "./run.js" */
import { COMBINE, combineOf } from "./forest.js";
import { METRIC } from "./metric-names.js";
import { Values } from "./values.js";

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
    /** The root above the selected metrics. */
    this.root = tree.path(last)[0];
    // Only parts of one whole add up. Visits and page faults have the same unit, and their sum means nothing.
    const adds = (/** @type {number} */ id) =>
      metrics[id].combine === "sum" && metrics[id].unit === metrics[last].unit && tree.path(id)[0] === this.root;
    this.ids = [...shown.filter((id) => id !== last && adds(id) && adds(last)), last];
    /** Whether more metrics were asked for, which do not add up with the last one. */
    this.hasRefused = this.ids.length < shown.length;
    this.terms = this.ids.map((id) => this.term(id));
    /** The metric that was selected last, whose unit and type hold for all. */
    this.last = metrics[last];
    this.unit = this.last.unit;
    this.isAdditive = this.last.combine === "sum";
    this.isDerived = this.last.combine === "derived";
    this.combine = combineOf(this.last);
    this.title = this.terms.map(({ id, isOwn }) => metrics[id].title + (isOwn ? " (own part)" : "")).join(" + ");
    this.total = this.ids.reduce((sum, id) => sum + this.value(id), 0);
    this.rootTotal = run.totals[this.root];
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
   * The values of the selected metrics, or of other `terms`.
   * @param {(metric: number) => ArrayLike<number>} of Gives the values of a metric of the profile.
   */
  values(of, terms = this.terms) {
    const { run } = this;
    const formula = run.formulas.get(terms[0].id);
    if (formula === undefined) {
      const measure = { combines: [combineOf(run.metrics[terms[0].id])], evaluate: (/** @type {number[]} */ [a]) => a };
      return new Values(measure, [run.sumOf(terms, of)]);
    }
    const { operands, evaluate } = typeof formula === "string" ? { operands: [0], evaluate: () => NaN } : formula;
    const combines = operands.map((id) => combineOf(run.metrics[id]));
    // A minimum or a maximum of zero stands for no value.
    const known = (/** @type {number} */ value, /** @type {number} */ at) =>
      value === 0 && combines[at] !== COMBINE.sum ? NaN : value;
    return new Values(
      { combines, evaluate: (values) => evaluate(values.map(known)) },
      operands.map((id) => Float64Array.from(of(id))),
    );
  }

  /**
   * The value that the row of a metric shows.
   * @param {number} id
   */
  value(id) {
    return this.values((metric) => [this.run.totals[metric]], [this.term(id)]).at(0);
  }

  /**
   * Whether this is the value of the selected metric where it has none: an extreme without a visit, or a division by
   * zero.
   * @param {number} value
   */
  isAbsent(value) {
    return this.isDerived ? Number.isNaN(value) : value === 0 && !this.isAdditive;
  }
}
