// The values of the selected metric for a list of things, such as call paths or locations, and their sums.
//
// A ratio of sums is not the sum of the ratios. So a derived metric keeps a row for each of its operands, and its
// formula is applied only when a value is asked for. Any other metric has one row.

/** @import { Combine, Forest } from "./forest.js" */

/**
 * How values come from rows.
 * @typedef {object} Measure
 * @property {Combine[]} combines For each row, how two of its values become one.
 * @property {(operands: number[]) => number} evaluate Takes a value from each row.
 */

export class Values {
  /**
   * @param {Measure} measure
   * @param {Float64Array[]} rows
   */
  constructor(measure, rows) {
    this.measure = measure;
    this.rows = rows;
  }

  /** @param {number} id */
  at(id) {
    return this.measure.evaluate(this.rows.map((row) => row[id]));
  }

  /** The value of each thing. */
  each() {
    return this.rows[0].map((_, id) => this.at(id));
  }

  /**
   * The value of these things together.
   * @param {number[]} ids
   */
  over(ids) {
    const { combines, evaluate } = this.measure;
    return evaluate(this.rows.map((row, at) => ids.reduce((sum, id) => combines[at](sum, row[id]), 0)));
  }

  /**
   * The inclusive values along a forest, if these are the exclusive ones.
   * @param {Forest} forest
   */
  summedUp(forest) {
    return this.mapped((row, at) => forest.summedUp(row, this.measure.combines[at]));
  }

  /** @param {(row: Float64Array, at: number) => Float64Array} change */
  mapped(change) {
    return new Values(this.measure, this.rows.map(change));
  }
}
