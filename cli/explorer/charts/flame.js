// The flame graph: each call path as wide as its inclusive value, under its caller.

/** @import { CallSelection } from "../data/selection.js" */
import { shadeOf } from "../base/colours.js";
import { svg } from "../base/dom.js";
import { amount, percent } from "../base/format.js";
import { clipped, colourScale, figure, label } from "./frame.js";

const FRAME = 24;
const [LEGEND_WIDTH, LEGEND_HEIGHT] = [266, 44];
/** In pixels. Narrower frames appear on zooming in. */
const NARROWEST = 0.75;

/**
 * A frame's colour is that of its own value, against the largest.
 * @param {object} flame
 * @param {CallSelection} flame.calls
 * @param {number} flame.zoom The call path that fills the width, if it is one.
 * @param {number} flame.width
 * @param {(call: number) => string} flame.name
 * @param {(siblings: number[]) => number[]} flame.shown Those that are drawn, in order.
 * @param {(call: number, isDouble: boolean) => void} flame.click
 */
export function flameGraph({ calls, zoom, width, name, shown, click }) {
  const { run, own, inclusive, weights, metrics } = calls;
  const [tree, { isDifference }] = [run.callTree, run.description];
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
  for (const { call, x } of frames) layOut(tree.children[call], x, tree.depths[call] + 1);

  const draw = (/** @type {typeof frames[number]} */ { call, x, wide }) => {
    const [y, shade] = [tree.depths[call] * FRAME + 1, shadeOf(own[call] / largest, isDifference ? own[call] : null)];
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
      svg("rect", { x, y, width: wide, height: FRAME - 1, rx: 2, style: `fill: var(--shade-${shade})` }),
      text && svg("text", { x: x + 5, y: y + 15.5, style: `fill: var(--ink-${shade})` }, text),
    );
  };
  const deepest = frames.reduce((most, { call }) => Math.max(most, tree.depths[call]), 0);
  const bottom = (deepest + 1) * FRAME + 2;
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
