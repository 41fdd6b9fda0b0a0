// The efficiencies of each time slice as lines, with the slice's time classes and the longest waits below them.

/** @import { Slice, TimeClass, Wait } from "../data/types.js" */
import { timeClassColour } from "../base/colours.js";
import { svg } from "../base/dom.js";
import { efficiency, seconds } from "../base/format.js";
import { shortPath } from "../base/names.js";
import { THRESHOLDS } from "../help/efficiencies.js";
import { figure, walkable } from "./figure.js";
import { THRESHOLD_ENTRY, axisTitle, gridLines, label, legend, linear, ticks } from "./parts.js";

const [SAVED_WIDTH, LEFT] = [1000, 54];
/** The top and the bottom, in pixels, of the three bands under the legend: efficiencies, time classes and waits. */
const [LINES, CLASSES, WAITS] = [
  [12, 162],
  [176, 220],
  [232, 244],
];

/** @type {{key: "parallel" | "load_balance" | "communication", name: string, colour: string, dashes: string}[]} */
const SERIES = [
  { key: "parallel", name: "Parallel Efficiency", colour: "ink", dashes: "none" },
  { key: "load_balance", name: "Load Balance", colour: "series-1", dashes: "6 3" },
  { key: "communication", name: "Communication Efficiency", colour: "series-2", dashes: "2 3" },
];

/**
 * @param {Slice[]} slices
 * @param {(Wait & {title: string, href: string})[]} waits The waits to mark, the longest first.
 * @param {TimeClass[]} timeClasses
 */
export function timeline(slices, waits, timeClasses) {
  return figure("Efficiency over time", SAVED_WIDTH, (width) => drawing(slices, waits, timeClasses, width));
}

/**
 * @param {Slice[]} slices
 * @param {(Wait & {title: string, href: string})[]} waits
 * @param {TimeClass[]} timeClasses
 * @param {number} width
 */
function drawing(slices, waits, timeClasses, width) {
  const right = width - 22;
  const ends = slices.map(({ start, runtime }, at) => Math.min(start + runtime, slices[at + 1]?.start ?? Infinity));
  const end = Math.max(...ends);
  const [x, y] = [linear(0, end, LEFT, right), linear(0, 1, LINES[1], LINES[0])];
  const line = (/** @type {typeof SERIES[number]} */ { key, colour, dashes }) => {
    // A slice without a value leaves a gap.
    const steps = slices.map((slice, at) => {
      const value = slice[key];
      const joins = at > 0 && slices[at - 1][key] !== null;
      return value === null ? "" : `${joins ? "L" : "M"}${x((slice.start + ends[at]) / 2)} ${y(value)}h0.01`;
    });
    const d = slices.length === 1 && steps[0] ? `${steps[0]}H${LEFT}H${right}` : steps.join("");
    return svg("path", { class: "series", d, "stroke-dasharray": dashes, style: `stroke: var(--${colour})` });
  };
  const gap = (right - LEFT) / slices.length > 5 ? 1 : 0;
  const column = (/** @type {Slice} */ slice, /** @type {number} */ at) => {
    const times = timeClasses.map(({ key }) => slice.time[key] ?? 0);
    const level = linear(
      0,
      times.reduce((a, b) => a + b),
      CLASSES[1],
      CLASSES[0],
    );
    const across = { x: x(slice.start), width: Math.max(0.5, x(ends[at]) - x(slice.start) - gap) };
    let below = 0;
    const pieces = times.map((time, index) => {
      below += time;
      const style = `fill: var(--${timeClassColour(timeClasses[index].key)})`;
      return time > 0 && svg("rect", { ...across, y: level(below), height: level(0) - level(time), style });
    });
    const values = SERIES.map(({ key, name }) => `${name}: ${efficiency(slice[key])}`);
    const tip = [`${seconds(slice.start)} to ${seconds(ends[at])}`, ...values].join("\n");
    const reach = svg("rect", { class: "reach", ...across, y: LINES[0], height: CLASSES[1] - LINES[0] });
    return svg("g", { class: "slice", "data-tip": tip }, reach, pieces);
  };
  const mark = (/** @type {typeof waits[number]} */ { title, href, start, length, rank, partner, path }) => {
    const tip = `${title}: ${seconds(length)} at ${seconds(start)}\nRank ${rank} waits for rank ${partner}\n${shortPath(path)}`;
    const [from, to] = [x(Math.min(start, end)), x(Math.min(start + length, end))];
    return svg(
      "a",
      { class: "wait", href, "data-tip": tip, "aria-label": tip },
      svg("line", { x1: from, x2: from, y1: LINES[0], y2: WAITS[0] }),
      svg("rect", { x: from, y: WAITS[1] - 4, width: to - from, height: 3.5 }),
      svg("path", { d: `M${from} ${WAITS[0] - 1}l7 13h-14z` }),
    );
  };
  const present = timeClasses.filter(({ key }) => slices.some(({ time }) => time[key]));
  const key = legend(
    present.map(({ key, name }) => ({ colour: timeClassColour(key), name })),
    [LEFT, right],
    WAITS[1] + 42,
  );
  const above = legend([...SERIES, THRESHOLD_ENTRY], [LEFT, right], 0);
  const bands = svg(
    "g",
    { transform: `translate(0 ${above.bottom})` },
    axisTitle((LINES[0] + LINES[1]) / 2, "Efficiency"),
    gridLines(ticks(0, 1), y, [LEFT, right], (value) => value.toFixed(1)),
    svg("path", { class: "threshold", d: `M${LEFT} ${y(THRESHOLDS.low)}H${right}` }),
    label(LEFT - 6, (CLASSES[0] + CLASSES[1]) / 2, "Time", "end"),
    waits.length > 0 && label(LEFT - 10, WAITS[0] + 6, "Waits", "end"),
    ticks(0, end, (right - LEFT) / 90).map((value) => label(x(value), WAITS[1] + 13, seconds(value), "middle")),
    label((LEFT + right) / 2, WAITS[1] + 30, "Time in the measured window", "middle"),
    walkable(slices.map(column)),
    SERIES.map(line),
    waits.map(mark).reverse(),
    key.parts,
  );
  return { width, height: above.bottom + key.bottom, parts: [above.parts, bands] };
}
