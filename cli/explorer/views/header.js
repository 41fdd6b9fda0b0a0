// The bar at the top: the program and its size, the tabs, and the menus for the run, the model and the theme.

/** @import { Context } from "./links.js" */
import { html, menu, tabs } from "../base/dom.js";
import { count, seconds } from "../base/format.js";
import { MODELS } from "../help/efficiencies.js";
import { otherRun } from "./links.js";

/** @type {[string, string][]} */
const THEMES = [
  ["", "System theme"],
  ["light", "Light"],
  ["dark", "Dark"],
];

/** @param {Context} context */
function facts({ index, run: { description } }) {
  const report = description.measured?.report;
  if (!report) return [description.isDifference && "a difference", count(description.locations.length, "location")];
  return [
    count(report.ranks, "rank"),
    report.locations > report.ranks && count(report.locations, "thread"),
    `${index.focus.length > 0 ? "longest in focus" : "runtime"} ${seconds(report.runtime)}`,
    report.ipc !== null && `IPC ${report.ipc.toFixed(2)}`,
    report.measured_by && `by ${report.measured_by}`,
    !report.complete && "incomplete",
  ];
}

/**
 * @param {Context} context
 * @param {[string, string][]} choices
 * @param {string} tab
 */
export function header(context, choices, tab) {
  const { index, number, run, model, state, update } = context;
  /** @type {[string, string][]} */
  const runs = index.runs.map(({ name, label }, at) => [
    String(at),
    label ? `${label.replace("x", "×")} · ${name}` : name,
  ]);
  const about = tab === "scaling" ? [count(index.runs.length, "run")] : facts(context);
  return [
    html("h1", {}, run.description.measured?.report.program ?? index.runs[number].name),
    html("p", { class: "facts" }, about.filter(Boolean).join(" · ")),
    html(
      "nav",
      {},
      tabs("Views", choices, tab, (tab) => update({ tab })),
    ),
    html(
      "div",
      { class: "choices" },
      runs.length > 1 &&
        tab !== "scaling" &&
        menu("Run", runs, String(number), (at) => update(otherRun(context, Number(at)))),
      index.model && menu("Model", MODELS, model, (model) => update({ model })),
      menu("Theme", THEMES, state.theme, (theme) => update({ theme })),
    ),
  ];
}

/**
 * The line that says which call paths the overview and the scaling table cover, if the page has a focus.
 * @param {Context} context
 */
export function focusLine({ index: { focus } }) {
  const rest = " Only that counts here, with all that it calls. The explorer's trees have the whole run.";
  return focus.length > 0 && html("p", { class: "focus" }, html("strong", {}, `Focus: ${focus.join(", ")}.`), rest);
}
