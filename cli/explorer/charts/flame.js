// The flame graph. Each call path is a frame under its caller's, and is as wide as its inclusive value.

/** @import { CallSelection } from "../data/selection.js" */
import { shadeOf } from "../base/colours.js";
import { svg } from "../base/dom.js";
import { amount, percent } from "../base/format.js";
import { clipped, colourScale, figure, label } from "./figure.js";

/** The height of a frame, in pixels. */
const FRAME_HEIGHT = 24;
const [LEGEND_WIDTH, LEGEND_HEIGHT] = [266, 44];
/** Frames narrower than this many pixels are drawn only when zooming in has widened them. */
const NARROWEST = 0.75;

/**
 * Draws the graph. A frame's colour shows its exclusive value, as a share of the largest such value.
 * @param {object} flame
 * @param {CallSelection} flame.calls
 * @param {number} flame.zoom The call path that fills the width, or -1 for the whole tree.
 * @param {number} flame.width
 * @param {(call: number) => string} flame.name
 * @param {(siblings: number[]) => number[]} flame.shown Picks the siblings that are drawn, and sorts them.
 * @param {(call: number, isDouble: boolean) => void} flame.click
 */
export function flameGraph({ calls, zoom, width, name, shown, click }) {
  const { run, own, inclusive, weights, metrics } = calls;
  const tree = run.callTree;
  const { isDifference } = run.description;
  const path = tree.has(zoom) && weights[zoom] > 0 ? tree.path(zoom) : [];
  const scale = width / (path.length > 0 ? weights[zoom] : calls.weight);
  const largest = own.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  /** @type {{call: number, x: number, wide: number}[]} */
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

  const draw = (/** @type {typeof frames[number]} */ { call, x, wide }) => {
    const y = tree.depths[call] * FRAME_HEIGHT + 1;
    const shade = shadeOf(own[call] / largest, isDifference ? own[call] : null);
    const share = isDifference ? "" : ` (${percent(inclusive[call] / metrics.total)})`;
    const values = `${amount(inclusive[call], metrics.unit)}${share}, ${amount(own[call], metrics.unit)} of its own`;
    const text = clipped(name(call), wide - 8);
    return svg(
      "g",
      {
        class: calls.paths.includes(call) ? "frame selected" : "frame",
        "data-call": call,
        "data-tip": `${run.regionOf(call).name}\n${values}`,
      },
      svg("rect", { x, y, width: wide, height: FRAME_HEIGHT - 1, rx: 2, style: `fill: var(--shade-${shade})` }),
      text && svg("text", { x: x + 5, y: y + 15.5, style: `fill: var(--ink-${shade})` }, text),
    );
  };
  const deepest = frames.reduce((most, { call }) => Math.max(most, tree.depths[call]), 0);
  const bottom = (deepest + 1) * FRAME_HEIGHT + 2;
  const [least, most] = [isDifference ? -largest : 0, largest].map((end) => amount(end, metrics.unit));
  const legend = [label(0, bottom + 16, "Own value"), colourScale(72, bottom + 12, [least, most], isDifference)];
  const picture = figure(
    "Flame graph",
    Math.max(width, LEGEND_WIDTH),
    bottom + LEGEND_HEIGHT,
    frames.map(draw),
    legend,
  );
  picture.addEventListener("click", ({ target, detail }) => {
    const call = target instanceof Element ? target.closest(".frame")?.getAttribute("data-call") : null;
    if (call) click(Number(call), detail > 1);
  });
  return picture;
}
