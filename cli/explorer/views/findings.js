// The report's findings, each with links to its place in the explorer.

/** @import { Finding, Report } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, note } from "../base/dom.js";
import { count, percent, seconds } from "../base/format.js";
import { fragmentAt, pathLink } from "./links.js";

/** @type {Record<string, string[] | undefined>} The metrics that show a pattern best, or else its aspect. */
const SHOWN_BY = {
  load_imbalance: ["comp"],
  uneven_speed: ["comp"],
  thread_imbalance: ["comp"],
  serial_code: ["omp_idle_threads"],
  machine: ["popmeter_core_wait"],
  mpi: ["mpi"],
  openmp: ["omp_time"],
  node: ["comp"],
  io: ["execution"],
};

/**
 * @param {Context} context
 * @param {Report} report
 * @param {Finding} finding
 */
function item(context, report, { pattern, aspect, title, metric, value, threshold, bad, saving, ranks, ...finding }) {
  const metrics = SHOWN_BY[pattern] ?? SHOWN_BY[aspect] ?? [];
  const figure = (/** @type {number} */ of) => (metric?.startsWith("Share") ? percent(of) : of.toFixed(3));
  const href = fragmentAt(context, { metrics, ranks, path: finding.call_paths.at(0)?.path });
  const paths = finding.call_paths.map(({ path, time }) =>
    html("li", {}, html("span", { class: "figure" }, seconds(time)), pathLink(context, { metrics, path, ranks })),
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
      value !== null && threshold !== null && `${metric} is ${figure(value)}, ${bad} ${figure(threshold)}. `,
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
    unchecked.length > 0 &&
      html(
        "details",
        {},
        html("summary", {}, `${count(unchecked.length, "check")} could not be made`),
        unchecked.map(({ check, needs }) => note(`${check}: needs ${needs}.`)),
      ),
  );
}
