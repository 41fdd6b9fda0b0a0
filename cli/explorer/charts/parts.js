// What all charts are made of: labels, axes and legends.

import { SHADES, shadeOf } from "../base/colours.js";
import { html, svg } from "../base/dom.js";
import { THRESHOLDS } from "../help/efficiencies.js";

/** A canvas that is never shown, and serves only to measure text. */
const ruler = html("canvas").getContext("2d");
if (ruler) ruler.font = `12px ${getComputedStyle(document.body).fontFamily}`;

/**
 * The width in pixels that a text has in a chart.
 * @param {string} text
 */
export function textWidth(text) {
  return ruler?.measureText(text).width ?? 7 * text.length;
}

/**
 * A text in a chart.
 * @param {number} x
 * @param {number} y The height of the middle of the letters.
 * @param {string} text
 * @param {string} [classes] Classes of style/charts.css, such as `middle`, `end` and `strong`.
 */
export function label(x, y, text, classes) {
  return svg("text", { x, y: y + 4, class: classes }, text);
}

/**
 * As much of `text` as fits in `width` pixels, with an ellipsis if it is cut.
 * @param {string} text
 * @param {number} width
 */
export function clipped(text, width) {
  if (width < 24) return "";
  if (textWidth(text) <= width) return text;
  let kept = Math.floor((text.length * width) / textWidth(text));
  while (kept > 0 && textWidth(`${text.slice(0, kept)}…`) > width) kept -= 1;
  return `${text.slice(0, kept)}…`;
}

/**
 * About `wanted` round values from `least` to `most`, for the marks on an axis.
 * @param {number} least
 * @param {number} most
 */
export function ticks(least, most, wanted = 5) {
  if (!(most > least)) return [least];
  const rough = (most - least) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough * 0.999) ?? 10);
  const first = Math.ceil(least / step - 1e-9);
  return Array.from({ length: Math.floor(most / step + 1e-9) - first + 1 }, (_, at) => (first + at) * step);
}

/**
 * A function that maps values from `least` to `most` linearly onto the coordinates `from` to `to`.
 * @param {number} least
 * @param {number} most
 * @param {number} from
 * @param {number} to
 * @returns {(value: number) => number}
 */
export function linear(least, most, from, to) {
  return (value) => from + ((value - least) / (most - least || 1)) * (to - from);
}

/**
 * Horizontal lines across a chart at these values, each labelled on the left.
 * @param {number[]} values
 * @param {(value: number) => number} y
 * @param {[number, number]} sides
 * @param {(value: number) => string} format
 */
export function gridLines(values, y, [left, right], format) {
  return values.flatMap((value) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
    label(left - 6, y(value), format(value), "end"),
  ]);
}

/**
 * A legend in a row that wraps. An entry with `dashes` is marked by a line, and any other by a square. `colour` is the
 * name of a CSS variable. Returns the elements, and the height at which they end.
 * @param {{name: string, colour: string, dashes?: string}[]} entries
 * @param {[number, number]} sides
 * @param {number} top
 */
export function legend(entries, [left, right], top) {
  let [x, y] = [left, top + 8];
  const parts = entries.flatMap(({ name, colour, dashes }) => {
    const mark = dashes === undefined ? 11 : 22;
    const width = mark + 21 + textWidth(name);
    if (x > left && x + width - 12 > right) [x, y] = [left, y + 18];
    const key =
      dashes === undefined
        ? svg("rect", { x, y: y - 5.5, width: 11, height: 11, rx: 2, style: `fill: var(--${colour})` })
        : svg("path", {
            class: "series",
            d: `M${x} ${y}h22`,
            "stroke-dasharray": dashes,
            style: `stroke: var(--${colour})`,
          });
    const text = label(x + mark + 5, y, name, "ink");
    x += width;
    return [key, text];
  });
  return { parts, bottom: y + 10 };
}

/**
 * The colour scale, with the values at its ends.
 * @param {number} left
 * @param {number} top
 * @param {[string, string]} ends
 * @param {boolean} isSigned Whether the scale is that of differences, with zero in the middle.
 */
export function colourScale(left, top, [least, most], isSigned = false) {
  const step = 6;
  const nameAt = (/** @type {number} */ share) => (isSigned ? shadeOf(2 * share - 1, 2 * share - 1) : shadeOf(share));
  const shade = (/** @type {unknown} */ _, /** @type {number} */ at) =>
    svg("rect", {
      x: left + at * step,
      y: top,
      width: step + 0.5,
      height: 9,
      style: `fill: var(--shade-${nameAt(at / (SHADES - 1))})`,
    });
  const ends = [label(left, top + 19, least), label(left + SHADES * step, top + 19, most, "end")];
  return svg("g", { class: "scale" }, Array.from({ length: SHADES }, shade), ends);
}

/**
 * The title of a vertical axis, which reads upwards.
 * @param {number} y The height of its middle.
 * @param {string} text
 */
export function axisTitle(y, text) {
  return svg("text", { class: "middle", transform: `translate(12 ${y}) rotate(-90)` }, text);
}

/** The legend's entry for the line under which POP regards an efficiency as low. */
export const THRESHOLD_ENTRY = { name: `POP's threshold, ${THRESHOLDS.low}`, colour: "low", dashes: "4 3" };
