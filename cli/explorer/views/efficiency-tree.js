// A model's efficiencies as a tree of bars, coloured against POP's thresholds.

/** @import { Line } from "../data/types.js" */
import { html } from "../base/dom.js";
import { capitalised, efficiency } from "../base/format.js";
import { THRESHOLDS, gradeOf } from "../help/efficiencies.js";

const ESTIMATE = "Estimated from parts of the run. This is one standard deviation.";

/** @param {Line[]} lines */
export function efficiencyTree(lines) {
  const rows = lines.map(({ key, name, depth, value, meaning, why_not, error }) => {
    const grade = value === null ? "missing" : gradeOf(value);
    const remark = value === null && why_not ? `Not available, as ${why_not}.` : `${capitalised(meaning)}.`;
    const meter = html(
      "div",
      { class: "meter", style: `--threshold: ${THRESHOLDS.low * 100}%` },
      html("div", { style: `width: ${Math.max(0, Math.min(1, value ?? 0)) * 100}%` }),
    );
    return html(
      "tr",
      { class: grade, "data-key": key, "data-depth": depth },
      html("th", { scope: "row", style: `--depth: ${depth}` }, html("div", {}, name, html("small", {}, remark))),
      html("td", { class: "gauge" }, value !== null && meter),
      html(
        "td",
        { class: "figure" },
        efficiency(value),
        error !== null && html("small", { "data-tip": ESTIMATE }, `±${(Math.ceil(error * 1000) / 1000).toFixed(3)}`),
      ),
      html("td", { class: "grade" }, (grade === "low" || grade === "poor") && grade),
    );
  });
  return html("table", { class: "efficiencies" }, html("tbody", {}, rows));
}

/** The legend for the colours of good, low and poor efficiencies. */
export function gradeLegend() {
  const entry = (/** @type {string} */ grade, /** @type {string} */ text) => html("span", { class: grade }, text);
  return html(
    "p",
    { class: "grades" },
    entry("good", `${THRESHOLDS.low} or more`),
    entry("low", `low: under ${THRESHOLDS.low}, worth a look`),
    entry("poor", `poor: under ${THRESHOLDS.poor}`),
  );
}
