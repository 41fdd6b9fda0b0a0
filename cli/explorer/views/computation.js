// The tab Computation: the useful time by library, loop, source line and kind of instruction, with the roofline and the
// meters of the nodes.

/** @import { Child } from "../base/dom.js" */
/** @import { Run } from "../data/run.js" */
/** @import { HotLoop, Report } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, note } from "../base/dom.js";
import { percent, scaled, seconds, sumsOver } from "../base/format.js";
import { distinctPaths, shortName } from "../base/names.js";
import { fragmentOf } from "../base/state.js";
import { roofline } from "../charts/roofline.js";
import { focusLine } from "./header.js";
import { barCell, fileName, sourceView } from "./source.js";

const LISTED_ROWS = 10;
/** A mix with fewer samples is not listed, since it is mostly noise. */
const MIN_SAMPLES = 5;
/** The key of each share in a mix, with the title of its column. */
const MIX = Object.entries({
  scalar: "Scalar",
  vector_128: "128-bit",
  vector_256: "256-bit",
  vector_512: "512-bit",
  division: "Divisions",
  gather: "Gathers",
  memory: "Memory",
});

/** @param {Run} run */
export function hasComputation({ description: { measured } }) {
  return Boolean(measured && (measured.report.hot_loops || roofPoints(measured.report).length > 0));
}

/**
 * A table whose first column has names, and whose others have figures.
 * @param {string[]} heads
 * @param {Child[][]} rows A cell that is an element is taken as it is.
 */
function table(heads, rows) {
  const head = heads.map((text, at) =>
    text ? html("th", { scope: "col", class: at > 0 && "figure" }, text) : html("td"),
  );
  const row = (/** @type {Child[]} */ [name, ...cells]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name),
      cells.map((cell) => (cell instanceof Element ? cell : html("td", { class: "figure" }, cell))),
    );
  const parts = [html("thead", {}, html("tr", {}, head)), html("tbody", {}, rows.map(row))];
  return html("div", { class: "wide" }, html("table", { class: "functions" }, parts));
}

/** @param {Report} report */
function libraries({ libraries: all }) {
  if (!all?.length) return null;
  const useful = all.reduce((sum, { time }) => sum + time, 0);
  const rows = all
    .slice(0, LISTED_ROWS)
    .map(({ name, time }) => [name, seconds(time), percent(time / useful), barCell(time, useful)]);
  return card("Libraries", table(["Code of", "Useful", "Share", ""], rows));
}

/**
 * @param {Context} context
 * @param {Report} report
 */
function loops({ state }, { hot_loops: all }) {
  if (!all?.length) return null;
  const row = (/** @type {HotLoop} */ { file, line, outer_line, width, time, balance, samples, function: name }) => [
    html(
      "a",
      { href: fragmentOf({ ...state, tab: "computation", file, line }), "data-tip": shortName(name) },
      `${fileName(file)}:${line}${outer_line === null ? "" : ` in ${outer_line}`}`,
    ),
    seconds(time),
    String(samples),
    balance?.toFixed(2) ?? "n/a",
    width === null ? "none" : width === "scalar" ? width : `${width.vector}-bit`,
  ];
  return card(
    "Loops",
    table(["Loop", "Useful", "Samples", "Balance", "Arithmetic"], all.slice(0, LISTED_ROWS).map(row)),
    note("A loop's time leaves out the loops inside it. The balance is the ranks' mean time divided by the largest."),
  );
}

/** @param {Report} report */
function mixes(report) {
  const all = (report.hot_functions ?? []).filter(({ mix }) => mix && mix.samples >= MIN_SAMPLES);
  if (all.length === 0) return null;
  const names = distinctPaths(
    all.map(({ path }) => path),
    all.map((entry) => entry.function),
  );
  const rows = all.map(({ path, time, mix }, at) => [
    html("span", { class: "clipped", "data-tip": path.join(" › ") }, html("bdi", {}, names[at].join(" › "))),
    seconds(time),
    ...MIX.map(([key]) => `${Math.round(100 * (mix?.[key] ?? 0))}%`),
  ]);
  return card(
    "Kinds of instruction",
    table(["Function", "Useful", ...MIX.map(([, title]) => title)], rows),
    note(
      "These are shares of each function's sampled time. The first four are floating-point arithmetic, and the others ",
      "overlap with them. A memory instruction may have found its data in a cache.",
    ),
  );
}

/**
 * The hot spots with counted operations and bytes, each with the rate of a node whose threads all run it.
 * @param {Report} report
 */
function roofPoints({ computation, locations, nodes }) {
  return (computation ?? []).flatMap(({ path, time, flops, memory_bytes: bytes }) => {
    const name = shortName(path.at(-1) ?? "").replace(/^!\$omp .*@/, "");
    return flops && bytes
      ? [{ name, time, intensity: flops / bytes, rate: (flops / time) * (locations / nodes.count) }]
      : [];
  });
}

/** @param {Report} report */
function roof(report) {
  const points = roofPoints(report);
  if (points.length === 0) return null;
  const { flops, memory_bandwidth: bandwidth } = report.peaks;
  return card(
    "Roofline",
    roofline(points, flops && bandwidth ? { flops, bandwidth } : null),
    note(
      "Each rate is that of a node whose threads all run the function. The bytes are those of the misses in the ",
      "last-level cache, without write-backs. ",
      !(flops && bandwidth) && "For the roof, run popmeter peaks on a compute node, and write this page again.",
    ),
  );
}

/** @param {Report} report */
function meters({ energy, memory_traffic: traffic }) {
  if (!energy && !traffic) return null;
  const sockets = traffic?.by_socket.map((rate, socket) => `socket ${socket}: ${scaled(rate, "B/s")}`).join(", ");
  return card(
    "The nodes",
    traffic && html("p", {}, `Memory traffic is ${scaled(traffic.bytes_per_second, "B/s")} a node (${sockets}).`),
    energy &&
      html("p", {}, `${scaled(energy.joules, "J")}, or ${scaled(energy.watts, "W")} a node, for ${energy.source}.`),
    (energy ?? traffic)?.may_be_shared && note("The job left cores free, so these figures may include other jobs."),
  );
}

/** @param {Context} context */
export function computation(context) {
  const { measured } = context.run.description;
  if (!measured) return [];
  const { report, files } = measured;
  return [
    focusLine(context),
    html(
      "div",
      { class: "columns" },
      html("div", {}, libraries(report), meters(report)),
      html("div", {}, loops(context, report)),
    ),
    report.hot_loops && sourceView(context, files, report.line_coverage),
    mixes(report),
    roof(report),
    html("footer", {}, note(sumsOver(report), " A time with n samples is uncertain by about one part in √n.")),
  ];
}
