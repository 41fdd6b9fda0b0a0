// Reads the formula of a derived metric, such as `comp / visits`: unique names of metrics, numbers, + - * / and
// brackets. As with Cube's post-derived metrics, it is applied to values that have been summed already.

/** @import { Metric } from "./types.js" */

/** Longer formulas are refused, which also bounds the depth of the parser's recursion. */
const MAX_LENGTH = 500;

/**
 * @typedef {object} Formula
 * @property {number[]} operands The ids of the metrics that it names.
 * @property {(values: number[]) => number} evaluate Takes the value of each operand. NaN is a value that is not
 *   available, in the operands and in the result.
 * @property {string} unit Empty for a plain number, and for a unit that has no name here.
 */
/**
 * A part of a formula. `powers` are those of seconds and of bytes in its unit. They are NaN for any other unit, and
 * `null` for a mere number, which takes the unit of what it is added to.
 * @typedef {{evaluate: Formula["evaluate"], powers: number[] | null}} Part
 */

/** @type {Record<string, number[] | undefined>} */
const POWERS = { "": [0, 0], occ: [0, 0], sec: [1, 0], bytes: [0, 1], "bytes/sec": [-1, 1], "occ/sec": [-1, 0] };
const UNKNOWN = [NaN, NaN];

/** @type {Record<string, (a: number, b: number) => number>} */
const OPERATORS = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => (b === 0 ? NaN : a / b),
};

/**
 * The powers of the unit that an operation gives.
 * @param {Part["powers"]} left
 * @param {string} operator
 * @param {Part["powers"]} right
 */
function powersOf(left, operator, right) {
  if (!right) return left;
  if (operator === "*" || operator === "/") {
    return right.map((power, at) => (left?.[at] ?? 0) + (operator === "*" ? power : -power));
  }
  if (left && String(left) !== String(right) && ![...left, ...right].includes(NaN)) {
    throw new SyntaxError("Metrics of different units cannot be added or subtracted.");
  }
  return left?.includes(NaN) ? left : right;
}

class Parser {
  /**
   * @param {string} text
   * @param {Metric[]} metrics
   */
  constructor(text, metrics) {
    /** The text that is yet to be read. */
    this.rest = text.trim();
    this.metrics = metrics;
    /** @type {number[]} */
    this.operands = [];
  }

  /** @param {number} length */
  take(length) {
    const taken = this.rest.slice(0, length);
    this.rest = this.rest.slice(length).trimStart();
    return taken;
  }

  /** @param {string} wanted */
  missing(wanted) {
    return new SyntaxError(`${wanted} is missing ${this.rest ? `before “${this.rest}”` : "at the end"}.`);
  }

  /**
   * Parts with these operators between them, from left to right.
   * @param {string[]} operators
   * @param {() => Part} next
   */
  chain(operators, next) {
    let part = next();
    while (operators.includes(this.rest[0])) {
      const [operator, left, right] = [this.take(1), part, next()];
      part = {
        evaluate: (values) => OPERATORS[operator](left.evaluate(values), right.evaluate(values)),
        powers: powersOf(left.powers, operator, right.powers),
      };
    }
    return part;
  }

  /** @returns {Part} */
  sum() {
    return this.chain(["+", "-"], () => this.chain(["*", "/"], () => this.factor()));
  }

  /** @returns {Part} */
  factor() {
    if (this.rest[0] === "-" && this.take(1)) {
      const { evaluate, powers } = this.factor();
      return { evaluate: (values) => 0 - evaluate(values), powers };
    }
    if (this.rest[0] === "(" && this.take(1)) {
      const inner = this.sum();
      if (!this.rest.startsWith(")")) throw this.missing("A closing bracket");
      this.take(1);
      return inner;
    }
    const number = /^(\d+\.?\d*|\.\d+)(e[+-]?\d+)?(?!\w)/i.exec(this.rest);
    if (!number) return this.metric();
    const value = Number(this.take(number[0].length));
    return { evaluate: () => value, powers: null };
  }

  /** @returns {Part} */
  metric() {
    const { metrics, rest, operands } = this;
    // The name of a hardware event may have a hyphen, so the longest name that fits is taken.
    const fitting = metrics.filter(({ name }) => name && rest.startsWith(name) && !/^\w/.test(rest.slice(name.length)));
    const [metric] = fitting.sort((a, b) => b.name.length - a.name.length);
    if (!metric) {
      const word = /^\w+/.exec(rest)?.[0];
      if (!word) throw this.missing("A metric or a number");
      const near = metrics.filter(({ name, title }) => `${name} ${title}`.toLowerCase().includes(word.toLowerCase()));
      const names = near.slice(0, 3).map(({ name }) => name);
      const cure = names.length > 0 ? `Try ${names.join(" or ")}.` : "Select a metric to see its name under the panes.";
      throw new SyntaxError(`This run has no metric named “${word}”. ${cure}`);
    }
    this.take(metric.name.length);
    const id = metrics.indexOf(metric);
    const at = operands.includes(id) ? operands.indexOf(id) : operands.push(id) - 1;
    return { evaluate: (values) => values[at], powers: POWERS[metric.unit] ?? UNKNOWN };
  }
}

/**
 * @param {string} text
 * @param {Metric[]} metrics Those that the formula may name.
 * @returns {Formula | string} The formula, or a sentence on what is wrong with it.
 */
export function parseFormula(text, metrics) {
  if (text.length > MAX_LENGTH) return `A formula may have at most ${MAX_LENGTH} characters.`;
  const parser = new Parser(text, metrics);
  try {
    const { evaluate, powers } = parser.sum();
    if (parser.rest.startsWith(")")) return "A closing bracket has no opening one.";
    if (parser.rest) throw parser.missing("One of + - * /");
    if (parser.operands.length === 0) return "A formula must name a metric.";
    const finite = (/** @type {number} */ value) => (Number.isFinite(value) ? value : NaN);
    const unit = Object.keys(POWERS).find((unit) => String(POWERS[unit]) === String(powers)) ?? "";
    return { operands: parser.operands, evaluate: (values) => finite(evaluate(values)), unit };
  } catch (error) {
    if (error instanceof SyntaxError) return error.message;
    throw error;
  }
}
