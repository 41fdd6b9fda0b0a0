// The flame graph. Each call path is a frame under its caller's, and is as wide as its inclusive value.

/** @import { CallSelection } from "../data/call-selection.js" */
import { shadeOf } from "../base/colours.js";
import { plainKey, svg } from "../base/dom.js";
import { amount, percent } from "../base/format.js";
import { bareName } from "../base/names.js";
import { figure, walkable } from "./figure.js";
import { clipped, colourScale, label, textWidth } from "./parts.js";

const SAVED_WIDTH = 1200;
/** The height of a frame, in pixels. */
const FRAME_HEIGHT = 24;
const [LEGEND_WIDTH, LEGEND_HEIGHT] = [266, 44];
/** Frames narrower than this many pixels are drawn only when zooming in has widened them. */
const NARROWEST = 0.75;

/**
 * @typedef {object} Flame
 * @property {CallSelection} calls
 * @property {number} zoom The call path that fills the width, or -1 for the whole tree.
 * @property {(call: number) => string} name
 * @property {(siblings: number[]) => number[]} shown Picks the siblings that are drawn, and sorts them.
 * @property {(call: number, zooms: boolean) => void} choose
 */
/** @typedef {{call: number, x: number, wide: number}} Frame */

/**
 * The first of these names that fits in `width` pixels, or else as much of the last as does.
 * @param {string[]} names
 * @param {number} width
 */
function fitting(names, width) {
  return width < 24 ? "" : (names.find((name) => textWidth(name) <= width) ?? clipped(names[names.length - 1], width));
}

/**
 * Lets the arrow keys go to a frame's neighbours, its caller and its first callee.
 * @param {SVGElement[]} marks
 * @param {Frame[]} frames Level by level, from left to right.
 * @param {CallSelection} calls
 */
function withKeys(marks, frames, { run, paths }) {
  const { parents, depths } = run.callTree;
  const step = (/** @type {number} */ at, /** @type {string} */ key) => {
    const { call } = frames[at];
    if (key === "ArrowUp") return frames.findIndex((frame) => frame.call === parents[call]);
    if (key === "ArrowDown") return frames.findIndex((frame) => parents[frame.call] === call);
    const next = key === "ArrowLeft" ? at - 1 : key === "ArrowRight" ? at + 1 : undefined;
    return next === undefined || depths[frames[next]?.call] === depths[call] ? next : -1;
  };
  const selected = frames.findIndex(({ call }) => paths.includes(call));
  return walkable(marks, step, Math.max(0, selected));
}

/** @param {Flame} flame */
export function flameGraph(flame) {
  const picture = figure("Flame graph", SAVED_WIDTH, (width, isSaved) => drawing(flame, width, isSaved));
  const choose = (/** @type {Event} */ { target }, /** @type {boolean} */ zooms) => {
    const call = target instanceof Element ? target.closest(".frame")?.getAttribute("data-call") : null;
    if (call) flame.choose(Number(call), zooms);
    return Boolean(call);
  };
  picture.addEventListener("click", (event) => choose(event, event.detail > 1));
  picture.addEventListener("keydown", (event) => {
    if (["Enter", " "].includes(plainKey(event)) && choose(event, event.shiftKey)) event.preventDefault();
  });
  return picture;
}

/**
 * Draws the graph. A frame's colour shows its exclusive value, as a share of the largest such value.
 * @param {Flame} flame
 * @param {number} width
 * @param {boolean} isSaved A saved graph has full names wherever they fit.
 */
function drawing({ calls, zoom, name, shown }, width, isSaved) {
  const { run, own, inclusive, weights, metrics } = calls;
  const tree = run.callTree;
  const { isDifference } = run.description;
  const path = tree.has(zoom) && weights[zoom] > 0 ? tree.path(zoom) : [];
  const scale = width / (path.length > 0 ? weights[zoom] : calls.weight);
  const largest = own.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  /** @type {Frame[]} */
  const frames = [];
  const layOut = (/** @type {number[]} */ siblings, /** @type {number} */ x, /** @type {number} */ depth) => {
    for (const call of depth < path.length ? [path[depth]] : shown(siblings)) {
      const wide = Math.min(width, weights[call] * scale);
      if (wide >= NARROWEST) frames.push({ call, x, wide });
      x += wide;
    }
  };
  layOut(tree.roots, 0, 0);
  // The list grows during this loop, which so goes through the tree level by level.
  for (const { call, x } of frames) layOut(tree.children[call], x, tree.depths[call] + 1);

  const draw = (/** @type {Frame} */ { call, x, wide }) => {
    const y = tree.depths[call] * FRAME_HEIGHT + 1;
    const shade = shadeOf(own[call] / largest, isDifference ? own[call] : null);
    const share = isDifference ? "" : ` (${percent(inclusive[call] / metrics.total)})`;
    const values = `${amount(inclusive[call], metrics.unit)}${share}, ${amount(own[call], metrics.unit)} of its own`;
    const full = run.regionOf(call).name;
    const text =
      wide >= 32 && fitting([isSaved ? full : name(call), name(call), bareName(full), bareName(full, 1)], wide - 8);
    return svg(
      "g",
      {
        class: calls.paths.includes(call) ? "frame selected" : "frame",
        "data-call": call,
        role: "button",
        "data-control": `frame ${call}`,
        "data-tip": `${full}\n${values}`,
      },
      svg("rect", { x, y, width: wide, height: FRAME_HEIGHT - 1, rx: 2, style: `fill: var(--shade-${shade})` }),
      text && svg("text", { x: x + 5, y: y + 15.5, style: `fill: var(--ink-${shade})` }, text),
    );
  };
  const deepest = frames.reduce((most, { call }) => Math.max(most, tree.depths[call]), 0);
  const bottom = (deepest + 1) * FRAME_HEIGHT + 2;
  const [least, most] = [isDifference ? -largest : 0, largest].map((end) => amount(end, metrics.unit));
  const legend = [label(0, bottom + 16, "Own value"), colourScale(72, bottom + 12, [least, most], isDifference)];
  const parts = [withKeys(frames.map(draw), frames, calls), legend];
  return { width: Math.max(width, LEGEND_WIDTH), height: bottom + LEGEND_HEIGHT, parts };
}
