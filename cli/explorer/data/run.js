// One run of the page: the trees of its profile, and sums over its values. A "call" is the id of a call path.

/** @import { Formula } from "./formula.js" */
/** @import { Description, Metric } from "./types.js" */
import { distinctNames, shortName } from "../base/names.js";
import { readJson, readNumbers } from "./blocks.js";
import { COMBINE, Forest, combineOf } from "./forest.js";
import { parseFormula } from "./formula.js";
import { storedSpread } from "./spread.js";
import { System } from "./system.js";

/**
 * A difference of two sums that is smaller than this share of them is only their rounding error, and counts as zero.
 */
const ROUNDING = 1e-12;

/** @typedef {{id: number, isOwn: boolean}} Term A selected metric. With `isOwn`, its children's values are left out. */

export class Run {
  /**
   * Unpacks the run that has this number in the index.
   * @param {number} number
   */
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
    /** The metrics of the profile, followed by the derived ones. */
    this.metrics = metrics;
    /** The formulas that `derive` was last given. */
    this.derived = "";
    /** @type {Map<number, Formula | string>} By the id of each derived metric, its formula or what is wrong with it. */
    this.formulas = new Map();
    this.summary = values.summary;
    this.metricTree = new Forest(metrics.map(({ parent }) => parent));
    this.callTree = new Forest(calls.map(({ parent }) => parent));
    /** The flat list as a forest of roots: one for each region, and a last one for "[other regions]". */
    this.regionList = new Forest([...regions.map(() => null), null]);
    /** @type {number[][]} */
    this.callsOfRegion = regions.map(() => []);
    calls.forEach(({ region }, call) => this.callsOfRegion[region].push(call));
    const names = regions.map(({ name }) => name);
    // The description of a C++ function is its signature, which tells overloads apart.
    const details = [regions.map(({ description }) => description), regions.map(({ file }) => file)];
    /** The name of each region in its short and in its full form. No two regions read the same in either. */
    this.shortNames = distinctNames(names, shortName, ...details);
    this.fullNames = distinctNames(names, (name) => name, ...details);
    const plain = names.map((name) => shortName(name));
    /** @type {Map<string, number>} The region of each short name below each caller, or -1 if several have it. */
    const below = new Map();
    const keys = calls.map(({ parent, region }) => `${parent} ${plain[region]}`);
    calls.forEach(({ region }, call) =>
      below.set(keys[call], (below.get(keys[call]) ?? region) === region ? region : -1),
    );
    /** The short name of each call path, which needs to differ only from those of its siblings. */
    this.callNames = calls.map(
      ({ region }, call) => (below.get(keys[call]) === region ? plain : this.shortNames)[region],
    );
    /** The system tree down to what a row has values for. If the locations are summarised, those are columns. */
    this.system = new System(description, this.summary?.columns ?? null);
    /** The system tree down to single locations. */
    this.fullSystem = this.summary ? new System(description, null) : this.system;
    /** For each metric of the profile, each call path's exclusive value over all locations. */
    this.byCall = metrics.map((metric, id) => {
      const sums = new Float64Array(calls.length);
      const combine = combineOf(metric);
      for (const [call, start] of values.rows[id]) sums[call] = this.row(start).reduce(combine, 0);
      return sums;
    });
    /** For each metric of the profile, its value over all call paths and locations. */
    this.totals = this.byCall.map((sums, id) => sums.reduce(combineOf(metrics[id]), 0));
  }

  /**
   * Sets the derived metrics, which become the last roots of the metric tree.
   * @param {string} derived Their formulas, with `;` between them.
   */
  derive(derived) {
    if (derived === this.derived) return;
    const stored = this.description.metrics;
    this.derived = derived;
    this.metrics = [...stored];
    this.formulas.clear();
    for (const text of derived.split(";").filter(Boolean)) {
      const formula = parseFormula(text, stored);
      const unit = typeof formula === "string" ? "" : formula.unit;
      /** @type {Metric} */
      const metric = {
        ...{ parent: null, name: text, title: text, unit },
        ...{ description: "", standardDescription: null, combine: "derived" },
      };
      this.formulas.set(this.metrics.push(metric) - 1, formula);
    }
    this.metricTree = new Forest(this.metrics.map(({ parent }) => parent));
  }

  /**
   * The `length` numbers from `start` on. By default that is one row of values.
   * @param {number} start
   */
  row(start, length = this.system.columns.length) {
    return this.numbers.subarray(start, start + length);
  }

  /**
   * The id of the first of these metrics that the profile has.
   * @param {string[]} names
   */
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
   * The ids of the call paths that a report means by these names. They are a whole path, or else the inner end of
   * several. Only those in the page's focus count, if there are any.
   * @param {string[]} names
   */
  callsNamed(names) {
    const { callTree, description } = this;
    const last = names.at(-1);
    /** @type {number[]} */
    let ends = [];
    description.regions.forEach(
      ({ name }, region) => name === last && (ends = ends.concat(this.callsOfRegion[region])),
    );
    const endsSo = (/** @type {number[]} */ path) =>
      path.length >= names.length &&
      path.slice(-names.length).every((call, at) => this.regionOf(call).name === names[at]);
    const paths = ends.map((call) => callTree.path(call)).filter(endsSo);
    const covered = new Set(description.covered);
    // A report leaves out a root that only stands for the program. One name alone is a function, wherever it is called.
    const whole = paths.filter(({ length }) => names.length > 1 && length <= names.length + 1);
    const inFocus = paths.filter((path) => path.some((call) => covered.has(call)));
    return ([whole, inFocus].find(({ length }) => length > 0) ?? paths).map((path) => path[path.length - 1]);
  }

  /**
   * The call paths of a region that are not below another of them, as those of a recursion are.
   * @param {number} region
   */
  outermostCalls(region) {
    const { calls } = this.description;
    const isOutermost = (/** @type {number} */ call) =>
      this.callTree.path(call).find((above) => calls[above].region === region) === call;
    return this.callsOfRegion[region].filter(isOutermost);
  }

  /**
   * Adds up the values of the selected metrics, element by element.
   * @param {Term[]} terms
   * @param {(metric: number) => ArrayLike<number>} of Gives a metric's values, which include those of its children.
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
   * A metric's value in each column of `system`, over the call paths whose entry in `marks` is set.
   * @param {number} metric
   * @param {Uint8Array} marks
   */
  byColumn(metric, marks) {
    const sums = new Float64Array(this.system.columns.length);
    const { numbers } = this;
    const combine = combineOf(this.metrics[metric]);
    for (const [call, start] of this.description.values.rows[metric]) {
      if (!marks[call]) continue;
      if (combine === COMBINE.sum) for (let at = 0; at < sums.length; at += 1) sums[at] += numbers[start + at];
      else for (let at = 0; at < sums.length; at += 1) sums[at] = combine(sums[at], numbers[start + at]);
    }
    return sums;
  }

  /**
   * The spread over single locations that the command has computed before it summarised them. It is `null` if all
   * values are zero.
   * @param {Term} term
   * @param {number} scope As `CallSelection.scope` gives it.
   * @param {boolean} ofVisitors Whether only the locations count that have visited the scope.
   */
  storedSpread({ id, isOwn }, scope, ofVisitors) {
    const list = this.summary?.spreads[id][Number(isOwn && this.metrics[id].combine === "sum")];
    const entry = list?.find(([other]) => other === scope);
    return entry ? storedSpread(this.row(entry[ofVisitors ? 2 : 1], 10)) : null;
  }

  /**
   * The efficiencies that the command has computed for a call path or a region, as a function of their keys in
   * `popmeter report --json`.
   * @param {number} start From `Measured.byCallPath`.
   * @returns {(key: string) => number | null}
   */
  efficienciesAt(start) {
    const keys = this.description.measured?.byCallPath.keys ?? [];
    return (key) => {
      const value = this.row(start, keys.length)[keys.indexOf(key)];
      return Number.isFinite(value) ? value : null;
    };
  }
}
