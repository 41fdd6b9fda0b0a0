// The tab Explorer: the three coupled panes, and below them the help on what is selected.
//
// The selections in data/ work out the values. metric-pane.js, call-pane.js and system-pane.js each turn theirs into a
// `Content`, which pane.js draws. Unlike the other tabs, this one keeps its elements between drawings, so that
// scrolling and typing are not disturbed.

/** @import { Context } from "../views/links.js" */
import { html, menu, note, refill, tabs } from "../base/dom.js";
import { count } from "../base/format.js";
import { validChoice } from "../base/state.js";
import { modesOf } from "../data/modes.js";
import { CallSelection } from "../data/call-selection.js";
import { MetricSelection } from "../data/metric-selection.js";
import { SystemSelection } from "../data/system-selection.js";
import { helpForFormula } from "../help/derived.js";
import { helpFor } from "../help/metrics.js";
import { callContent } from "./call-pane.js";
import { DeriveField } from "./derive.js";
import { metricContent } from "./metric-pane.js";
import { Pane } from "./pane.js";
import { Splitters } from "./splitter.js";
import { systemContent } from "./system-pane.js";
import { Threshold } from "./threshold.js";

const HELP = `A selection sets the values in the panes to its right.
A collapsed node shows its value with all below it, and an expanded one only its own.
Unlike the overview, the trees include start-up.

Ctrl or Shift with a click, or Space: select several
Arrows, Home, End: move, expand and collapse
Shift with ← or →: the same for all below
/ and Enter: search, and go to the next match
Delete: hide a call path`;

/** @param {CallSelection} calls */
function aboutMetric({ run, metrics }) {
  const id = metrics.ids[metrics.ids.length - 1];
  const formula = run.formulas.get(id);
  const { description, hint } = formula ? helpForFormula(formula) : helpFor(run, id);
  return html(
    "div",
    { id: "about-metric" },
    html("h3", {}, metrics.title, !metrics.isDerived && html("code", {}, run.metrics[id].name)),
    html("p", { class: "description" }, description),
    html("p", { class: "hint" }, html("strong", {}, "Hint "), hint),
  );
}

/** @param {CallSelection} calls */
function aboutCall(calls) {
  const { run, ids, isFlat } = calls;
  const id = ids[ids.length - 1];
  const region = isFlat ? run.description.regions[id] : run.regionOf(id);
  if (!region)
    return html("div", {}, html("h3", {}, "[other regions]"), note("Those below the threshold, without callees."));
  const site = isFlat ? null : run.description.calls[id].site;
  const paths = run.callsOfRegion[isFlat ? id : run.description.calls[id].region].length;
  const facts = [
    calls.isOwn(id) ? "Without what it calls" : "With all that it calls",
    isFlat && `in ${count(paths, "call path")}`,
    !isFlat && paths > 1 && `in one of its ${paths} call paths`,
    region.file && `from ${region.file}${region.line ? `:${region.line}` : ""}`,
    site && `called at ${site.file}:${site.line}`,
  ];
  return html(
    "div",
    { id: "about-call" },
    html("h3", {}, region.name),
    html("p", {}, `${facts.filter(Boolean).join(", ")}. ${region.description}`),
  );
}

export class Explorer {
  /** @param {Context["update"]} update */
  constructor(update) {
    this.threshold = new Threshold(update);
    this.derive = new DeriveField();
    this.panes = [
      new Pane("metric", "Metrics", this.derive.element),
      new Pane("call", "Call tree", this.threshold.element),
      new Pane("system", "System"),
    ];
    const grid = html("div", { class: "panes" });
    this.splitters = new Splitters(grid, (widths) => update({ widths }));
    const [first, second] = this.splitters.handles;
    grid.append(this.panes[0].element, first, this.panes[1].element, second, this.panes[2].element);
    this.panes[0].element.append(
      html("span", { class: "help", tabindex: 0, "data-tip": HELP, "aria-description": HELP }, "How to use"),
    );
    this.about = html("div", { class: "about card" });
    this.reference = html("label", { class: "reference" });
    this.switcher = html("div", { class: "switcher" });
    this.element = html("div", { class: "explorer" }, this.reference, this.switcher, grid, this.about);
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement || !this.element.isConnected) return;
      event.preventDefault();
      (
        this.panes.find(({ element }) => element.contains(document.activeElement)) ?? this.panes[1]
      ).search.field.focus();
    });
  }

  /** @param {Context} context */
  show(context) {
    const { index, number, run, state, update } = context;
    // Any other profile in the page can be the reference of "External percent".
    const others = [...index.references, ...index.runs].map((other, at) => ({ ...other, at }));
    others.splice(index.references.length + number, 1);
    const reference = others.find(({ at }) => at === state.against) ?? others.at(0);
    const isExternal = [state.metricMode, state.callMode, state.systemMode].includes("external");
    refill(
      this.reference,
      isExternal && reference
        ? [
            "External percent is of the metric's root in",
            menu(
              "Other profile",
              others.map(({ at, name }) => [String(at), name]),
              String(reference.at),
              (at) => update({ against: Number(at) }),
            ),
          ]
        : [],
    );

    const metrics = new MetricSelection(run, state);
    const calls = new CallSelection(metrics, state);
    const system = new SystemSelection(calls, state);
    const modes = modesOf(system, reference);
    this.splitters.set(state.widths);
    this.threshold.set(state.below);
    this.derive.show(context, metrics);
    // A narrow window shows one pane at a time. The tabs for that name the selections, which are else out of sight.
    /** @type {[string, string][]} */
    const panes = [
      ["metric", `Metric\n${metrics.title}`],
      ["call", `Call path\n${calls.title().replace(/^in /, "")}`],
      ["system", `System\n${system.system.names[system.ids[0]]}`],
    ];
    const pane = validChoice(panes, state.pane);
    this.element.dataset.pane = pane;
    refill(
      this.switcher,
      tabs("Panes", panes, pane, (pane) => update({ pane })),
    );
    refill(this.about, aboutMetric(calls), aboutCall(calls));
    this.panes[0].show(context, metricContent(context, metrics, modes.metric));
    this.panes[1].show(context, callContent(context, calls, modes.call));
    this.panes[2].show(context, systemContent(context, system, modes.system));
  }
}
