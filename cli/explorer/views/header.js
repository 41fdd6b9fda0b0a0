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
function facts({ run: { description } }) {
  const report = description.measured?.report;
  if (!report) return [description.isDifference && "a difference", count(description.locations.length, "location")];
  return [
    count(report.ranks, "rank"),
    report.locations > report.ranks && count(report.locations, "thread"),
    seconds(report.runtime),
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
    runs.length > 1 && tab !== "scaling" && menu("Run", runs, String(number), (at) => update(otherRun(Number(at)))),
    index.trees && menu("Model", MODELS, model, (model) => update({ model })),
    menu("Theme", THEMES, state.theme, (theme) => update({ theme })),
  ];
}
