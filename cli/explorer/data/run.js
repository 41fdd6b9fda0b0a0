// One profile: its trees, and sums over its values.

/** @import { Description } from "./types.js" */
import { shortName } from "../base/names.js";
import { readJson, readNumbers } from "./blocks.js";
import { COMBINE, Forest } from "./forest.js";
import { storedSpread } from "./spread.js";
import { System } from "./system.js";

/** What the rounding of sums leaves of their difference is no value. */
const ROUNDING = 1e-12;

/** @typedef {{id: number, isOwn: boolean}} Term A metric, with or without its children. */

export class Run {
  /** @param {number} number */
  static async read(number) {
    const [description, numbers] = await Promise.all([readJson(`run-${number}`), readNumbers(`numbers-${number}`)]);
    return new Run(/** @type {Description} */ (description), numbers);
  }

  /**
   * @param {Description} description
   * @param {Float64Array} numbers
   */
  constructor(description, numbers) {
    const { metrics, calls, regions, values } = description;
    this.description = description;
    this.numbers = numbers;
    this.metrics = metrics;
    this.summary = values.summary;
    this.metricTree = new Forest(metrics.map(({ parent }) => parent));
    this.callTree = new Forest(calls.map(({ parent }) => parent));
    this.regionList = new Forest([...regions.map(() => null), null]);
    /** @type {number[][]} */
    this.callsOfRegion = regions.map(() => []);
    calls.forEach(({ region }, call) => this.callsOfRegion[region].push(call));
    this.shortNames = regions.map(({ name }) => shortName(name));
    /** Of the rows of values, and of single locations. Without a summary they are one. */
    this.system = new System(description, this.summary?.columns ?? null);
    this.fullSystem = this.summary ? new System(description, null) : this.system;
    /** By metric: each call path's own value over all locations. */
    this.byCall = metrics.map((metric, id) => {
      const sums = new Float64Array(calls.length);
      const combine = COMBINE[metric.combine];
      for (const [call, start] of values.rows[id]) sums[call] = this.row(start).reduce(combine, 0);
      return sums;
    });
    this.totals = this.byCall.map((sums, id) => sums.reduce(COMBINE[metrics[id].combine], 0));
  }

  /** @param {number} start */
  row(start, length = this.system.columns.length) {
    return this.numbers.subarray(start, start + length);
  }

  /** @param {string[]} names The first that the profile has counts. */
  metricNamed(...names) {
    return names.map((name) => this.metrics.findIndex((metric) => metric.name === name)).find((id) => id >= 0);
  }

  /** @param {number} call */
  regionOf(call) {
    return this.description.regions[this.description.calls[call].region];
  }

  /** @param {number} location */
  locationName(location) {
    const { group, name } = this.description.locations[location];
    return `${this.description.groups[group].name}, ${name}`;
  }

  /**
   * The call path of these names. A report leaves out a root that only stands for the program.
   * @param {string[]} names
   */
  callNamed(names) {
    const { roots, children } = this.callTree;
    let found = [...roots, ...roots.flatMap((root) => children[root])];
    for (const [depth, name] of names.entries()) {
      const candidates = depth === 0 ? found : found.flatMap((call) => children[call]);
      found = candidates.filter((call) => this.regionOf(call).name === name);
    }
    return found.at(0);
  }

  /**
   * The sum of the terms, element by element.
   * @param {Term[]} terms
   * @param {(metric: number) => ArrayLike<number>} of Gives a metric's values, its children's included.
   */
  sumOf(terms, of) {
    const rows = terms.map(({ id, isOwn }) => {
      const row = Float64Array.from(of(id));
      if (!isOwn || this.metrics[id].combine !== "sum") return row;
      const parts = this.metricTree.children[id].map(of);
      return row.map((whole, at) => {
        const rest = parts.reduce((rest, part) => rest - part[at], whole);
        return Math.abs(rest) > ROUNDING * Math.abs(whole) ? rest : 0;
      });
    });
    return rows.reduce((sum, row) => sum.map((value, at) => value + row[at]));
  }

  /**
   * A metric by column, over the call paths that are marked.
   * @param {number} metric
   * @param {Uint8Array} marks
   */
  byColumn(metric, marks) {
    const sums = new Float64Array(this.system.columns.length);
    const [{ numbers }, combine] = [this, COMBINE[this.metrics[metric].combine]];
    for (const [call, start] of this.description.values.rows[metric]) {
      if (!marks[call]) continue;
      if (combine === COMBINE.sum) for (let at = 0; at < sums.length; at += 1) sums[at] += numbers[start + at];
      else for (let at = 0; at < sums.length; at += 1) sums[at] = combine(sums[at], numbers[start + at]);
    }
    return sums;
  }

  /**
   * What was worked out before the locations were summarised. `null` where all values are zero.
   * @param {Term} term
   * @param {number} place
   * @param {boolean} ofVisitors
   */
  storedSpread({ id, isOwn }, place, ofVisitors) {
    const list = this.summary?.spreads[id][Number(isOwn && this.metrics[id].combine === "sum")];
    const entry = list?.find(([other]) => other === place);
    return entry ? storedSpread(this.row(entry[ofVisitors ? 2 : 1], 10)) : null;
  }

  /**
   * What `pop` has computed for a call path and all that it calls, by the keys of `popmeter report --json`.
   * @param {number} call
   * @returns {((key: string) => number | null) | null} `null` outside the measured window.
   */
  efficienciesOf(call) {
    const { keys = [], starts = [] } = this.description.measured?.byCallPath ?? {};
    const start = starts[call] ?? null;
    if (start === null) return null;
    return (key) => {
      const value = this.row(start, keys.length)[keys.indexOf(key)];
      return Number.isFinite(value) ? value : null;
    };
  }
}
