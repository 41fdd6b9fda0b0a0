// Line charts of rows of the scaling table over the sizes of the runs.

/** @import { Table, TableRow } from "../data/types.js" */
import { svg } from "../base/dom.js";
import { THRESHOLDS } from "../help/efficiencies.js";
import { figure, walkable } from "./figure.js";
import { THRESHOLD_ENTRY, axisTitle, gridLines, label, legend, linear, textWidth, ticks } from "./parts.js";

const DASHES = ["none", "6 3", "2 3"];
/**
 * If a speed-up exceeds this, the vertical axis is logarithmic like the horizontal one, so that the ideal is straight.
 */
const MAX_LINEAR_SPEEDUP = 3;

/**
 * @param {string} title
 * @param {Table["columns"]} columns
 * @param {TableRow[]} rows The rows to plot, which must be all efficiencies or all ratios.
 * @param {number} height
 */
export function scalingPlot(title, columns, rows, height) {
  return figure(title, 560, (width, isSaved) => drawing(title, columns, rows, [width, isSaved ? 320 : height]));
}

/**
 * @param {string} title
 * @param {Table["columns"]} columns
 * @param {TableRow[]} rows
 * @param {[number, number]} size
 */
function drawing(title, columns, rows, [width, height]) {
  const [left, right] = [54, width - 14];
  const isEfficiency = rows[0].unit === "efficiency";
  const series = rows.map((row, at) => {
    const isIdeal = row.key === "ideal_speedup";
    return { ...row, isIdeal, colour: isIdeal ? "muted" : `series-${at}`, dashes: DASHES[at] };
  });
  const key = legend(
    [...(rows.length > 1 ? series : []), ...(isEfficiency ? [THRESHOLD_ENTRY] : [])],
    [left, right],
    24,
  );
  const [top, bottom] = [key.bottom + 10, height - 42];

  // Sizes are placed by the logarithm of their threads, or evenly if two would fall on one point, as 2×4 and 4×2 do.
  const areDistinct = new Set(columns.map(({ threads }) => threads)).size === columns.length;
  const places = columns.map(({ threads }, at) => (areDistinct ? Math.log2(threads) : at));
  const across = linear(places[0], places[places.length - 1], left + 16, right - 16);
  const xs = places.map((place) => (columns.length > 1 ? across(place) : (left + right) / 2));
  const cells = rows.flatMap(({ cells }) => cells).flatMap((cell) => (cell ? [cell] : []));
  const values = cells.flatMap(({ value, spread }) => [value, spread?.min ?? value, spread?.max ?? value]);
  const [least, most] = [Math.min(1, ...values), Math.max(1, ...values)];
  const isLogarithmic = !isEfficiency && most > MAX_LINEAR_SPEEDUP && least > 0;
  const [low, high] = isLogarithmic ? [Math.floor(Math.log2(least)), Math.ceil(Math.log2(most))] : [0, most * 1.04];
  const upwards = linear(low, high, bottom, top);
  const y = (/** @type {number} */ value) => upwards(isLogarithmic ? Math.log2(value) : value);
  const marks = isLogarithmic
    ? ticks(low, high, 8)
        .filter(Number.isInteger)
        .map((power) => 2 ** power)
    : ticks(0, high, 6);

  /** @type {SVGElement[]} */
  const dots = [];
  const draw = (/** @type {typeof series[number]} */ { name, cells, colour, dashes, isIdeal }) => {
    const d = cells.map((cell, at) => (cell ? `${cells[at - 1] ? "L" : "M"}${xs[at]} ${y(cell.value)}` : "")).join("");
    const points = cells.flatMap((cell, at) => {
      if (!cell || isIdeal) return [];
      const tip = `${name} at ${columns[at].label}: ${cell.value.toFixed(isEfficiency ? 3 : 2)}`;
      const { spread } = cell;
      const dot = svg("circle", {
        cx: xs[at],
        cy: y(cell.value),
        r: 3.6,
        style: `fill: var(--${colour})`,
        "data-tip": tip,
      });
      dots.push(dot);
      return [
        spread && svg("path", { class: "range", d: `M${xs[at] - 4} ${y(spread.min)}h8h-4V${y(spread.max)}h-4h8` }),
        dot,
      ];
    });
    return svg(
      "g",
      { style: `stroke: var(--${colour})` },
      svg("path", { class: "series", d, "stroke-dasharray": dashes }),
      points,
    );
  };
  // The right edge of the last label on the horizontal axis. A label that would overlap it is left out.
  let taken = -Infinity;
  const sizes = columns.map((column, at) => {
    const half = textWidth(column.label) / 2 + 2;
    if (xs[at] - half < taken) return null;
    taken = xs[at] + half;
    return label(xs[at], bottom + 13, column.label.replace("x", "×"), "middle");
  });
  const parts = [
    axisTitle((top + bottom) / 2, isEfficiency ? "Efficiency" : "Speed-up"),
    label(4, 10, title, "strong"),
    key.parts,
    gridLines(marks, y, [left, right], (value) =>
      isEfficiency ? value.toFixed(1) : String(Number(value.toPrecision(6))),
    ),
    isEfficiency && svg("path", { class: "threshold", d: `M${left} ${y(THRESHOLDS.low)}H${right}` }),
    sizes,
    label((left + right) / 2, bottom + 31, "Ranks × threads", "middle"),
    series.map(draw).reverse(),
  ];
  walkable(dots);
  return { width, height, parts };
}
