// The roofline: each hot function's floating-point rate over its operations per byte, under what the node can do.

import { svg } from "../base/dom.js";
import { scaled, seconds } from "../base/format.js";
import { figure, walkable } from "./figure.js";
import { axisTitle, clipped, gridLines, label, linear, ticks } from "./parts.js";

/** @typedef {{name: string, time: number, intensity: number, rate: number}} Point */
/** @typedef {{flops: number, bandwidth: number}} Roof */

const HEIGHT = 340;

/**
 * A logarithmic axis with whole decades that holds all `values`.
 * @param {number[]} values
 * @param {[number, number]} ends The coordinates of its low and its high end.
 */
function logarithmic(values, [from, to]) {
  const [low, high] = [
    Math.floor(Math.log10(Math.min(...values) / 1.5)),
    Math.ceil(Math.log10(Math.max(...values) * 1.5)),
  ];
  const place = linear(low, high, from, to);
  const powers = ticks(low, high, 6).filter(Number.isInteger);
  return {
    least: 10 ** low,
    marks: powers.map((power) => 10 ** power),
    at: (/** @type {number} */ value) => place(Math.log10(value)),
  };
}

/**
 * @param {Point[]} points The one with the most time first.
 * @param {Roof | null} roof
 * @param {number} width
 */
function drawing(points, roof, width) {
  const [left, right, top, bottom] = [96, width - 18, 14, HEIGHT - 42];
  const ridge = roof ? [roof.flops / roof.bandwidth] : [];
  const x = logarithmic([...points.map(({ intensity }) => intensity), ...ridge], [left, right]);
  const roofRates = roof ? [roof.flops, roof.bandwidth * x.least] : [];
  const y = logarithmic([...points.map(({ rate }) => rate), ...roofRates], [bottom, top]);
  /** @type {[number, number][]} Where names have been written. One that would overlap another is left to its tooltip. */
  const taken = [];
  const names = points.map(({ name, intensity, rate }) => {
    const [across, down] = [x.at(intensity) + 10, y.at(rate)];
    if (
      taken.some(([otherAcross, otherDown]) => Math.abs(otherAcross - across) < 180 && Math.abs(otherDown - down) < 14)
    )
      return null;
    taken.push([across, down]);
    return label(across, down, clipped(name, Math.min(170, width - across)), "ink");
  });
  const dots = points.map(({ name, time, intensity, rate }) =>
    svg("circle", {
      cx: x.at(intensity),
      cy: y.at(rate),
      r: 3 + 4 * Math.sqrt(time / points[0].time),
      style: "fill: var(--series-1)",
      "data-tip": `${name}: ${scaled(rate, "flop/s")} at ${intensity.toPrecision(2)} flop/B, for ${seconds(time)}`,
    }),
  );
  const parts = [
    axisTitle((top + bottom) / 2, "Rate of a node"),
    gridLines(y.marks, y.at, [left, right], (rate) => scaled(rate, "flop/s").replace(/\.0+/, "")),
    x.marks.map((mark) => label(x.at(mark), bottom + 13, String(Number(mark.toPrecision(3))), "middle")),
    label((left + right) / 2, bottom + 31, "Operations per byte from memory", "middle"),
    roof &&
      svg("path", {
        class: "series",
        style: "stroke: var(--series-0)",
        d: `M${left} ${y.at(roofRates[1])}L${x.at(ridge[0])} ${y.at(roof.flops)}H${right}`,
      }),
    roof &&
      label(right, y.at(roof.flops) - 10, `${scaled(roof.bandwidth, "B/s")}, ${scaled(roof.flops, "flop/s")}`, "end"),
    names,
    walkable(dots),
  ];
  return { width, height: HEIGHT, parts };
}

/**
 * @param {Point[]} points The one with the most time first.
 * @param {Roof | null} roof
 */
export function roofline(points, roof) {
  return figure("Roofline", 640, (width) => drawing(points, roof, width));
}
