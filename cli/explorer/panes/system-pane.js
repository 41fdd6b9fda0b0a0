// The right pane: the system tree, the box plot, the heat map, and the efficiencies of the selected call path.

/** @import { Mode } from "../data/modes.js" */
/** @import { SystemSelection } from "../data/system-selection.js" */
/** @import { Context } from "../views/links.js" */
/** @import { Content } from "./types.js" */
import { checkbox, html, menu, note } from "../base/dom.js";
import { amount, count } from "../base/format.js";
import { validChoice } from "../base/state.js";
import { boxPlot } from "../charts/box.js";
import { heatMap } from "../charts/heat.js";
import { scopeOf } from "./footer.js";
import { pathEfficiencies } from "./path-efficiencies.js";

/** @type {[string, string][]} */
const VIEWS = [
  ["tree", "System"],
  ["box", "Box plot"],
  ["heat", "Heat map"],
  ["efficiency", "Efficiencies"],
];
/** The height in pixels that the box plot leaves for the table of its figures. */
const FIGURES_HEIGHT = 205;
/** The height that the heat map leaves for its button, which a phone shows below it. */
const BUTTON_HEIGHT = 26;

/**
 * The box plot, with a table of its figures.
 * @param {SystemSelection} selection
 * @param {boolean} ofVisitors
 * @param {number} height
 */
function box(selection, ofVisitors, height) {
  const spread = selection.spread(ofVisitors);
  const { run, calls } = selection;
  if (typeof spread === "string") return [note(spread)];
  /** @type {[string, number, string?][]} */
  const figures = [
    ["Maximum", spread.most, run.locationName(spread.mostAt)],
    ["Upper quartile", spread.upper],
    ["Median", spread.median],
    ["Lower quartile", spread.lower],
    ["Minimum", spread.least, run.locationName(spread.leastAt)],
    ["Mean", spread.mean, `over ${count(spread.count, "location")}`],
    ["Deviation", spread.deviation],
  ];
  const rows = figures.map(([name, value, remark]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name),
      html("td", { class: "figure", "data-value": value }, amount(value, calls.metrics.unit)),
      html("td", { class: "note" }, remark),
    ),
  );
  const plot = boxPlot(spread, calls.metrics, Math.max(170, Math.min(380, height - FIGURES_HEIGHT)));
  return [plot, html("table", { class: "spread" }, html("tbody", {}, rows))];
}

/**
 * The note that says that locations were summarised. It gives the exact extremes, which the summary hides.
 * @param {SystemSelection} selection
 * @param {string} view
 */
function summaryNote(selection, view) {
  const { run, system, calls } = selection;
  const { isAdditive, isDerived } = calls.metrics;
  const spread = selection.spread(false);
  const end = (/** @type {number} */ value, /** @type {number} */ at) =>
    `${amount(value, calls.metrics.unit)} (${run.locationName(at)})`;
  return note(
    html("strong", {}, "Summarised: "),
    `${count(run.description.locations.length, "location")} in ${count(system.columns.length, "group")}, to keep the page small. `,
    view === "heat" && `Colours are from the groups' ${isAdditive || isDerived ? "means" : "extremes"}. `,
    "Totals are exact. ",
    typeof spread === "string"
      ? spread
      : `Single locations range from ${end(spread.least, spread.leastAt)} to ${end(spread.most, spread.mostAt)}.`,
  );
}

/**
 * @param {Context} context
 * @param {SystemSelection} selection
 * @param {Mode[]} modes
 * @returns {Content}
 */
export function systemContent(context, selection, modes) {
  const { run, state, update } = context;
  const { system, calls } = selection;
  const view = validChoice(VIEWS, state.systemView);
  /** @type {[string, string][]} */
  const layouts = run.description.topologies.map(({ name }, at) => [String(at), name]);
  layouts.unshift(["-1", "Ranks × threads"]);
  /** @type {Record<string, Content["picture"]>} */
  const pictures = {
    box: (height) => box(selection, state.visitors, height),
    heat: (height) => [heatMap(selection, state.topology, height - BUTTON_HEIGHT)],
    efficiency: () => pathEfficiencies(context, calls),
  };
  return {
    views: VIEWS,
    view,
    choose: (systemView) => update({ systemView }),
    modes,
    tree: {
      forest: system.forest,
      open: selection.open,
      selected: selection.ids,
      name: (id) => system.names[id],
      title: (id) => system.names[id],
      remark: (id) => (system.sizes[id] > 1 ? count(system.sizes[id], "location") : ""),
      change: ({ selected = selection.ids, open = [...selection.open] }) =>
        update({ system: selected, systemOpen: open }),
    },
    isHidden: () => false,
    value: (id) => selection.value(id),
    weight: (id) => selection.summed.at(id),
    metric: () => calls.metrics.last,
    total: selection.total,
    scope: scopeOf(calls.metrics, selection.locations()),
    tools: [
      view === "box" &&
        calls.metrics.isAdditive &&
        checkbox("Only locations that visited the path", state.visitors, (visitors) => update({ visitors })),
      view === "heat" && menu("Layout", layouts, String(state.topology), (at) => update({ topology: Number(at) })),
    ],
    remark: system.isSummarised && (view === "tree" || view === "heat") && summaryNote(selection, view),
    caption: [calls.metrics.title, calls.title()],
    picture: pictures[view],
  };
}
