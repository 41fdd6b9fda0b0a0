// The report's findings, each with links to its place in the explorer.

/** @import { Figures, Finding, Model, Report } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, note } from "../base/dom.js";
import { count, efficiency, percent, seconds } from "../base/format.js";
import { METRIC } from "../data/metric-names.js";
import { fragmentAt, pathLink } from "./links.js";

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
  const paths = finding.call_paths.map(({ path, time }) =>
    html("li", {}, html("span", { class: "figure" }, seconds(time)), pathLink(context, { ...place, path })),
  );
  return html(
    "li",
    {},
    html(
      "h3",
      {},
      html("a", { href }, title),
      saving !== null &&
        html("span", { class: "saving" }, `up to ${seconds(saving)} (${percent(saving / report.runtime)})`),
    ),
    note(
      value !== null && threshold !== null && `${metric} is ${measured(value)}, ${bad} ${figure(threshold)}. `,
      ranks.length > 0 && `Most on ${ranks.length > 1 ? "ranks" : "rank"} ${ranks.join(", ")}.`,
    ),
    html("p", {}, finding.cure),
    paths.length > 0 && html("ul", { class: "paths" }, paths),
  );
}

/**
 * @param {Context} context
 * @param {Report} report
 */
export function findings(context, report) {
  const { healthy, unchecked } = report;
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
    report.findings.some(({ call_paths }) => call_paths.length > 0) &&
      note("These times are parts of the runtime. The explorer shows what they come from, summed over all threads."),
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
