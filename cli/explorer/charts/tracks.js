// The timeline of an excerpt: a row for each thread, with its calls, computation and waits, and over those the messages
// and the critical path.

/** @import { Excerpt, TrackSlice } from "../data/types.js" */
import { svg } from "../base/dom.js";
import { amount, seconds } from "../base/format.js";
import { figure, walkable } from "./figure.js";
import { clipped, label, legend, linear, textWidth, ticks } from "./parts.js";

/** The kinds of slice that the legend names, with their colours. */
const KINDS = {
  mpi: { name: "MPI", colour: "track-mpi" },
  openmp: { name: "OpenMP", colour: "time-openmp" },
  file: { name: "Files", colour: "time-io" },
  gpu_call: { name: "GPU calls", colour: "time-gpu" },
  device_work: { name: "Kernels and copies", colour: "series-2" },
  wait: { name: "Waiting", colour: "track-wait" },
  not_traced: { name: "Not traced", colour: "faint" },
};
/** So many functions get a colour of their own. */
const FUNCTION_COLOURS = 5;
/** The height in pixels of all rows together, if each can then have between these. */
const [ROWS_HEIGHT, LEAST_ROW, MOST_ROW] = [430, 9, 84];
const REGION_HEIGHT = 4;

/**
 * The legend's entry for each name of a computation. The functions with most time in the excerpt get colours of their own.
 * @param {Excerpt} excerpt
 */
function functionColours({ tracks, texts }) {
  /** @type {Map<number, number>} */
  const times = new Map();
  for (const [, length, kind, , name] of tracks.flatMap(({ slices }) => slices))
    if (kind === "computation") times.set(name, (times.get(name) ?? 0) + length);
  const other = { name: "Other computation", colour: "track-other" };
  const longest = [...times].sort((a, b) => b[1] - a[1]);
  return new Map(
    longest.map(([name], at) => [
      name,
      at < FUNCTION_COLOURS ? { name: clipped(texts[name], 200), colour: `track-${at}` } : other,
    ]),
  );
}

/**
 * The marks of the time axis. Their labels count from a round time of the run, which the axis's title names.
 * @param {number} start The seconds of the run at which the excerpt starts.
 * @param {[number, number]} shown In nanoseconds of the excerpt.
 * @param {number} wanted
 */
function timeAxis(start, [from, to], wanted) {
  const unit = 10 ** Math.ceil(Math.log10(to - from));
  const origin = Math.floor((start * 1e9 + from) / unit) * unit;
  const shift = origin - start * 1e9;
  const marks = ticks(from - shift, to - shift, wanted).map((mark) => ({
    time: mark + shift,
    text: seconds(mark / 1e9),
  }));
  const digits = Math.max(0, 9 - Math.round(Math.log10(unit)));
  return { marks, title: origin > 0 ? `Time after ${(origin / 1e9).toFixed(digits)} s of the run` : "Time in the run" };
}

/**
 * @param {Excerpt} excerpt
 * @param {[number, number]} shown
 * @param {(time: number) => void} zoomTo
 * @param {number} width
 */
