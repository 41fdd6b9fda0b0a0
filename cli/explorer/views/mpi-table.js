// The table of MPI functions: the time, waiting, calls, bytes and message sizes of each, over all its call paths.

/** @import { MpiFunction, Report, Sizes } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, note } from "../base/dom.js";
import { amount, count, percent, seconds, sumsOver } from "../base/format.js";
import { METRIC } from "../data/metric-names.js";
import { fragmentAt } from "./links.js";

/** Functions after this many are shown on demand. */
const SHOWN = 8;
const HEADS = ["Time", "Of all time", "Waiting", "Calls", "Bytes"];

/**
 * A class of message sizes in words. Its bounds are powers of two.
 * @param {Sizes} sizes
 */
function sizeClass({ from, below }) {
  const binary = (/** @type {number} */ bytes) => {
    const power = Math.min(3, Math.floor(Math.log2(bytes) / 10));
    return `${bytes / 1024 ** power} ${["B", "KiB", "MiB", "GiB"][power]}`;
  };
  if (from === 0) return "0 B";
  if (below === null) return `${binary(from)} or more`;
  return below <= 1024 ? `${from} to ${below - 1} B` : `${binary(from)} to under ${binary(below)}`;
}

/**
 * The cell with a function's messages by size: a histogram, and its commonest class in words.
 * @param {Sizes[] | null} sizes
 * @param {number[]} classes The lower bound of each class that any function has, so that all histograms line up.
 */
function sizeCell(sizes, classes) {
  if (!sizes?.length) return html("td", { class: "sizes missing" }, sizes ? "none" : "n/a");
  const all = sizes.reduce((sum, { messages }) => sum + messages, 0);
  const commonest = sizes.reduce((most, other) => (other.messages > most.messages ? other : most));
  const bar = (/** @type {number} */ from) => {
    const messages = sizes.find((other) => other.from === from)?.messages;
    return html("i", { style: messages && `height: max(2px, ${(100 * messages) / commonest.messages}%)` });
  };
  const tip = sizes.map((of) => `${sizeClass(of)}: ${count(of.messages, "message")}`).join("\n");
  return html(
    "td",
    { class: "sizes", tabindex: 0, "data-tip": tip },
    html("span", { class: "histogram", role: "img", "aria-label": tip }, classes.map(bar)),
    `${sizeClass(commonest)} (${percent(commonest.messages / all)})`,
  );
}

/**
 * @param {Context} context
 * @param {Report} report
 */
export function mpiTable(context, report) {
  const all = report.mpi_functions;
  if (all.length === 0) return null;
  const classes = [...new Set(all.flatMap(({ sizes }) => sizes ?? []).map(({ from }) => from))].sort((a, b) => a - b);
  const hasSizes = all.some(({ sizes }) => sizes);
  const row = (/** @type {MpiFunction} */ { name, time, waiting, calls, bytes, sizes }) => {
    const href = fragmentAt(context, { metrics: [METRIC.mpi], path: [name], withCallees: true });
    const share = percent(time / (report.locations * report.runtime));
    const figures = [
      seconds(time),
      share,
      waiting === null ? "n/a" : seconds(waiting),
      amount(calls, "occ"),
      amount(bytes, "bytes"),
    ];
    return html(
      "tr",
      {},
      html("th", { scope: "row" }, html("a", { href }, name)),
      figures.map((text) => html("td", { class: "figure" }, text)),
      hasSizes && sizeCell(sizes, classes),
    );
  };
  const table = (/** @type {MpiFunction[]} */ functions) => {
    const head = html(
      "tr",
      {},
      html("th", { scope: "col" }, "Function"),
      HEADS.map((text) => html("th", { scope: "col", class: "figure" }, text)),
      hasSizes && html("th", { scope: "col", class: "sizes" }, "Messages by size"),
    );
    const parts = [html("thead", {}, head), html("tbody", {}, functions.map(row))];
    return html("div", { class: "wide" }, html("table", { class: "functions" }, parts));
  };
  const rest = all.slice(SHOWN);
  const restTime = seconds(rest.reduce((sum, { time }) => sum + time, 0));
  return card(
    "MPI functions",
    note(
      sumsOver(report, "Figures"),
      " Waiting is a part of the time, and bytes count where they are sent and where they arrive.",
      all[0].waiting === null && " Waiting was not measured.",
      !hasSizes && " Message sizes were not recorded.",
    ),
    table(all.slice(0, SHOWN)),
    rest.length > 0 &&
      html("details", {}, html("summary", {}, `${rest.length} more, with ${restTime} together`), table(rest)),
  );
}
