// The budget: all time of all threads, divided without overlap into work and named losses.

/** @import { Report } from "../data/types.js" */
import { card, html, note } from "../base/dom.js";
import { percent, seconds, sumsOver } from "../base/format.js";

/** From this share of all time on, a loss is large enough to be a finding. */
const LARGE = 0.05;

/** @param {Report} report */
export function budget(report) {
  const all = report.locations * report.runtime;
  if (report.budget.length === 0 || all === 0) return card("Budget", note("Not available: too little was measured."));
  const figures = (/** @type {number} */ time, /** @type {number | null} */ error) => [
    html("td", { class: "figure" }, seconds(time)),
    html("td", { class: "margin" }, error !== null && html("small", {}, `±${seconds(error)}`)),
    html("td", { class: "figure" }, percent(time / all)),
  ];
  const rows = report.budget.map(({ name, title, time, lost, error }) =>
    html(
      "tr",
      { class: !lost ? "good" : time < LARGE * all ? "slight" : "poor", "data-key": name },
      html("th", { scope: "row" }, title),
      html(
        "td",
        { class: "gauge" },
        html("div", { class: "meter" }, html("div", { style: `width: ${(100 * time) / all}%` })),
      ),
      figures(time, error),
    ),
  );
  const total = report.budget.reduce((sum, { time }) => sum + time, 0);
  const foot = html(
    "tr",
    {},
    html("th", { scope: "row" }, "All time"),
    html("td", { class: "gauge" }),
    figures(total, null),
  );
  return card(
    "Budget",
    note("Work, and then each loss, without overlap. ", sumsOver(report)),
    html("table", { class: "budget" }, html("tbody", {}, rows), html("tfoot", {}, foot)),
    report.budget.some(({ error }) => error !== null) && note("± marks an estimate, and is one standard deviation."),
  );
}
