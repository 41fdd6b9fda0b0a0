// The box plot of a value over the locations, with its mean and standard deviation beside it.

/** @import { Spread } from "../data/spread.js" */
import { svg } from "../base/dom.js";
import { briefAmount } from "../base/format.js";
import { figure } from "./figure.js";
import { axisTitle, clipped, gridLines, label, linear, ticks } from "./parts.js";

/**
 * @param {Spread} spread
 * @param {{title: string, unit: string}} metric
 * @param {number} height In pixels.
 */
export function boxPlot(spread, metric, height) {
  return figure("Box plot", 420, (width, isSaved) => drawing(spread, metric, width, isSaved ? 320 : height));
}

/**
 * @param {Spread} spread
 * @param {{title: string, unit: string}} metric
 * @param {number} width
 * @param {number} height
 */
function drawing({ least, lower, median, upper, most, mean, deviation }, { title, unit }, width, height) {
  const [left, right] = [84, width - 12];
  const [lowest, highest] = [Math.min(least, mean - deviation), Math.max(most, mean + deviation)];
  // The margin is at least 4% of the mean. So the axis's labels differ in their three digits, and values that are
  // nearly equal look so.
  const margin = Math.max((highest - lowest) / 12, Math.abs(mean) / 25);
  const [low, high] = [Math.max(lowest - margin, least < 0 ? -Infinity : 0), highest + margin];
  const y = linear(low, high, height - 28, 12);
  const [box, bar] = [0.26, 0.76].map((share) => left + share * (right - left));
  const whisker = (/** @type {number} */ x, /** @type {number} */ from, /** @type {number} */ to) =>
    `M${x} ${y(from)}V${y(to)}M${x - 14} ${y(from)}h28M${x - 14} ${y(to)}h28`;
  const parts = [
    axisTitle((height - 16) / 2, clipped(`${title} of a location`, height - 20)),
    gridLines(ticks(low, high), y, [left, right], (value) => briefAmount(value, unit)),
    svg("path", { class: "whisker", d: whisker(box, least, most) }),
    svg("rect", { class: "box", x: box - 36, y: y(upper), width: 72, height: y(lower) - y(upper), rx: 2 }),
    svg("path", { class: "median", d: `M${box - 36} ${y(median)}h72` }),
    svg("path", { class: "whisker", d: whisker(bar, Math.max(low, mean - deviation), mean + deviation) }),
    svg("circle", { class: "mean", cx: bar, cy: y(mean), r: 5.5 }),
    label(box, height - 12, "Quartiles, range", "middle ink"),
    label(bar, height - 12, "Mean ± deviation", "middle ink"),
  ];
  return { width, height, parts };
}
