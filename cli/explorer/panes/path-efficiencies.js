// The view Efficiencies of the right pane: the efficiencies of the selected call path, or of a function wherever it is
// called, with what a reader must know of them.

/** @import { CallSelection } from "../data/call-selection.js" */
/** @import { Line, Report } from "../data/types.js" */
/** @import { Context } from "../views/links.js" */
import { button, html, note, warnings } from "../base/dom.js";
import { count, seconds } from "../base/format.js";
import { WHY_MEANINGLESS } from "../help/efficiencies.js";
import { efficiencyTree } from "../views/efficiency-tree.js";

/** As in a report, a rank's time may differ from the mean by this share before the ranks count as unequal. */
const MAX_SPREAD = 0.1;
/** As in a report, file I/O is a factor from this share of all time on. */
const MIN_IO_SHARE = 0.0005;

/**
 * The lines of the whole run's tree with the values of one part. File I/O and the factors of communication are there
 * only if that part has them.
 * @param {Line[]} lines
 * @param {string} model
 * @param {(key: string) => number | null} figure
 * @param {number} threads
 * @returns {Line[]}
 */
function linesOf(lines, model, figure, threads) {
  const hasIo = (figure("io_apart.time") ?? 0) > MIN_IO_SHARE * threads * (figure("runtime") ?? 0);
  const isShown = (/** @type {Line} */ { key }) =>
    key === "io" ? hasIo : !/serialisation|transfer/.test(key) || Boolean(figure("io_apart.communication_time"));
  const io = { key: "io", name: "File I/O", depth: 1, meaning: "the factor for file calls", why_not: null };
  const all = lines.some(({ key }) => key === "io") ? lines : [...lines, { ...io, value: null, error: null }];
  const why = WHY_MEANINGLESS[figure("meaningless") ?? -1];
  return all.filter(isShown).map((line) => ({
    ...line,
    value: figure(`${model}.${line.key}`),
    why_not: line.why_not ?? (line.value === null && line.key !== "io" ? null : (why ?? null)),
    meaning: line.error === null ? line.meaning : `${line.meaning}; estimated from windows`,
    error: null,
  }));
}

/**
 * The command that prints the report on a function, quoted for a shell.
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
      `The computation here was found by ${count(samples ?? 0, "sample")}. The fewer there are, the rougher the figures.`,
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
  const { report, wholeRun, byCallPath } = measured;
  const region = whole ?? run.description.calls[calls.paths[0]].region;
  const all = run.outermostCalls(region).filter((call) => byCallPath.starts[call] !== null);
  const call = whole === undefined ? calls.paths[0] : all.at(0);
  const isJoint = whole !== undefined && all.length > 1;
  const title = html("h3", {}, run.shortNames[region]);
  if (call === undefined || byCallPath.starts[call] === null) {
    return [title, note("This lies outside the measured window, as start-up does, so it has no efficiencies.")];
  }
  const pattern = command(run.regionOf(call).name);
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
    efficiencyTree(linesOf(wholeRun.tree[context.model], context.model, figure, report.locations)),
    ...caveats(report, figure),
    warnings(wholeRun.warnings),
    wholeRun.notes.length > 0 && note(html("strong", {}, "On the whole run: "), wholeRun.notes.join(" ")),
    html("details", {}, html("summary", {}, "The command for advice on this function"), note(pattern)),
  ];
}
