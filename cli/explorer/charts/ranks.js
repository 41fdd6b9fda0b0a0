// Each rank's time in each time class, as stacked bars.

/** @import { Measured, TimeClass } from "../data/types.js" */
import { timeClassColour } from "../base/colours.js";
import { note, svg } from "../base/dom.js";
import { percent, seconds } from "../base/format.js";
import { USEFUL_CLASS } from "../data/metric-names.js";
import { figure, walkable } from "./figure.js";
import { axisTitle, gridLines, label, legend, linear, textWidth, ticks } from "./parts.js";

/** If there are more ranks than this, each bar is the mean of several neighbours. */
const MAX_BARS = 128;
/** Up to this many bars are horizontal, and more are vertical. */
const MAX_HORIZONTAL_BARS = 8;
const SAVED_WIDTH = 610;

/** @typedef {{first: number, name: string, times: number[]}} Bar */
/** @typedef {{colour: string, name: string, values: number[]}} ClassTimes */

/** @param {number[]} values */
function sum(values) {
  return values.reduce((a, b) => a + b, 0);
}

/**
 * @param {Bar[]} bars
 * @param {ClassTimes[]} classes
 * @param {string} title That of the axis of time.
 * @param {number} width
 */
function drawing(bars, classes, title, width) {
  const longest = Math.max(...bars.map(({ times }) => sum(times)));
  const isHorizontal = bars.length <= MAX_HORIZONTAL_BARS;
  const left = isHorizontal ? 12 + Math.max(...bars.map(({ name }) => textWidth(name))) : 72;
  const right = width - 22;
  const step = isHorizontal ? Math.min(40, 200 / bars.length) : (right - left) / bars.length;
  const bottom = isHorizontal ? 6 + step * bars.length : 206;
  const place = isHorizontal ? linear(0, longest, left, right) : linear(0, longest, bottom, 8);

  const draw = (/** @type {Bar} */ { name, times }, /** @type {number} */ bar) => {
    const pieces = times.map((time, at) => {
      const [from, to] = [place(sum(times.slice(0, at))), place(sum(times.slice(0, at + 1)))];
      const shape = isHorizontal
        ? { x: from, y: 6 + bar * step, width: to - from, height: step * 0.78 }
        : { x: left + bar * step, y: to, width: step * 0.86, height: from - to };
      return time > 0 && svg("rect", { ...shape, style: `fill: var(--${classes[at].colour})` });
    });
    const lines = times.flatMap((time, at) => (time > 0 ? [`${classes[at].name}: ${seconds(time)}`] : []));
    return svg("g", { class: "bar", "data-tip": [name, ...lines].join("\n") }, pieces);
  };
  const axes = isHorizontal
    ? [
        ...ticks(0, longest, (right - left) / 75).flatMap((value) => [
          svg("line", { class: "grid", x1: place(value), x2: place(value), y1: 0, y2: bottom }),
          label(place(value), bottom + 10, seconds(value), "middle"),
        ]),
        ...bars.map(({ name }, bar) => label(left - 8, 6 + (bar + 0.39) * step, name, "end ink")),
        label((left + right) / 2, bottom + 27, title, "middle"),
      ]
    : [
        ...gridLines(ticks(0, longest), place, [left, right], seconds),
        axisTitle(bottom / 2, title),
        label((left + right) / 2, bottom + 30, "Rank", "middle"),
        ...bars.flatMap(({ first }, bar) =>
          bar % Math.ceil(bars.length / ((right - left) / 52))
            ? []
            : [label(left + (bar + 0.43) * step, bottom + 14, String(first), "middle")],
        ),
      ];
  const all = sum(classes.map(({ values }) => sum(values)));
  const present = classes.filter(({ values }) => values.length > 0);
  const entries = present.map(({ colour, name, values }) => ({
    colour,
    name: `${name} ${percent(sum(values) / all)}`,
  }));
  const key = legend(entries, [left, width], bottom + 42);
  return { width, height: key.bottom, parts: [axes, walkable(bars.map(draw)), key.parts] };
}

/**
 * @param {Measured["ranks"]} ranks
 * @param {TimeClass[]} timeClasses
 */
export function rankBars({ numbers, threads, seconds: byClass }, timeClasses) {
  const classes = timeClasses.map(({ key, name }) => ({
    colour: timeClassColour(key),
    name,
    values: byClass[key] ?? [],
  }));
  const together = Math.ceil(numbers.length / MAX_BARS);
  const bars = Array.from({ length: Math.ceil(numbers.length / together) }, (_, bar) => {
    const part = (/** @type {number[]} */ values) => values.slice(bar * together, (bar + 1) * together);
    const ranks = part(numbers);
    const times = classes.map(({ values }) => sum(part(values)) / sum(part(threads)));
    return {
      first: ranks[0],
      name: ranks.length > 1 ? `Ranks ${ranks[0]}–${ranks.at(-1)}` : `Rank ${ranks[0]}`,
      times,
    };
  });
  const hasThreads = threads.some((count) => count > 1);
  const title = hasThreads ? "Mean time of a thread" : together > 1 ? "Mean time of a rank" : "Time";
  const useful = (byClass[USEFUL_CLASS] ?? []).map((time, at) => ({ rank: numbers[at], time: time / threads[at] }));
  useful.sort((a, b) => a.time - b.time);
  const [least, most] = [useful.at(0), useful.at(-1)].map((end) => end && `${seconds(end.time)} on rank ${end.rank}`);
  return [
    figure("Time per rank", SAVED_WIDTH, (width) => drawing(bars, classes, title, width)),
    note(
      together > 1 && `Each bar is the mean of ${together} neighbouring ranks. `,
      hasThreads && "A rank's time is the mean over its threads. ",
      useful.length > 1 && `Computation ranges from ${least} to ${most}.`,
    ),
  ];
}
