// Line charts of predictions, which have a number on each axis.

import { svg } from "../base/dom.js";
import { figure, walkable } from "./figure.js";
import { axisTitle, clipped, gridLines, label, legend, linear, ticks } from "./parts.js";

/** @typedef {{title: string, format: (value: number) => string}} Axis */
/** @typedef {{name: string, points: [number, number][]}} Curve */

const HEIGHT = 300;
const DASHES = ["none", "6 3", "2 3", "8 3 2 3"];

/**
 * @param {string} title
 * @param {[Axis, Axis]} axes The horizontal one and the vertical one. Both start at 0.
 * @param {Curve[]} curves At most four.
 * @param {{name: string, value: number}} [limit] A horizontal line.
 */
export function curveChart(title, [across, up], curves, limit) {
  return figure(title, 560, (width) => {
    const [left, right] = [72, width - 26];
    const series = curves.map((curve, at) => ({ ...curve, colour: `series-${at}`, dashes: DASHES[at] }));
    const entries = series.map((each) => ({ ...each, name: clipped(each.name, 220) }));
    const key = legend([...entries, ...(limit ? [{ ...limit, colour: "low", dashes: "4 3" }] : [])], [left, right], 2);
    const [top, bottom] = [key.bottom + 10, HEIGHT - 42];
    const all = curves.flatMap(({ points }) => points);
    const [widest, highest] = [0, 1].map((axis) => Math.max(0, ...all.map((point) => point[axis])));
    const [x, y] = [linear(0, widest, left, right), linear(0, highest * 1.05, bottom, top)];
    const dots = series.flatMap(({ name, points, colour }) =>
      points.map(([change, value]) =>
        svg("circle", {
          cx: x(change),
          cy: y(value),
          r: 3.4,
          style: `fill: var(--${colour})`,
          "data-tip": `${name}\n${across.title}: ${across.format(change)}\n${up.title}: ${up.format(value)}`,
        }),
      ),
    );
    const lines = series.map(({ points, colour, dashes }) =>
      svg("path", {
        class: "series",
        d: `M${points.map(([change, value]) => `${x(change)} ${y(value)}`).join("L")}`,
        "stroke-dasharray": dashes,
        style: `stroke: var(--${colour})`,
      }),
    );
    const parts = [
      key.parts,
      axisTitle((top + bottom) / 2, up.title),
      gridLines(ticks(0, highest * 1.05), y, [left, right], up.format),
      ticks(0, widest, width / 110).map((mark) => label(x(mark), bottom + 13, across.format(mark), "middle")),
      label((left + right) / 2, bottom + 31, across.title, "middle"),
      limit && svg("path", { class: "threshold", d: `M${left} ${y(limit.value)}H${right}` }),
      lines,
      walkable(dots),
    ];
    return { width, height: HEIGHT, parts };
  });
}
