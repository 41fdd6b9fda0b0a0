// The spread of a value over locations: its extremes, quartiles, mean and standard deviation.

/**
 * @typedef {object} Spread
 * @property {number} count
 * @property {number} least
 * @property {number} lower The lower quartile.
 * @property {number} median
 * @property {number} upper The upper quartile.
 * @property {number} most
 * @property {number} mean
 * @property {number} deviation
 * @property {number} leastAt The location with the smallest value.
 * @property {number} mostAt The location with the largest value.
 */

/**
 * Names the ten numbers that `popmeter html` stores for a spread if it has summarised the locations.
 * @param {Iterable<number>} figures
 * @returns {Spread}
 */
export function storedSpread([count, least, lower, median, upper, most, mean, deviation, leastAt, mostAt]) {
  return { count, least, lower, median, upper, most, mean, deviation, leastAt, mostAt };
}

/**
 * Computes the spread of a row of values.
 * @param {Float64Array} row
 * @param {number[]} locations The locations whose values count.
 */
export function spreadOf(row, locations) {
  const sorted = Float64Array.from(locations, (location) => row[location]).sort();
  const count = sorted.length;
  const mean = sorted.reduce((sum, value) => sum + value, 0) / count;
  const deviation = Math.sqrt(sorted.reduce((sum, value) => sum + (value - mean) ** 2, 0) / count);
  const quantiles = [0, 0.25, 0.5, 0.75, 1].map((share) => {
    const place = share * (count - 1);
    return sorted[Math.floor(place)] + (place % 1) * (sorted[Math.ceil(place)] - sorted[Math.floor(place)]);
  });
  const ends = [sorted[0], sorted[count - 1]].map((end) => locations.find((location) => row[location] === end) ?? 0);
  return storedSpread([count, ...quantiles, mean, deviation, ...ends]);
}
