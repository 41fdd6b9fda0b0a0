// A grid of coloured cells, for the heat map and the communication matrix. All cells of one shade are a single SVG
// path, so that ten thousand of them draw quickly.

import { shadeOf } from "../base/colours.js";
import { plainKey, svg } from "../base/dom.js";
import { figure } from "./figure.js";
import { clipped, colourScale, label, textWidth } from "./parts.js";

/** The margins around the cells, in pixels like all sizes here. */
const [LEFT, TOP, BOTTOM] = [62, 42, 48];
const LARGEST_CELL = 72;
/** The most width and height of a saved chart, and the most width on the page. */
const FULL_SIZE = 604;

/** @typedef {{row: number, column: number, value: number}} GridCell */
/** @typedef {{title: string, length: number, name: (index: number) => string}} GridAxis */

/**
 * @template {GridCell} C
 * @typedef {object} Grid
 * @property {string} name
 * @property {C[]} cells
 * @property {GridAxis} rows
 * @property {GridAxis} columns
 * @property {[number, number]} range The values at the ends of the colour scale.
 * @property {boolean} [isSigned] Whether the values are differences. Zero is then in the middle of the range.
 * @property {(value: number) => string} format
 * @property {(cell: C) => string} tip
 * @property {number} [height] The height that the chart may take. By default it is at most square.
 */

/**
 * The cell that each key leads to, in a list that is sorted by row and column. Places without a cell are skipped.
 * @param {GridCell[]} cells
 * @param {number} at
 * @returns {Record<string, (() => number) | undefined>}
 */
function steps(cells, at) {
  const vertical = (/** @type {number} */ step) => {
    let best = at;
    while (cells[best + step] && cells[best].row === cells[at].row) best += step;
    const distance = (/** @type {number} */ to) => Math.abs(cells[to].column - cells[at].column);
    while (cells[best + step]?.row === cells[best].row && distance(best + step) < distance(best)) best += step;
    return cells[best].row === cells[at].row ? at : best;
  };
  return {
    ArrowLeft: () => Math.max(0, at - 1),
    ArrowRight: () => Math.min(cells.length - 1, at + 1),
    ArrowUp: () => vertical(-1),
    ArrowDown: () => vertical(1),
    Home: () => 0,
    End: () => cells.length - 1,
  };
}

/**
 * The frame that takes the keyboard's focus, and that the arrow keys move from cell to cell. It starts at the largest.
 * @template {GridCell} C
 * @param {Grid<C>} grid
 * @param {number} wide
 * @param {number} high
 */
function cursor({ cells, tip }, wide, high) {
  const frame = svg("rect", { class: "cursor", width: wide, height: high, tabindex: 0, role: "img" });
  let cell = cells.reduce((most, cell) => (Math.abs(cell.value) > Math.abs(most.value) ? cell : most));
  const place = () => {
    const [x, y, text] = [LEFT + cell.column * wide, TOP + cell.row * high, tip(cell)];
    for (const [name, value] of Object.entries({ x, y, "data-tip": text, "aria-label": text })) {
      frame.setAttribute(name, String(value));
    }
  };
  frame.addEventListener("keydown", (event) => {
    const sorted = [...cells].sort((a, b) => a.row - b.row || a.column - b.column);
    const step = steps(sorted, sorted.indexOf(cell))[plainKey(event)];
    if (!step) return;
    event.preventDefault();
    cell = sorted[step()];
    place();
  });
  place();
  return frame;
}

/**
 * @template {GridCell} C
 * @param {Grid<C>} grid It must have a cell.
 */
export function cellGrid(grid) {
  return figure(grid.name, FULL_SIZE, (room, isSaved) => {
    const width = grid.height ? room : Math.min(room, FULL_SIZE);
    return drawing(grid, [width, isSaved || !grid.height ? width + 16 : grid.height], isSaved);
  });
}

/**
 * @template {GridCell} C
 * @param {Grid<C>} grid
 * @param {[number, number]} room The width and the height that the chart may take.
 * @param {boolean} isSaved
 */
function drawing(grid, room, isSaved) {
  const { cells, rows, columns, range, isSigned, format, tip } = grid;
  const [least, most] = range;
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
  const point = (/** @type {PointerEvent} */ { clientX, clientY }) => {
    const box = area.getBoundingClientRect();
    const row = Math.floor(((clientY - box.top) / box.height) * rows.length);
    const column = Math.floor(((clientX - box.left) / box.width) * columns.length);
    const cell = cells.find((cell) => cell.row === row && cell.column === column);
    body.setAttribute("data-tip", cell ? tip(cell) : "");
  };
  body.addEventListener("pointermove", point);
  body.addEventListener("pointerdown", point);
  const whole = Math.max(room[0], LEFT + 204);
  const parts = [
    label(LEFT, 10, clipped(columns.title, (whole - LEFT) * 0.85), "strong"),
    svg("text", { class: "strong end", transform: `translate(14 ${TOP}) rotate(-90)` }, rows.title),
    marks(columns, wide, 40).map((at) => label(LEFT + (at + 0.5) * wide, TOP - 11, columns.name(at), "middle")),
    marks(rows, high, 17).map((at) => label(LEFT - 6, TOP + (at + 0.5) * high, rows.name(at), "end")),
    body,
    !isSaved && cursor(grid, wide, high),
    colourScale(LEFT, TOP + height + 14, [format(least), format(most)], isSigned),
  ];
  const needed = LEFT + Math.max(width, 200, 1.2 * textWidth(columns.title)) + 12;
  return { width: Math.min(whole, needed), height: TOP + height + BOTTOM, parts };
}
