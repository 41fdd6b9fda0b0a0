// A model's efficiencies as a tree of bars, coloured against POP's thresholds.

/** @import { Context } from "./links.js" */
import { html } from "../base/dom.js";
import { efficiency } from "../base/format.js";
import { THRESHOLDS, gradeOf, meaningOf } from "../help/efficiencies.js";

/**
 * @param {Context} context
 * @param {(key: string) => number | null} valueOf
 */
export function efficiencyTree({ index, run, model }, valueOf) {
  const rows = (index.trees?.[model] ?? []).map(({ key, name, depth }) => {
    const value = valueOf(key);
    const grade = value === null ? "missing" : gradeOf(value);
    const meaning = meaningOf(model, key, run.description.measured?.report);
    const meter = html(
      "div",
      { class: "meter", style: `--threshold: ${THRESHOLDS.low * 100}%` },
      html("div", { style: `width: ${Math.max(0, Math.min(1, value ?? 0)) * 100}%` }),
    );
    return html(
      "tr",
      { class: grade, "data-key": key, "data-depth": depth },
      html("th", { scope: "row", style: `--depth: ${depth}` }, html("div", {}, name, html("small", {}, meaning))),
      html("td", { class: "gauge" }, value !== null && meter),
      html("td", { class: "figure" }, efficiency(value)),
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
