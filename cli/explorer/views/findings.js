// The report's findings, each with links to its place in the explorer.

/** @import { Figures, Finding, Model, Report } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, note } from "../base/dom.js";
import { count, efficiency, percent, rankList, seconds } from "../base/format.js";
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
  serial_code: [METRIC.idleThreads, METRIC.computation],
  serialisation: [METRIC.delay, METRIC.mpi],
  machine: [METRIC.coreWait],
  mpi: [METRIC.mpi],
  openmp: [METRIC.openmp],
  node: [METRIC.computation],
  io: [METRIC.mpiIo, METRIC.io, METRIC.execution],
};

/**
 * Words that say where a finding's figure comes from, if the tree of `model` does not show it. Findings on MPI use the
 * multiplicative model, which goes by the time outside MPI, while the other models go by useful time.
 * @param {Report} report
 * @param {string} model
 * @param {number} value
 */
function source(report, model, value) {
  const has = (/** @type {Figures} */ figures) =>
    Object.values(figures).some((figure) => efficiency(figure) === efficiency(value));
  const isElsewhere = !has(report[/** @type {Model} */ (model)]) && has(report.multiplicative);
  return isElsewhere ? " by the time outside MPI (the multiplicative model)" : "";
}

/**
 * @param {Context} context
 * @param {Report} report
 * @param {Finding} finding
 */
function item(context, report, { pattern, aspect, title, metric, value, threshold, bad, saving, ranks, ...finding }) {
  // Thread imbalance is charged to whole parallel regions, and all other patterns to exclusive values.
  const place = {
    metrics: SHOWN_BY[pattern] ?? SHOWN_BY[aspect] ?? [],
    ranks,
    withCallees: pattern === "thread_imbalance",
  };
  const figure = (/** @type {number} */ of) => (metric?.startsWith("Share") ? percent(of) : efficiency(of));
  const measured = (/** @type {number} */ of) =>
    figure(of) + (aspect === "mpi" ? source(report, context.model, of) : "");
  const href = fragmentAt(context, { ...place, path: finding.call_paths.at(0)?.path });
  return html(
    "li",
    {},
    html(
      "h3",
      {},
      html("a", { href }, title),
      saving !== null &&
        html(
          "span",
          { class: "saving" },
          `A fix saves up to ${seconds(saving)}, ${percent(saving / report.runtime)} of the ${context.index.focus.length > 0 ? "focus" : "runtime"}`,
        ),
    ),
    note(
      value !== null && threshold !== null && `${metric} is ${measured(value)}, ${bad} ${figure(threshold)}. `,
      ranks.length > 0 && `Most on ${rankList(ranks)}.`,
    ),
    html("p", {}, finding.cure),
    pathList(context, finding.call_paths, place),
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
    ? "None. By all that was measured, this run is healthy."
    : healthy === null
      ? "None, as too little was measured to judge this run."
      : "Time is lost, but no single pattern that could be checked accounts for it.";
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
        report.findings.filter(({ saving }) => saving !== null).length > 1 && "Savings overlap, so they do not add up.",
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
        {},
        html("summary", {}, `${count(unchecked.length, "check")} could not be made`),
        unchecked.map(({ check, needs }) => note(`${check}: needs ${needs}.`)),
        unchecked.some(({ needs }) => needs.startsWith("--")) && note("The options are those of popmeter report."),
      ),
  );
}
