// The middle pane: the call tree, the flat list of regions, and the flame graph.

/** @import { Mode } from "../data/modes.js" */
/** @import { CallSelection } from "../data/call-selection.js" */
/** @import { Context } from "../views/links.js" */
/** @import { Content } from "./types.js" */
import { button, checkbox, note } from "../base/dom.js";
import { count } from "../base/format.js";
import { validChoice } from "../base/state.js";
import { flameGraph } from "../charts/flame.js";
import { magnitude } from "../data/call-selection.js";
import { scopeOf } from "./footer.js";

/** @type {[string, string][]} */
const VIEWS = [
  ["tree", "Call tree"],
  ["flat", "Flat"],
  ["flame", "Flame graph"],
];

/**
 * A function that draws the flame graph, or says why there is none.
 * @param {Context} context
 * @param {CallSelection} calls
 * @param {(call: number) => string} name
 * @returns {Content["picture"]}
 */
function flame({ run, state, update }, calls, name) {
  return (_, shown) => {
    if (!calls.metrics.isAdditive) return [note("A flame graph needs a metric that adds up over call paths.")];
    if (calls.weight === 0) return [note("All values are zero here.")];
    const choose = (/** @type {number} */ call, /** @type {boolean} */ zooms) =>
      update({
        call: [call],
        callOpen: run.callTree.openedTo(calls.open, call),
        region: null,
        zoom: zooms ? call : state.zoom,
      });
    return [
      flameGraph({ calls, zoom: state.zoom, name, shown, choose }),
      note(
        "A frame is as wide as its value with all that it calls. A click or Enter selects it. A double click or Shift+Enter zooms in.",
      ),
    ];
  };
}

/**
 * The words after a call path's name: its call site if a sibling has the same name, and how much is folded into it.
 * @param {CallSelection} calls
 * @param {number} call
 */
function callRemark(calls, call) {
  const { callsOfRegion, description } = calls.run;
  const { parent, region, site } = description.calls[call];
  const twins = callsOfRegion[region].filter((other) => description.calls[other].parent === parent);
  const folded = calls.foldedInto(call).length;
  const place = twins.length > 1 && (site ? `at line ${site.line}` : `#${twins.indexOf(call) + 1}`);
  return [place, folded > 0 && `+${folded} hidden`].filter(Boolean).join(", ");
}

/**
 * Brings a hidden row back, and selects it. The threshold is lifted only if that is what hides the row.
 * @param {Context} context
 * @param {CallSelection} calls
 * @param {number} id
 */
function unhide({ run, state, update }, calls, id) {
  if (calls.isFlat) return update({ below: 0, region: [id], call: null, callOpen: null });
  const path = run.callTree.path(id);
  const hidden = [...calls.hidden].filter((call) => !path.includes(call));
  update({
    hidden: hidden.length > 0 ? hidden : null,
    below: calls.weights[id] < calls.least ? 0 : state.below,
    call: [id],
    callOpen: run.callTree.openedTo(calls.open, id),
    region: null,
  });
}

/**
 * What the pane shows for this selection.
 * @param {Context} context
 * @param {CallSelection} calls
 * @param {Mode[]} modes
 * @returns {Content}
 */
export function callContent(context, calls, modes) {
  const { run, state, update } = context;
  const { regions, calls: paths } = run.description;
  const view = validChoice(VIEWS, state.callView);
  const regionName = (/** @type {number} */ region) =>
    state.shortNames ? run.shortNames[region] : run.fullNames[region];
  const callName = (/** @type {number} */ call) =>
    state.shortNames ? run.callNames[call] : run.fullNames[paths[call].region];
  const hideable = calls.paths.filter((call) => paths[call].parent !== null);
  const hide = () => update({ hidden: [...calls.hidden, ...hideable].sort((a, b) => a - b) });
  const goToLargest = () => {
    const { paths: call, open } = calls.largest();
    const [largest] = [...calls.byRegion.keys()]
      .filter((id) => id !== calls.otherRegionsId)
      .sort((a, b) => magnitude(calls.byRegion[b]) - magnitude(calls.byRegion[a]));
    update(
      calls.isFlat
        ? { region: [largest], call: null, callOpen: null }
        : { call, callOpen: open, region: null, zoom: -1 },
    );
  };
  const smallRegions = new Set(calls.smallRegions);
  /** @type {Content["tree"]} */
  const list = {
    forest: run.regionList,
    open: new Set(),
    selected: calls.ids,
    name: (id) => (id === calls.otherRegionsId ? "[other regions]" : regionName(id)),
    title: (id) => regions[id]?.name ?? "",
    remark: (id) => (id === calls.otherRegionsId ? count(smallRegions.size, "region") : ""),
    change: ({ selected = calls.ids }) => update({ region: selected, call: null, callOpen: null }),
  };
  /** @type {Content["tree"]} */
  const tree = {
    forest: run.callTree,
    open: calls.open,
    selected: calls.ids,
    name: callName,
    title: (id) => run.regionOf(id).name,
    remark: (id) => callRemark(calls, id),
    change: ({ selected = calls.ids, open = [...calls.open] }) =>
      update({ call: selected, callOpen: open, region: null }),
    hide,
  };
  return {
    views: VIEWS,
    view,
    choose: (callView) => update({ callView }),
    modes,
    tree: calls.isFlat ? list : tree,
    isHidden: (id) =>
      calls.isFlat
        ? smallRegions.has(id) || (id === calls.otherRegionsId && smallRegions.size === 0)
        : calls.isHidden(id),
    unhide: (id) => unhide(context, calls, id),
    value: (id) => calls.value(id),
    weight: (id) => (calls.isFlat ? (id === calls.otherRegionsId ? 0 : calls.byRegion[id]) : calls.weights[id]),
    metric: () => calls.metrics.last,
    total: calls.total,
    scope: scopeOf(calls.metrics),
    tools: [
      button("Largest", goToLargest, { title: "Select what has most of the metric" }),
      view === "tree" &&
        button("Hide path", hide, { disabled: hideable.length === 0, title: "Fold the selection into its caller" }),
      (calls.hidden.size > 0 || state.below > 0) && button("Show all", () => update({ hidden: null, below: 0 })),
      view === "flame" && button("Zoom in", () => update({ zoom: calls.paths[0] })),
      view === "flame" && state.zoom >= 0 && button("Zoom out", () => update({ zoom: -1 })),
      view === "flat" && checkbox("With callees", state.callees, (callees) => update({ callees })),
      checkbox("Short names", state.shortNames, (shortNames) => update({ shortNames })),
    ],
    caption: [calls.metrics.title, scopeOf(calls.metrics)],
    picture: view === "flame" ? flame(context, calls, callName) : undefined,
  };
}
