// The report's findings, each with links to its place in the explorer.

/** @import { Finding, Report } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, note } from "../base/dom.js";
import { count, percent, rankList, seconds } from "../base/format.js";
import { fragmentOf } from "../base/state.js";
import { METRIC } from "../data/metric-names.js";
import { fragmentAt, pathList } from "./links.js";

/**
 * The metrics that a finding's links may select, the best first. They are looked up by the finding's pattern, or else
 * by its aspect.
 * @type {Record<string, string[] | undefined>}
 */
const SHOWN_BY = {
  load_imbalance: [METRIC.computation],
  uneven_speed: [METRIC.computation],
  thread_imbalance: [METRIC.computation],
  serial_phase: [METRIC.computation],
  memory_management: [METRIC.computation],
  kernel_time: [METRIC.computation],
  formatted_io: [METRIC.computation],
  serial_code: [METRIC.idleThreads, METRIC.computation],
  serialisation: [METRIC.delay, METRIC.mpi],
  idle_device: [METRIC.gpuIdle],
  device_imbalance: [METRIC.gpuKernels],
  device_transfers: [METRIC.gpuTransfers],
  short_kernels: [METRIC.cudaLaunches, METRIC.openClLaunches],
  machine: [METRIC.coreWait],
  mpi: [METRIC.mpi],
  openmp: [METRIC.openmp],
  node: [METRIC.computation],
  io: [METRIC.mpiIo, METRIC.io, METRIC.execution],
};

/**
 * The sentence on the ranks and the time at which a loss arises, if either is known.
 * @param {Report} report
 * @param {Finding} finding
 */
function ranksAndTime(report, { ranks, all_ranks, when }) {
  const parts = [
    all_ranks ? "on all ranks" : ranks.length > 0 && report.ranks > 1 && `on ${rankList(ranks)}`,
    when &&
      (when.to - when.from > 0.9 * report.runtime ? "throughout" : `from ${seconds(when.from)} to ${seconds(when.to)}`),
  ].filter(Boolean);
  return parts.length > 0 && `It arises ${parts.join(", ")}.`;
}

/**
 * @param {Context} context
 * @param {Report} report
 * @param {Finding} finding
 */
function item(context, report, finding) {
  const { pattern, aspect, title, loss, saving, predicted, ranks, call_paths: paths } = finding;
  const place = { metrics: SHOWN_BY[pattern] ?? SHOWN_BY[aspect] ?? [], ranks, withCallees: true };
  const whole = context.index.focus.length > 0 ? "the focus's runtime" : "the runtime";
  const part = (/** @type {number} */ time) => `${seconds(time)}, ${percent(time / report.runtime)} of ${whole}`;
  const href = fragmentAt(context, { ...place, path: paths.at(0)?.path });
  const details = [
    finding.evidence,
    ranksAndTime(report, finding),
    loss !== null &&
      saving !== null &&
      saving < 0.95 * loss &&
      `A fix in these places alone saves at most ${part(saving)}.`,
    predicted &&
      `Predicted from the trace: if ${predicted.change}, the run ${predicted.gain < 0 ? "loses" : "gains"} ` +
        `${part(Math.abs(predicted.gain))}, give or take ${seconds(predicted.error)}` +
        `${predicted.is_uncertain ? "; popmeter whatif has warnings on that" : ""}.`,
    predicted &&
      loss !== null &&
      predicted.gain - predicted.error > loss &&
      "That exceeds the cost above, which is a mean over the ranks and leaves out their waiting.",
    finding.spread_out &&
      (paths.length > 0
        ? "It is spread out; the largest parts that can be placed are:"
        : "It is spread over the program."),
  ];
  return html(
    "li",
    {},
    html(
      "h3",
      {},
      html("a", { href }, title),
      loss !== null &&
        html("span", { class: "saving" }, `${finding.is_bound ? "Saves at most" : "Costs up to"} ${part(loss)}`),
    ),
    html("p", { class: "evidence" }, details.filter(Boolean).join(" ")),
    pathList(context, paths, place),
    html("p", { class: "cure" }, html("strong", {}, "Cure "), finding.cure),
  );
}

/**
 * @param {Context} context
 * @param {Report} report
 */
export function findings(context, report) {
  const { healthy } = report;
  // The report on one run asks for a scaling study, which a page with runs of several sizes has.
  const hasSizes = (context.index.scaling?.[context.model]?.columns.length ?? 0) > 1;
  const unchecked = report.unchecked.filter(({ needs }) => !(hasSizes && needs.startsWith("popmeter scaling")));
  const verdict = healthy
    ? "None. No loss reaches 5%, so this run is healthy in all that could be checked."
    : healthy === null
      ? "None, as too little was measured to judge this run."
      : "Time is lost, but no pattern that could be checked has 5% of it. The budget shows where it goes.";
  return card(
    "Findings",
    report.findings.length > 0
      ? html(
          "ol",
          { class: "findings" },
          report.findings.map((finding) => item(context, report, finding)),
        )
      : html("p", { class: "verdict" }, verdict),
    report.findings.length > 0 &&
      note(
        "These times are parts of the runtime, and not sums over threads as in the explorer. ",
        report.findings.length > 1 && "They may overlap, so savings do not add up.",
      ),
    hasSizes &&
      note(
        "How this run scales is checked in the tab ",
        html("a", { href: fragmentOf({ ...context.state, tab: "scaling" }) }, "Scaling"),
        ".",
      ),
    unchecked.length > 0 &&
      html(
        "details",
        { open: report.findings.length === 0 },
        html("summary", {}, `${count(unchecked.length, "check")} could not be made`),
        unchecked.map(({ check, needs }) => note(`${check}: needs ${needs}.`)),
        unchecked.some(({ needs }) => needs.includes("--peak")) && note("The options are those of popmeter report."),
      ),
  );
}