function drawing(excerpt, [from, to], zoomTo, width) {
  const { tracks, texts, wait } = excerpt;
  const hasThreads = tracks.some(({ thread }) => thread !== 0);
  const names = tracks.map(({ rank, thread, name }) => (thread === 0 ? `Rank ${rank}` : name));
  const [left, right] = [Math.min(130, Math.max(...names.map(textWidth))) + 14, width - 22];
  const x = linear(from, to, left, right);
  const within = (/** @type {number} */ time) => Math.min(Math.max(x(time), left), right);
  const isShown = (/** @type {TrackSlice} */ [start, length]) => start <= to && start + length >= from;
  const colours = functionColours(excerpt);
  const entryOf = (/** @type {TrackSlice} */ [, , kind, , name]) =>
    kind === "computation"
      ? colours.get(name)
      : /** @type {Record<string, typeof KINDS.mpi | undefined>} */ (KINDS)[kind];
  const used = new Set(tracks.flatMap(({ slices }) => slices.filter(isShown).map(entryOf)));
  const lines = [
    ...(excerpt.arrows.length > 0 ? [{ name: "Message", colour: "muted", dashes: "none" }] : []),
    { name: "Critical path", colour: "track-path", dashes: "none" },
  ];
  const entries = [...new Set([...colours.values(), ...Object.values(KINDS)])].filter((entry) => used.has(entry));
  const key = legend([...entries, ...lines], [left, right], 0);

  const row = Math.min(Math.max(ROWS_HEIGHT / tracks.length, LEAST_ROW), MOST_ROW);
  const bar = Math.min(row * (hasThreads ? 0.7 : 0.5), 34);
  /** @type {number[]} The top of each track's bar. Ranks with several tracks have a gap between them. */
  const tops = [];
  tracks.forEach(({ thread }, at) =>
    tops.push(at === 0 ? key.bottom + 8 + (row - bar) / 2 : tops[at - 1] + row + (hasThreads && thread === 0 ? 7 : 0)),
  );
  const [top, bottom] = [key.bottom + 8, tops[tops.length - 1] + (row + bar) / 2];

  /** @type {SVGElement[]} */
  const waits = [];
  const drawSlice = (/** @type {TrackSlice} */ slice, /** @type {number} */ y, /** @type {TrackSlice=} */ next) => {
    const [start, length, kind, depth, name, detail] = slice;
    const [x0, x1] = [within(start), within(start + length)];
    const tip = `${texts[name]}: ${seconds(length / 1e9)}\n${texts[detail]}`;
    if (kind === "region") {
      const regionTop = y - (REGION_HEIGHT + 1) * (Math.min(depth, 1) + 1);
      const box = { x: x0, y: regionTop, width: Math.max(x1 - x0 - 1, 0.5), height: REGION_HEIGHT - 1, rx: 1.5 };
      return row >= 30 && depth < 2 ? [svg("rect", { class: "region", ...box, "data-tip": tip })] : [];
    }
    const style = `fill: var(--${entryOf(slice)?.colour})`;
    const box = svg("rect", { x: x0, y, width: Math.max(x1 - x0, 0.6), height: bar, style, "data-tip": tip });
    if (kind === "wait" && x1 - x0 > 3) waits.push(box);
    // A call's name goes after its wait.
    const free = next?.[2] === "wait" ? within(next[0] + next[1]) : x0;
    // Of a wait's name, such as "Late Sender: rank 3", the cause is what is kept longest.
    const isCauseOnly = kind === "wait" && textWidth(texts[name]) > x1 - free - 10;
    const text = bar >= 14 && clipped(isCauseOnly ? texts[name].replace(/.*:/, "for") : texts[name], x1 - free - 10);
    return [box, text && text.length > 4 && label(free + 5, y + bar / 2, text, `on-slice on-${kind}`)];
  };
  const rows = tracks.map(({ slices }, at) =>
    svg(
      "g",
      { class: "track" },
      (row >= 13 || tracks[at].thread === 0) &&
        label(left - 8, tops[at] + bar / 2, clipped(names[at], 130), tracks[at].thread === 0 ? "end ink" : "end"),
      slices.flatMap((slice, index) => (isShown(slice) ? drawSlice(slice, tops[at], slices[index + 1]) : [])),
    ),
  );

  const arrows = excerpt.arrows.flatMap(([[sender, send], [receiver, receive], bytes]) => {
    const [[sent], [posted, length]] = [tracks[sender].slices[send], tracks[receiver].slices[receive]];
    if (sent < from || posted + length > to || sender === receiver) return [];
    const [x0, x1, isDown] = [x(sent), x(posted + length), receiver > sender];
    const [y0, y1] = [tops[sender] + (isDown ? bar : 0), tops[receiver] + (isDown ? 0 : bar)];
    const angle = Math.atan2(y1 - y0, x1 - x0);
    const barb = (/** @type {number} */ side) =>
      `${x1 - 5 * Math.cos(angle + side)} ${y1 - 5 * Math.sin(angle + side)}`;
    const tip = `${amount(bytes, "bytes")} from rank ${tracks[sender].rank} to rank ${tracks[receiver].rank}`;
    const d = `M${x0} ${y0}L${x1} ${y1}M${barb(0.4)}L${x1} ${y1}L${barb(-0.4)}Z`;
    return [svg("path", { class: "message", d, "data-tip": tip })];
  });

  const segments = excerpt.criticalPath.filter(([, start, end]) => start < to && end > from);
  const steps = segments.map(([track, start, end], at) => {
    const y = tops[track] + bar + Math.min(2.5, (row - bar) / 2);
    return `${segments[at - 1]?.[2] === start ? "L" : "M"}${within(start)} ${y}H${within(end)}`;
  });

  const waiter = tracks.findIndex(
    ({ rank, thread }) => rank === wait?.recorded.rank && thread === wait.recorded.thread,
  );
  const frame = wait && waiter >= 0 && wait.time[0] < to && wait.time[1] > from && wait.time.map(within);
  const axis = timeAxis(excerpt.start, [from, to], width / 130);
  const chart = svg(
    "g",
    {},
    svg("rect", { class: "reach", x: left, y: top, width: right - left, height: bottom - top }),
    axis.marks.map(({ time }) => svg("line", { class: "grid", x1: x(time), x2: x(time), y1: top, y2: bottom + 4 })),
    rows,
    svg("g", { opacity: Math.min(0.9, Math.max(0.2, 45 / arrows.length)) }, arrows),
    svg("path", { class: "critical", d: steps.join("") }),
    frame &&
      svg("rect", {
        class: "chosen",
        x: frame[0] - 1,
        y: tops[waiter] - 1,
        width: frame[1] - frame[0] + 2,
        height: bar + 2,
      }),
  );
  chart.addEventListener("dblclick", ({ clientX }) => {
    const box = chart.querySelector(".reach")?.getBoundingClientRect();
    if (box) zoomTo(from + ((clientX - box.left) / box.width) * (to - from));
  });
  walkable(waits);
  const parts = [
    key.parts,
    chart,
    axis.marks.map(({ time, text }) => label(x(time), bottom + 15, text, "middle")),
    label((left + right) / 2, bottom + 33, axis.title, "middle"),
  ];
  return { width, height: bottom + 44, parts };
}

/**
 * @param {Excerpt} excerpt
 * @param {[number, number]} shown The part to show, in nanoseconds from its start.
 * @param {(time: number) => void} zoomTo
 */
export function trackChart(excerpt, shown, zoomTo) {
  return figure("Timeline", 1100, (width) => drawing(excerpt, shown, zoomTo, width));
}
