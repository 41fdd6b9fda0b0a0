// Formats numbers for people, with the same digits as the command prints in a terminal.

export const MISSING = "not available";

const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/**
 * Rounds to three significant digits, or to a whole number from 100 up. There is never an exponent.
 * @param {number} value
 */
function rounded(value) {
  return value.toFixed([99.95, 9.995].filter((limit) => value < limit).length);
}

/** @param {number} value */
export function seconds(value) {
  if (value === 0) return "0 s";
  if (value >= 0.9995) return `${rounded(value)} s`;
  if (value < 0.9995e-6) return `${rounded(value * 1e9)} ns`;
  return value >= 0.0009995 ? `${rounded(value * 1e3)} ms` : `${rounded(value * 1e6)} µs`;
}

/**
 * A value with a decimal prefix before its unit, as in `1.50 GB`.
 * @param {number} value
 * @param {string} unit
 */
export function scaled(value, unit) {
  let power = 0;
  while (power < 5 && value >= 999.5 * 1000 ** power) power += 1;
  return `${rounded(value / 1000 ** power)} ${["", "k", "M", "G", "T", "P"][power]}${unit}`;
}

/** @param {number} share */
export function percent(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
}

/**
 * A number with its noun, which is plural unless the number is 1.
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${GROUPED.format(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * A value of a metric, in that metric's unit as Cube names it: `sec`, `bytes` or `occ`. A derived metric may also be in
 * `bytes/sec` or `occ/sec`, and is NaN where it has no value.
 * @param {number} value
 * @param {string} unit
 * @returns {string}
 */
export function amount(value, unit) {
  if (Number.isNaN(value)) return MISSING;
  if (value < 0) return `-${amount(-value, unit)}`;
  if (unit === "sec") return seconds(value);
  if (value === 0) return "0";
  if (unit === "bytes") return scaled(value, "B");
  if (unit === "bytes/sec") return scaled(value, "B/s");
  if (unit === "occ/sec") return scaled(value, "/s");
  if (value < 1e19 && (value >= 100 || Number.isInteger(value))) return GROUPED.format(value);
  return value >= 0.01 && value < 100 ? value.toFixed(2) : value.toExponential(2);
}

/**
 * Like `amount`, but with an exponent if the text would have more than ten characters.
 * @param {number} value
 * @param {string} unit
 */
export function briefAmount(value, unit) {
  const text = Number.isNaN(value) ? "n/a" : amount(value, unit);
  return text.length <= 10 ? text : value.toExponential(2).replace("+", "");
}

/** @param {number | null} value */
export function efficiency(value) {
  return value === null ? MISSING : value.toFixed(3);
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Ranks in words, with runs of neighbours as ranges: `ranks 0–3, 7`.
 * @param {number[]} ranks
 */
export function rankList(ranks) {
  const sorted = [...ranks].sort((a, b) => a - b);
  const firsts = sorted.filter((rank, at) => sorted[at - 1] !== rank - 1);
  const lasts = sorted.filter((rank, at) => sorted[at + 1] !== rank + 1);
  const ranges = firsts.map((first, at) => (first === lasts[at] ? first : `${first}–${lasts[at]}`));
  return `${ranks.length > 1 ? "ranks" : "rank"} ${ranges.join(", ")}`;
}

/**
 * The sentence that says what the times in a list or a table are sums over.
 * @param {{ranks: number, locations: number}} report
 */
export function sumsOver({ ranks, locations }, subject = "Times") {
  if (locations === 1) return `${subject} are those of the only thread.`;
  return `${subject} are sums over all ${count(locations, locations > ranks ? "thread" : "rank")}.`;
}
