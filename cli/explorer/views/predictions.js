// The tab Predictions: what the run gains from a faster function, and what it loses to a longer latency.

/** @import { CurvePoint, Predictions } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, note, warnings } from "../base/dom.js";
import { capitalised, percent, seconds } from "../base/format.js";
import { shortName } from "../base/names.js";
import { curveChart } from "../charts/curves.js";
import { METRIC } from "../data/metric-names.js";
import { fragmentAt } from "./links.js";

const HEADS = ["Gain", "Of the run", "Error", "Mean thread", "Busiest thread"];
const wholePercent = (/** @type {number} */ share) => `${Number((share * 100).toPrecision(3))}%`;

/**
 * @param {Context} context
 * @param {Predictions} predictions
 */
function functions(context, { runtime, speedUp, survey }) {
  const title = "Which functions are worth making faster";
  if (survey.functions.length === 0) return card(title, note("No function has 1% of the run."));
  const rows = survey.functions.map(({ name, time, most, gain, error }) => {
    const href = fragmentAt(context, { metrics: [METRIC.computation], path: [name], withCallees: true });
    const gained = Math.max(gain, 0);
    const figures = [seconds(gained), percent(gained / runtime), ...[error, time, most].map(seconds)];
    return html(
      "tr",
      {},
      html("th", { scope: "row" }, html("a", { href, "data-tip": name }, shortName(name))),
      figures.map((text) => html("td", { class: "figure" }, text)),
    );
  });
  const head = html(
    "tr",
    {},
    html("th", { scope: "col" }, "Function"),
    HEADS.map((text) => html("th", { scope: "col", class: "figure" }, text)),
  );
  const table = html("table", { class: "functions" }, html("thead", {}, head), html("tbody", {}, rows));
  return card(
    title,
    note(
      `The gain is that of the whole run if the function takes ${wholePercent(speedUp)} less time of its own, which `,
      "includes the libraries that it calls. The last two columns have that time as it was measured.",
    ),
    html("div", { class: "wide" }, table),
  );
}

/** @param {Predictions} predictions */
function gainCurves({ runtime, survey }) {
  /** @type {(point: CurvePoint) => [number, number]} */
  const gainAt = (point) => [point.change, Math.max(0, 1 - point.runtime / runtime)];
  const curves = survey.functions.flatMap(({ name, curve }) =>
    curve ? [{ name: shortName(name), points: [{ change: 0, runtime }, ...curve].map(gainAt) }] : [],
  );
  const [across, up] = ["Share of the function's time that is saved", "Gain of the run"].map((title) => ({
    title,
    format: wholePercent,
  }));
  const title = "Gain against speed-up";
  return (
    curves.length > 0 &&
    card(
      title,
      curveChart(title, [across, up], curves),
      note("Where a curve levels off, the run has come to wait for something else."),
    )
  );
}

/** @param {Predictions} predictions */
function latency({ runtime, slowdown, survey: { latency_tolerance: tolerance } }) {
  const title = "Runtime against latency";
  if (!tolerance) return card(title, note("The runtime does not depend on the network's latency."));
  /** @type {[number, number][]} */
  const points = [{ change: 0, runtime }, ...tolerance.curve].map((point) => [point.change, point.runtime]);
  const [across, up] = ["Added latency", "Runtime"].map((title) => ({ title, format: seconds }));
  const limit = { name: `${wholePercent(slowdown)} longer`, value: runtime * (1 + slowdown) };
  return card(
    title,
    curveChart(title, [across, up], [{ name: "Predicted", points }], limit),
    note(
      `The run tolerates ${seconds(tolerance.added)} more latency, give or take ${seconds(tolerance.error)}, before it `,
      `takes ${wholePercent(slowdown)} longer.`,
    ),
  );
}

/** @param {Context} context */
export function predictionsTab(context) {
  const predictions = context.run.description.trace?.predictions ?? { whyNot: "this run has no trace." };
  if ("whyNot" in predictions) return [card("No predictions", note(capitalised(predictions.whyNot)))];
  const { survey, runtime } = predictions;
  return [
    warnings(survey.warnings),
    functions(context, predictions),
    html("div", { class: "curves" }, gainCurves(predictions), latency(predictions)),
    html(
      "footer",
      {},
      note(
        `These are predictions, from replays of the trace of the whole run of ${seconds(runtime)}. `,
        "The command popmeter whatif predicts other changes.",
      ),
      survey.assumptions.map((text) => note(text)),
    ),
  ];
}
