// The footer of a pane: the selected value and its share, and the colour scale with a mark at that share.

/** @import { MetricSelection } from "../data/metric-selection.js" */
/** @import { Mode } from "../data/modes.js" */
/** @import { Metric } from "../data/types.js" */
/** @import { Content } from "./types.js" */
import { html } from "../base/dom.js";
import { amount, count, percent } from "../base/format.js";

export const NO_VALUE = "–";

/**
 * Whether a value is a minimum or a maximum that does not exist. A profile stores zero where there was no visit.
 * @param {number} value
 * @param {Metric} metric
 */
export function isAbsent(value, { combine }) {
  return value === 0 && (combine === "min" || combine === "max");
}

/**
 * Says how the selected metric's values come from those of single locations.
 * @param {MetricSelection} metrics
 * @param {number} [locations] How many locations a value is of. By default it is all.
 */
export function scopeOf({ run, last }, locations = run.description.locations.length) {
  if (locations <= 1) return locations ? "Of one location" : "Expanded, and so of no location";
  const how = { sum: "Sum", min: "Least", max: "Most", derived: "From sums" }[last.combine];
  return `${how} over ${count(locations, "location")}`;
}

/**
 * @param {number | null} share
 * @param {number | null} difference In a difference of two profiles, the value. Zero is then in the middle.
 * @param {Mode} mode
 */
function scale(share, difference, mode) {
  const size = Math.min(1, Math.abs(share ?? 0));
  const place = difference === null ? size : (1 + Math.sign(difference) * size) / 2;
  const mark = share !== null && html("i", { style: `left: ${place * 100}%` });
  const usual = mode.shade ? ["Less", "ramp", "More"] : ["0%", "ramp", "100%"];
  const [from, kind, to] = difference === null ? usual : ["Negative", "ramp signed", "Positive"];
  return html("div", { class: "legend", "aria-hidden": "true" }, from, html("div", { class: kind }, mark), to);
}

/**
 * @param {Content} content
 * @param {Mode} mode
 * @param {boolean} isDifference
 */
export function footer({ tree: { selected }, total, scope, modes, picture, ...content }, mode, isDifference) {
  const metric = content.metric(selected[selected.length - 1]);
  // The sum of several peers cannot be compared with single ones, so its share is that of the root.
  const basis = selected.length > 1 && ["peer", "distribution"].includes(mode.key) ? modes[0] : mode;
  const share = isAbsent(total, metric) || Number.isNaN(total) ? null : basis.share(total, selected);
  return [
    html(
      "p",
      {},
      html("strong", { "data-value": total }, isAbsent(total, metric) ? NO_VALUE : amount(total, metric.unit)),
      html("span", { class: "share" }, share === null ? "" : `${percent(share)} of ${basis.base}`),
      selected.length > 1 && html("small", {}, `${selected.length} selected`),
    ),
    html("small", { class: "scope" }, scope),
    !picture &&
      scale(Number.isNaN(total) ? null : (basis.shade?.(total, selected) ?? share), isDifference ? total : null, basis),
  ];
}
