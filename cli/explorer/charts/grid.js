// A grid of coloured cells, for the heat map and the communication matrix. All cells of one shade are a single SVG
// path, so that ten thousand of them draw quickly.

import { shadeOf } from "../base/colours.js";
import { svg } from "../base/dom.js";
import { colourScale, figure, label } from "./figure.js";

/** The margins around the cells, in pixels like all sizes here. */
const [LEFT, TOP, BOTTOM] = [62, 42, 48];
const LARGEST_CELL = 72;

/** @typedef {{row: number, column: number, value: number}} GridCell */
/** @typedef {{title: string, length: number, name: (index: number) => string}} GridAxis */

/**
 * @template {GridCell} C
 * @param {object} grid
 * @param {string} grid.name
 * @param {C[]} grid.cells
 * @param {GridAxis} grid.rows
 * @param {GridAxis} grid.columns
 * @param {[number, number]} grid.range The values at the ends of the colour scale.
 * @param {boolean} [grid.isSigned] Whether the values are differences. Zero is then in the middle of the range.
 * @param {(value: number) => string} grid.format
 * @param {(cell: C) => string} grid.tip
 * @param {[number, number]} grid.room The width and the height that the chart may take.
 */
export function cellGrid({ name, cells, rows, columns, range: [least, most], isSigned, format, tip, room }) {
  const fit = (/** @type {number} */ pixels, /** @type {GridAxis} */ axis) =>
    Math.min(LARGEST_CELL, Math.max(pixels, 60) / axis.length);
  const [wide, high] = [fit(room[0] - LEFT - 12, columns), fit(room[1] - TOP - BOTTOM, rows)];
  const gap = Math.min(wide, high) > 6 ? 1 : 0;
  /** @type {Map<string, string>} */
  const paths = new Map();
  const size = `h${(wide - gap).toFixed(2)}v${(high - gap).toFixed(2)}h-${(wide - gap).toFixed(2)}z`;
  const numbers = [];
  for (const { row, column, value } of cells) {
    const shade = isSigned
      ? shadeOf(value / most, value)
      : shadeOf(most > least ? (value - least) / (most - least) : Number(value !== 0));
    const [x, y] = [LEFT + column * wide, TOP + row * high];
    paths.set(shade, `${paths.get(shade) ?? ""}M${Math.round(x * 100) / 100} ${Math.round(y * 100) / 100}${size}`);
    if (wide < 54 || high < 18) continue;
    const style = `fill: var(--ink-${shade})`;
    numbers.push(svg("text", { x: x + wide / 2, y: y + high / 2 + 4, class: "middle cell", style }, format(value)));
  }
  // The rows or columns that get a label: every 2^n-th, such that labels are at least `apart` pixels apart.
  const marks = (/** @type {GridAxis} */ axis, /** @type {number} */ cell, /** @type {number} */ apart) => {
    const step = 2 ** Math.max(0, Math.ceil(Math.log2(apart / cell)));
    return Array.from({ length: Math.ceil(axis.length / step) }, (_, at) => at * step);
  };
  const [width, height] = [wide * columns.length, high * rows.length];
  const area = svg("rect", { class: "area", x: LEFT, y: TOP, width, height });
  const body = svg(
    "g",
    { class: "cells" },
    area,
    [...paths].map(([shade, d]) => svg("path", { d, style: `fill: var(--shade-${shade})` })),
    numbers,
  );
  body.addEventListener("pointermove", ({ clientX, clientY }) => {
    const box = area.getBoundingClientRect();
    const row = Math.floor(((clientY - box.top) / box.height) * rows.length);
    const column = Math.floor(((clientX - box.left) / box.width) * columns.length);
    const cell = cells.find((cell) => cell.row === row && cell.column === column);
    body.setAttribute("data-tip", cell ? tip(cell) : "");
  });
  return figure(
    name,
    LEFT + Math.max(width, 200) + 12,
    TOP + height + BOTTOM,
    label(LEFT, 10, columns.title, "strong"),
    svg("text", { class: "strong end", transform: `translate(14 ${TOP}) rotate(-90)` }, rows.title),
    marks(columns, wide, 40).map((at) => label(LEFT + (at + 0.5) * wide, TOP - 11, columns.name(at), "middle")),
    marks(rows, high, 17).map((at) => label(LEFT - 6, TOP + (at + 0.5) * high, rows.name(at), "end")),
    body,
    colourScale(LEFT, TOP + height + 14, [format(least), format(most)], isSigned),
  );
}
