// The middle pane: the call tree, the flat list of regions, and the flame graph.

/** @import { Mode } from "../data/modes.js" */
/** @import { CallSelection } from "../data/selection.js" */
/** @import { Context } from "../views/links.js" */
/** @import { Content } from "./types.js" */
import { button, checkbox, note } from "../base/dom.js";
import { count } from "../base/format.js";
import { validChoice } from "../base/state.js";
import { flameGraph } from "../charts/flame.js";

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
  return ([width], shown) => {
    if (!calls.metrics.isAdditive) return [note("A flame graph needs a metric that adds up over call paths.")];
    if (calls.weight === 0) return [note("All values are zero here.")];
    const click = (/** @type {number} */ call, /** @type {boolean} */ isDouble) =>
      update({ call: [call], callOpen: run.callTree.openedTo(calls.open, call), zoom: isDouble ? call : state.zoom });
    return [
      flameGraph({ calls, zoom: state.zoom, width, name, shown, click }),
      note("A frame is as wide as its value with all that it calls. Click to select, and twice to zoom."),
    ];
  };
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
    state.shortNames ? run.shortNames[region] : regions[region].name;
  const callName = (/** @type {number} */ call) => regionName(paths[call].region);
  const hideable = calls.paths.filter((call) => paths[call].parent !== null);
  const hide = () => update({ hidden: [...calls.hidden, ...hideable].sort((a, b) => a - b) });
  const smallRegions = new Set(calls.smallRegions);
  /** @type {Content["tree"]} */
  const list = {
    forest: run.regionList,
    open: new Set(),
    selected: calls.ids,
    name: (id) => (id === calls.otherRegionsId ? "[other regions]" : regionName(id)),
    title: (id) => regions[id]?.name ?? "",
    remark: (id) => (id === calls.otherRegionsId ? count(smallRegions.size, "region") : ""),
    change: ({ selected = calls.ids }) => update({ region: selected }),
  };
  /** @type {Content["tree"]} */
  const tree = {
    forest: run.callTree,
    open: calls.open,
    selected: calls.ids,
    name: callName,
    title: (id) => run.regionOf(id).name,
    remark: (id) => (calls.foldedInto(id).length > 0 ? `+${calls.foldedInto(id).length} hidden` : ""),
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
    value: (id) => calls.value(id),
    weight: (id) => (calls.isFlat ? (id === calls.otherRegionsId ? 0 : calls.byRegion[id]) : calls.weights[id]),
    metric: () => calls.metrics.last,
    total: calls.total,
    tools: [
      view === "tree" &&
        button("Hide path", hide, { disabled: hideable.length === 0, title: "Fold the selection into its caller" }),
      (calls.hidden.size > 0 || state.below > 0) && button("Show all", () => update({ hidden: null, below: 0 })),
      view === "flame" && button("Zoom in", () => update({ zoom: calls.paths[0] })),
      view === "flame" && state.zoom >= 0 && button("Zoom out", () => update({ zoom: -1 })),
      view === "flat" && checkbox("With callees", state.callees, (callees) => update({ callees })),
      checkbox("Short names", state.shortNames, (shortNames) => update({ shortNames })),
    ],
    caption: [calls.metrics.title],
    picture: view === "flame" ? flame(context, calls, callName) : undefined,
  };
}
