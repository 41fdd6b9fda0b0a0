// The tab Overview: efficiencies, the budget, findings, time per rank, efficiency over time, MPI's functions, and the
// call paths that matter most.

/** @import { Place, Report } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, note, warnings } from "../base/dom.js";
import { count, sumsOver } from "../base/format.js";
import { rankBars } from "../charts/ranks.js";
import { timeline } from "../charts/timeline.js";
import { METRIC } from "../data/metric-names.js";
import { MODEL_MEANINGS } from "../help/efficiencies.js";
import { budget } from "./budget.js";
import { efficiencyTree, gradeLegend } from "./efficiency-tree.js";
import { fragmentOfWait } from "./excerpt.js";
import { findings } from "./findings.js";
import { focusLine } from "./header.js";
import { fragmentAt, pathList } from "./links.js";
import { mpiTable } from "./mpi-table.js";

/** How many of the longest waits are marked in the timeline. */
const MARKED_WAITS = 10;
const LISTED_PATHS = 5;
/** A call path with fewer samples than this is not listed, since its time is mostly noise. */
const MIN_SAMPLES = 5;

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
    href:
      fragmentOfWait(context, wait) ??
      fragmentAt(context, { metrics: [wait.metric], path: wait.path, ranks: [wait.rank] }),
  }));
  return card(
    "Efficiency over time",
    timeline(slices, linked, context.index.timeClasses),
    note(
      "In the standard model, slice by slice. ",
      context.index.focus.length > 0 && "Slices have no call paths, so this is the whole run and not only the focus. ",
      worst.length > 0 && "Triangles mark the longest single waits, and lead to them.",
    ),
  );
}

/**
 * The cards that list the top call paths.
 * @param {Context} context
 * @param {Report} report
 */
function callPaths(context, report) {
  /**
   * The title of each card, the metric that its links select, and its call paths.
   * @type {[string, string, (Place & {withCallees?: boolean})[]][]}
   */
  const lists = [
    ["Longest kernels", METRIC.gpuKernels, report.gpu?.kernels ?? []],
    ["Longest transfers on GPUs", METRIC.gpuTransfers, report.gpu?.transfers ?? []],
    [
      "Most computation",
      METRIC.computation,
      (report.hot_functions ?? [])
        .filter(({ samples }) => samples === 0 || samples >= MIN_SAMPLES)
        .map((spot) => ({ ...spot, withCallees: spot.library !== null })),
    ],
    ["Most time in MPI", METRIC.mpi, report.mpi_call_paths],
    [
      "Most lost in parallel regions",
      METRIC.openmp,
      report.parallel_regions.map(({ path, lost }) => ({ path, time: lost })),
    ],
    [
      `What made others wait${report.replay?.sampled ? " (estimated)" : ""}`,
      METRIC.delay,
      (report.causes ?? []).map((cause) => ({ ...cause, time: cause.cost })),
    ],
  ];
  const cards = lists.map(([title, metric, paths]) => {
    const list = pathList(context, paths.slice(0, LISTED_PATHS), {
      metrics: [metric],
      withCallees: metric === METRIC.openmp,
    });
    const isOfDevices = metric === METRIC.gpuKernels || metric === METRIC.gpuTransfers;
    return list && card(title, note(isOfDevices ? "Times are sums over devices and streams." : sumsOver(report)), list);
  });
  return html("div", { class: "lists" }, cards);
}

/** @param {Context} context */
export function overview(context) {
  const { run, model, index } = context;
  if (!run.description.measured)
    return [card("No efficiencies", note(`This profile has none: ${run.description.whyNoReport}.`))];
  const { report, ranks } = run.description.measured;
  const tree = efficiencyTree(report.tree[model]);
  const devices =
    report.gpu &&
    card(
      report.gpu.devices ? `Efficiencies of ${count(report.gpu.devices, "GPU")}` : "Efficiencies of the GPUs",
      note("Each efficiency is the product of its parts. Work that overlaps on a device counts once."),
      efficiencyTree(report.tree.gpu),
    );
  const title = devices ? "Efficiencies of the host" : "Efficiencies";
  const efficiencies = card(title, note(MODEL_MEANINGS[model]), tree, gradeLegend());
  const bars = card("Time per rank", rankBars(ranks, index.timeClasses));
  // The bars go in whichever column is likely to be shorter. A finding is about as tall as 5 rows of the tree, and a
  // row of the budget is about half of one.
  const isTreeLong =
    5 * report.findings.length < tree.rows.length + report.tree.gpu.length + report.budget.length / 2 + 3;
  return [
    focusLine(context),
    warnings(report.warnings),
    html(
      "div",
      { class: "columns" },
      html("div", {}, devices, efficiencies, budget(report), !isTreeLong && bars),
      html("div", {}, findings(context, report), isTreeLong && bars),
    ),
    overTime(context, report),
    mpiTable(context, report),
    callPaths(context, report),
    html(
      "footer",
      {},
      [
        ...report.notes,
        ...(report.setup.command ? [`Command: ${report.setup.command}`] : []),
        `${index.runs[context.number].name}, shown by popmeter ${index.version}.`,
      ].map((text) => note(text)),
    ),
  ];
}
