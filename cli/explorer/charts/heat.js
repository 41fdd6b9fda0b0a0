// The heat map: the selection's value on each location, over ranks and threads or over a Cartesian topology.

/** @import { Description } from "../data/types.js" */
/** @import { SystemSelection } from "../data/system-selection.js" */
/** @import { GridAxis } from "./grid.js" */
import { colourRange } from "../base/colours.js";
import { note } from "../base/dom.js";
import { briefAmount } from "../base/format.js";
import { COMBINE } from "../data/forest.js";
import { cellGrid } from "./grid.js";

/**
 * The cell that each location is drawn in, and the axes of the grid.
 * @typedef {{places: {row: number, column: number, locations: number[]}[], rows: GridAxis, columns: GridAxis}} Layout
 */

/** Up to this many ranks each get a row of their own. */
const MAX_UNWRAPPED_RANKS = 32;

/**
 * The layout with a row for each rank and a column for each thread. If there are many ranks with few threads, several
 * share a row, so that the picture is about square.
 * @param {Description} description
 * @returns {Layout}
 */
function ranksAndThreads({ groups, locations }) {
  /** @type {number[][]} */
  const members = groups.map(() => []);
  locations.forEach(({ group }, location) => members[group].push(location));
  const order = [...groups.keys()].filter((group) => members[group].length > 0);
  order.sort((a, b) => groups[a].rank - groups[b].rank);
  const threads = members.reduce((most, { length }) => Math.max(most, length), 1);
  const sideBySide =
    order.length > MAX_UNWRAPPED_RANKS ? 2 ** Math.max(0, Math.round(Math.log2(order.length / threads) / 2)) : 1;
  const places = order.flatMap((group, at) =>
    members[group].map((location, thread) => ({
      row: Math.floor(at / sideBySide),
      column: (at % sideBySide) * threads + thread,
      locations: [location],
    })),
  );
  const name = (/** @type {number} */ column) => `+${Math.floor(column / threads)}`;
  return {
    places,
    rows: {
      title: "Rank",
      length: Math.ceil(order.length / sideBySide),
      name: (row) => String(groups[order[row * sideBySide]].rank),
    },
    columns:
      sideBySide > 1
        ? {
            title: threads > 1 ? "Further ranks × threads" : "Further ranks",
            length: sideBySide * threads,
            name,
          }
        : { title: "Thread", length: threads, name: String },
  };
}

/**
 * The layout of a Cartesian topology. Its last dimension runs across and the one before that runs down. Any further
 * dimensions make planes, which are laid out as tiles.
 * @param {Description["topologies"][number]} topology
 * @returns {Layout}
 */
function cartesian({ dimensions, coordinates }) {
  const outer = dimensions.slice(0, -2);
  const [down, across] = [dimensions.at(-2), dimensions.at(-1)];
  const [high, wide] = [down?.size ?? 1, across?.size ?? 1];
  const planes = outer.reduce((product, { size }) => product * size, 1);
  const sideBySide = Math.min(planes, Math.ceil(Math.sqrt((planes * high) / wide)));
  /** @type {Map<string, Layout["places"][number]>} */
  const places = new Map();
  for (const [location, position] of coordinates) {
    const plane = outer.reduce((number, { size }, at) => number * size + position[at], 0);
    const row = Math.floor(plane / sideBySide) * (high + 1) + (position.at(-2) ?? 0);
    const column = (plane % sideBySide) * (wide + 1) + (position.at(-1) ?? 0);
    const place = places.get(`${row} ${column}`) ?? { row, column, locations: [] };
    places.set(`${row} ${column}`, place);
    place.locations.push(location);
  }
  const axis = (/** @type {string} */ title, /** @type {number} */ size, /** @type {number} */ tiles) => ({
    title,
    length: tiles * (size + 1) - 1,
    name: (/** @type {number} */ at) => (at % (size + 1) < size ? String(at % (size + 1)) : ""),
  });
  const tiles = planes > 1 ? `; a tile for each ${outer.map(({ name }) => name).join(" and ")}` : "";
  return {
    places: [...places.values()],
    rows: axis(down?.name ?? "", high, Math.ceil(planes / sideBySide)),
    columns: axis((across?.name ?? "") + tiles, wide, sideBySide),
  };
}

/**
 * The layout that was used last. It is kept because few clicks change it.
 * @type {{description: Description, topology: number, layout: Layout} | undefined}
 */
let last;

/**
 * @param {Description} description
 * @param {number} topology
 */
function layoutOf(description, topology) {
  if (last?.description !== description || last.topology !== topology) {
    const grid = description.topologies[topology];
    last = { description, topology, layout: grid?.coordinates.length ? cartesian(grid) : ranksAndThreads(description) };
  }
  return last.layout;
}

/**
 * @param {SystemSelection} selection
 * @param {number} topology The index of a topology. Any other number gives the layout by ranks and threads.
 * @param {number} height
 */
export function heatMap(selection, topology, height) {
  const { run, system, values, calls } = selection;
  const { metrics } = calls;
  const { unit, isAdditive, isDerived } = metrics;
  const { places, rows, columns } = layoutOf(run.description, topology);
  const columnAt = (/** @type {number} */ location) => system.columns[system.columnOf[location]];
  // If the location is summarised with others, it is shown with their mean, or with their extreme. A formula is applied
  // to the means of its operands.
  const sizeAt = (/** @type {number} */ at, /** @type {number} */ column) =>
    values.measure.combines[at] === COMBINE.sum ? system.columns[column].locations.length : 1;
  const means = values.mapped((row, at) => row.map((value, column) => value / sizeAt(at, column)));
  const cells = places
    .map(({ row, column, locations }) => {
      return { row, column, locations, value: means.over(locations.map((at) => system.columnOf[at])) };
    })
    .filter(({ value }) => !metrics.isAbsent(value));
  if (cells.length === 0) return note(selection.whyEmpty());
  const format = (/** @type {number} */ value) => briefAmount(value, unit);
  const tip = (/** @type {typeof cells[number]} */ { locations: [first, ...others], value }) => {
    const { name, locations } = columnAt(first);
    const summarised =
      locations.length > 1
        ? `, ${isDerived ? "from the means" : isAdditive ? "the mean" : "the extreme"} of ${name}`
        : "";
    return `${run.locationName(first)}${others.length > 0 ? ` and ${others.length} more` : ""}\n${format(value)}${summarised}`;
  };
  const [least, most] = [Math.min, Math.max].map((end) =>
    cells.reduce((so, { value }) => end(so, value), cells[0].value),
  );
  const isSigned = run.description.isDifference;
  const [, reach] = colourRange(0, Math.max(-least, most), unit);
  return cellGrid({
    name: "Heat map",
    cells,
    rows,
    columns,
    range: isSigned ? [-reach, reach] : colourRange(least, most, unit),
    isSigned,
    format,
    tip,
    height,
  });
}
