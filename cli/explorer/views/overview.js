// The first page: efficiencies, findings, ranks, time, and the call paths that matter most.

/** @import { Model, Report } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, note, warnings } from "../base/dom.js";
import { seconds } from "../base/format.js";
import { rankBars } from "../charts/ranks.js";
import { timeline } from "../charts/timeline.js";
import { MODEL_MEANINGS } from "../words/efficiencies.js";
import { efficiencyTree, gradeLegend } from "./efficiency-tree.js";
import { findings } from "./findings.js";
import { fragmentAt, pathLink } from "./links.js";

const MARKED_WAITS = 10;
const LISTED_PATHS = 5;
/** With fewer, a function is mostly noise. */
const FEWEST_SAMPLES = 5;

/**
 * @param {Context} context
 * @param {Report} report
 */
function overTime(context, { over_time: slices, wait_states: states }) {
  if (!slices?.length) return card("Efficiency over time", note("Not available: this profile has no time slices."));
  const waits = (states ?? []).flatMap(({ metric, title, worst }) => worst.map((wait) => ({ ...wait, metric, title })));
  const worst = waits.sort((a, b) => b.length - a.length).slice(0, MARKED_WAITS);
  const linked = worst.map((wait) => ({
    ...wait,
    href: fragmentAt(context, { metrics: [wait.metric], path: wait.path, ranks: [wait.rank] }),
  }));
  return card(
    "Efficiency over time",
    timeline(slices, linked),
    note(
      "In the standard model, slice by slice. ",
      worst.length > 0 && "Triangles mark the longest single waits, and lead to them.",
    ),
  );
}

/**
 * @param {Context} context
 * @param {Report} report
 */
function callPaths(context, report) {
  /** @type {[string, string, {path: string[], time: number}[]][]} */
  const lists = [
    ["Most computation", "comp", (report.computation ?? []).filter(({ samples }) => samples >= FEWEST_SAMPLES)],
    ["Most time in MPI", "mpi", report.mpi_call_paths],
    [
      "Most lost in parallel regions",
      "omp_time",
      report.parallel_regions.map(({ path, lost }) => ({ path, time: lost })),
    ],
    ["What made others wait", "delay", (report.causes ?? []).map(({ path, cost }) => ({ path, time: cost }))],
  ];
  const cards = lists.map(([title, metric, paths]) => {
    const items = paths
      .slice(0, LISTED_PATHS)
      .map(({ path, time }) =>
        html(
          "li",
          {},
          html("span", { class: "figure" }, seconds(time)),
          pathLink(context, { metrics: [metric], path, withCallees: metric === "omp_time" }),
        ),
      );
    return items.length > 0 && card(title, html("ul", { class: "paths" }, items));
  });
  return html("div", { class: "lists" }, cards);
}

/** @param {Context} context */
export function overview(context) {
  const { run, model, index } = context;
  if (!run.description.measured)
    return [card("No efficiencies", note(`This profile has none: ${run.description.whyNoReport}.`))];
  const { report, ranks } = run.description.measured;
  const figures = report[/** @type {Model} */ (model)];
  const tree = efficiencyTree(context, (key) => figures[key]);
  const efficiencies = card("Efficiencies", note(MODEL_MEANINGS[model]), tree, gradeLegend());
  const bars = card("Time per rank", rankBars(ranks));
  // The bars go under whichever is likely to be shorter.
  const isTreeLong = 3.5 * report.findings.length < tree.rows.length;
  return [
    warnings(report.warnings),
    html(
      "div",
      { class: "columns" },
      html("div", {}, efficiencies, !isTreeLong && bars),
      html("div", {}, findings(context, report), isTreeLong && bars),
    ),
    overTime(context, report),
    callPaths(context, report),
    html(
      "footer",
      {},
      [...report.notes, `${index.runs[context.number].name}, shown by popmeter ${index.version}.`].map((text) =>
        note(text),
      ),
    ),
  ];
}
