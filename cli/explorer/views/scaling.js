// The tab Scaling, for several runs: POP's scaling table, the verdict on it, and its plots.

/** @import { Cell, Table, TableRow } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, note, warnings } from "../base/dom.js";
import { capitalised, efficiency, percent, scaled, seconds } from "../base/format.js";
import { fragmentOf } from "../base/state.js";
import { scalingPlot } from "../charts/lines.js";
import { meaningOf } from "../help/efficiencies.js";
import { gradeLegend } from "./efficiency-tree.js";
import { focusLine } from "./header.js";
import { otherRun } from "./links.js";
import { verdict } from "./verdict.js";

/**
 * How a value is written, by the unit of its row.
 * @type {Record<string, (value: number) => string>}
 */
const FORMATS = { efficiency, ratio: (value) => value.toFixed(2), seconds, hertz: (value) => scaled(value, "Hz") };

/**
 * @param {Cell | null} cell
 * @param {string} unit
 */
function tableCell(cell, unit) {
  if (!cell) return html("td", { class: "missing", title: "not available" }, "n/a");
  const half = cell.spread && (cell.spread.max - cell.spread.min) / 2;
  const isRelative = (unit === "seconds" || unit === "hertz") && cell.value > 0;
  const spread =
    half !== null && html("small", {}, ` ±${isRelative ? percent(half / cell.value) : FORMATS[unit](half)}`);
  return html("td", { class: cell.grade, title: cell.grade }, FORMATS[unit](cell.value), spread);
}

/**
 * The table, whose column heads link to the overview of each size.
 * @param {Context} context
 * @param {Table} table
 */
function grid(context, { columns, rows, scaling }) {
  const { index, state, model } = context;
  const heads = columns.map(({ label, runs }) => {
    const run = index.runs.findIndex(({ name }) => name === runs[0]);
    const href = fragmentOf({ ...state, ...otherRun(context, run), tab: "overview" });
    return html("th", { scope: "col" }, html("a", { href, "data-tip": runs.join("\n") }, label.replace("x", "×")));
  });
  const plain = (/** @type {string} */ name, /** @type {string[]} */ texts) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name),
      texts.map((text) => html("td", {}, text)),
    );
  const shown = rows.filter(({ unit, cells }) => unit === "efficiency" || cells.some(Boolean));
  const lines = shown.map(({ key, name, depth, unit, cells }) =>
    html(
      "tr",
      { "data-key": key, "data-depth": unit === "efficiency" && depth },
      html("th", { scope: "row", style: `--depth: ${depth}`, "data-tip": meaningOf(model, key) }, name),
      cells.map((cell) => tableCell(cell, unit)),
    ),
  );
  const body = html(
    "tbody",
    {},
    columns.some(({ runs }) => runs.length > 1) &&
      plain(
        "Runs",
        columns.map(({ runs }) => String(runs.length)),
      ),
    scaling === "stated" &&
      plain(
        "Work",
        columns.map(({ work }) => work.toFixed(2)),
      ),
    lines,
  );
  const head = html("thead", {}, html("tr", {}, html("th", {}, "Ranks × threads"), heads));
  return html("div", { class: "wide" }, html("table", { class: "scaling" }, head, body));
}

/**
 * The title of a row's plot. If the row's name is ambiguous, its parent's name is put before it.
 * @param {TableRow[]} rows
 * @param {TableRow} row
 */
function fullName(rows, row) {
  const parent = rows
    .slice(0, rows.indexOf(row))
    .filter(({ depth }) => depth < row.depth)
    .at(-1);
  const isClear = row.name !== "Other" && rows.filter(({ name }) => name === row.name).length === 1;
  return isClear || !parent ? row.name : `${parent.name.replace(" Efficiency", "")}: ${row.name}`;
}

/**
 * @param {Context} context
 * @param {Table} table
 */
export function scaling(context, table) {
  const { columns } = table;
  const rows = table.rows_io_apart ?? table.rows;
  const measured = rows.filter(({ cells }) => cells.some(Boolean));
  const plot = (/** @type {string} */ title, /** @type {string[]} */ keys) => {
    const chosen = measured.filter(({ key }) => keys.includes(key));
    return chosen.length > 0 && scalingPlot(title, columns, chosen, 270);
  };
  const factors = measured.filter(({ unit }) => unit === "efficiency");
  const hasSpread = rows.some(({ cells }) => cells.some((cell) => cell?.spread));
  const title = table.scaling === "stated" ? "Scaling by the stated work" : `${capitalised(table.scaling)} scaling`;
  return [
    focusLine(context),
    warnings(table.warnings),
    html(
      "div",
      { class: columns.length > 7 ? "columns stacked" : "columns" },
      card(
        title,
        grid(context, { ...table, rows }),
        gradeLegend(),
        hasSpread && note("Figures are from the mean times of a size's runs. ± is half the range of those runs."),
      ),
      card(
        "Plots",
        plot("Speed-up", ["speedup", "ideal_speedup"]),
        plot("Global Efficiency and its factors", ["global", "parallel", "computation_scaling"]),
        plot("The same for the devices", ["gpu_global", "gpu_parallel", "gpu_computation_scaling"]),
      ),
    ),
    verdict(table),
    card(
      "Each factor",
      html(
        "div",
        { class: "multiples" },
        factors.map((row) => scalingPlot(fullName(rows, row), columns, [row], 216)),
      ),
    ),
    html(
      "footer",
      {},
      table.notes.map((text) => note(text)),
    ),
  ];
}
