// The view Efficiencies of the right pane: the efficiencies of the selected call path, or of a function wherever it is
// called, with what a reader must know of them.

/** @import { CallSelection } from "../data/call-selection.js" */
/** @import { Report } from "../data/types.js" */
/** @import { Context } from "../views/links.js" */
import { button, html, note, warnings } from "../base/dom.js";
import { count, seconds } from "../base/format.js";
import { efficiencyTree } from "../views/efficiency-tree.js";

/** As in a report, a rank's time may differ from the mean by this share before the ranks count as unequal. */
const MAX_SPREAD = 0.1;

/**
 * The command that prints the report on a name or a path, quoted for a shell.
 * @param {string} pattern
 */
function command(pattern) {
  return html("code", {}, `popmeter report --focus '${pattern.replaceAll("'", "'\\''")}' DIR`);
}

/**
 * The notes on the figures of one call path or function.
 * @param {Report} report
 * @param {(key: string) => number | null} figure
 */
function caveats(report, figure) {
  const [min, max, below, above] = ["min", "max", "below", "above"].map((key) => figure(`rank_times.${key}`) ?? 0);
  const samples = figure("samples");
  return [
    Math.max(below, above) > MAX_SPREAD &&
      `The ranks spend unequal times here, from ${seconds(min)} to ${seconds(max)}, so these efficiencies show only ` +
        "part of the picture. Select a caller that includes the calls in which they wait for each other.",
    Boolean(samples) &&
      `The computation here was found by ${count(samples ?? 0, "sample")}. Few samples give rough figures.`,
    !samples &&
      Boolean(figure("standard.parallel")) &&
      !report.measured_by &&
      "No sample fell here, so computation counts only between two measured calls that are both here.",
  ].flatMap((text) => (text ? [note(text)] : []));
}

/**
 * The region that the selection stands for as a whole, if it does for exactly one.
 * @param {CallSelection} calls
 */
function selectedRegion({ run, regions, paths, isFlat, ids }) {
  const whole = isFlat ? ids : regions;
  if (whole.length > 0) return whole.length === 1 && whole[0] in run.callsOfRegion ? whole[0] : undefined;
  const { region } = run.description.calls[paths[0]];
  const isAll = (/** @type {number[]} */ all) =>
    all.length === paths.length && all.every((call) => paths.includes(call));
  return paths.length > 1 && isAll(run.outermostCalls(region)) ? region : undefined;
}

/**
 * The efficiency tree of the selection, or a note on why there is none.
 * @param {Context} context
 * @param {CallSelection} calls
 */
export function pathEfficiencies(context, calls) {
  const { run, update } = context;
  const { measured, whyNoReport } = run.description;
  if (!measured) return [note(`This profile has no efficiencies: ${whyNoReport}.`)];
  const whole = selectedRegion(calls);
  if (whole === undefined && (calls.isFlat || calls.paths.length > 1)) {
    return [note("Efficiencies do not add up. Select one call path, or one function in the flat list.")];
  }
  const { report, byCallPath } = measured;
  const region = whole ?? run.description.calls[calls.paths[0]].region;
  const all = run.outermostCalls(region).filter((call) => byCallPath.starts[call] !== null);
  const call = whole === undefined ? calls.paths[0] : all.at(0);
  const isJoint = whole !== undefined && all.length > 1;
  const title = html("h3", {}, run.shortNames[region]);
  if (call === undefined || byCallPath.starts[call] === null) {
    return [title, note("This lies outside the measured window, as start-up does, so it has no efficiencies.")];
  }
  const names = isJoint ? [call] : run.callTree.path(call);
  const pattern = command(names.map((call) => run.regionOf(call).name).join(" > "));
  const start = isJoint ? byCallPath.regions[region] : byCallPath.starts[call];
  if (typeof start !== "number") {
    const why = `The page lacks the efficiencies of these ${all.length} call paths together. Select one of them, or run `;
    return [title, note(why, pattern)];
  }
  const figure = run.efficienciesAt(start);
  const [runtime, ipc] = ["runtime", "ipc"].map(figure);
  const showAll = () => update({ region: [region], callees: true, call: null, callOpen: null });
  return [
    title,
    all.length > 1 &&
      html(
        "p",
        { class: "note several" },
        isJoint
          ? `All ${all.length} call paths of this function together.`
          : [`One of ${all.length} call paths of this function. `, button("Take all together", showAll)],
      ),
    note(
      "With all that it calls, start-up apart",
      runtime !== null && `: ${seconds(runtime)} on the thread that takes longest`,
      ipc !== null && `, IPC ${ipc.toFixed(2)}`,
      ".",
    ),
    efficiencyTree(context, (key) => figure(`${context.model}.${key}`)),
    ...caveats(report, figure),
    warnings(report.warnings),
    report.notes.length > 0 &&
      note(
        html("strong", {}, context.index.focus.length > 0 ? "On the page's focus: " : "On the whole run: "),
        report.notes.join(" "),
      ),
    note("For advice on this part, run ", pattern),
  ];
}
