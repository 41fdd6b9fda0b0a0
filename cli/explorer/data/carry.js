// Carries the selections over from one run to another. Ids mean something else in each run, so metrics, call paths and
// regions are found by their names, and processes by their ranks.

/** @import { Ids, State } from "../base/state.js" */
/** @import { Run } from "./run.js" */

/**
 * A function that gives, for an index into `from`, the index of the same text in `to`.
 * @param {string[]} from
 * @param {string[]} to
 */
function byText(from, to) {
  const places = new Map(to.map((text, at) => [text, at]));
  return (/** @type {number} */ id) => places.get(from[id]);
}

/**
 * For each call path of one run, the one with the same names in another. Roots stand for the programs, whose names may
 * differ.
 * @param {Run} from
 * @param {Run} to
 */
function sameCalls(from, to) {
  /** @type {(number | undefined)[]} */
  const same = [];
  from.description.calls.forEach(({ parent, site }, call) => {
    const above = parent === null ? undefined : same[parent];
    const siblings = parent === null ? to.callTree.roots : above === undefined ? [] : to.callTree.children[above];
    const named = siblings.filter((other) => to.regionOf(other).name === from.regionOf(call).name);
    const program = call === 0 ? 0 : undefined;
    const isExact = (/** @type {number} */ other) =>
      to.regionOf(other).description === from.regionOf(call).description &&
      to.description.calls[other].site?.line === site?.line;
    same[call] = named.find(isExact) ?? named.at(0) ?? program;
  });
  return same;
}

/**
 * A text for each id of the system tree that does not depend on where the run was placed.
 * @param {Run} run
 */
function systemKeys({ description: { nodes, groups, locations } }) {
  return [
    ...nodes.map(({ parent, name }) => (parent === null ? "root" : `node ${name}`)),
    ...groups.map(({ rank, name }) => `${rank} ${name}`),
    ...locations.map(({ group, name }) => `${groups[group].rank} ${groups[group].name} ${name}`),
  ];
}

/**
 * The state that selects in the run `to` what `state` selects in the run `from`. A call path that `to` lacks gives way
 * to its nearest caller, and anything else that it lacks to the default.
 * @param {State} state
 * @param {Run} from
 * @param {Run} to
 * @returns {State}
 */
export function carriedOver(state, from, to) {
  const found = (/** @type {Ids} */ ids, /** @type {(id: number) => number | undefined} */ find) =>
    ids && [...new Set(ids.flatMap((id) => find(id) ?? []))];
  const match = (/** @type {(run: Run) => string[]} */ keys) => byText(keys(from), keys(to));
  const metricIn = match(({ metrics }) => metrics.map(({ name }) => name));
  const regionIn = match(({ description }) =>
    description.regions.map(({ name, description }) => `${name} ${description}`),
  );
  const systemIn = match(systemKeys);
  const calls = sameCalls(from, to);
  const callIn = (/** @type {number} */ call) => calls[call];
  const nearest = (/** @type {number} */ call) => found(from.callTree.path(call), callIn)?.at(-1);

  const metric = found(state.metric, metricIn);
  const system = found(state.system, systemIn);
  const { forest, openAtFirst } = to.fullSystem;
  const wasOpen = new Set(state.systemOpen ?? from.system.openAtFirst);
  const systemOpen = new Set([...openAtFirst, ...(found([...wasOpen], systemIn) ?? [])]);
  for (const id of system ?? []) for (const above of forest.path(id).slice(0, -1)) systemOpen.add(above);
  for (const id of found(state.system?.filter((id) => !wasOpen.has(id)) ?? [], systemIn) ?? []) systemOpen.delete(id);
  // Another run may have further levels above a metric, as a profile of another tool does.
  const aboveMetrics = metric?.flatMap((id) => to.metricTree.path(id).slice(0, -1)) ?? [];
  return {
    ...state,
    from: -1,
    metric,
    metricOpen: state.metricOpen && [...new Set([...(found(state.metricOpen, metricIn) ?? []), ...aboveMetrics])],
    call: found(state.call, nearest),
    callOpen: found(state.callOpen, callIn),
    region: found(state.region, regionIn),
    hidden: found(state.hidden, callIn),
    zoom: calls[state.zoom] ?? -1,
    system,
    systemOpen: system?.length ? [...systemOpen].sort((a, b) => a - b) : null,
    topology: to.description.topologies.findIndex(
      ({ name }) => name === from.description.topologies[state.topology]?.name,
    ),
  };
}
