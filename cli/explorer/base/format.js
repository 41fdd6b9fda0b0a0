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
 * A value of a metric, in that metric's unit as Cube names it: `sec`, `bytes` or `occ`.
 * @param {number} value
 * @param {string} unit
 * @returns {string}
 */
export function amount(value, unit) {
  if (value < 0) return `-${amount(-value, unit)}`;
  if (unit === "sec") return seconds(value);
  if (value === 0) return "0";
  if (unit === "bytes") return scaled(value, "B");
  if (value < 1e19 && (value >= 100 || Number.isInteger(value))) return GROUPED.format(value);
  return value >= 0.01 && value < 100 ? value.toFixed(2) : value.toExponential(2);
}

/**
 * Like `amount`, but with an exponent if the text would have more than ten characters.
 * @param {number} value
 * @param {string} unit
 */
export function briefAmount(value, unit) {
  const text = amount(value, unit);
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
