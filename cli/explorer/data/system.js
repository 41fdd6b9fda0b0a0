// The system tree of hosts, processes and threads. Its leaves are single locations, or the columns that several
// locations were summarised in to keep the page small.

/** @import { Column, Description } from "./types.js" */
import { Forest } from "./forest.js";

/** At first the tree is expanded level by level, as long as it shows no more rows than this. */
const MAX_INITIAL_ROWS = 120;

/**
 * Ids are given to the system's nodes, then to its groups (processes), its locations and the columns. So an id means
 * the same in a run's summarised tree and in its full one.
 */
export class System {
  /**
   * @param {Description} description
   * @param {Column[] | null} columns The columns of a summary, or `null` for the full tree.
   */
  constructor({ nodes, groups, locations }, columns) {
    const firstGroup = nodes.length;
    const firstLocation = nodes.length + groups.length;
    const firstLeaf = firstLocation + (columns ? locations.length : 0);
    /** What a row of values has a value for. In the full tree each location is a column. */
    this.columns = columns ?? locations.map(({ name, group }, at) => ({ name, group, node: null, locations: [at] }));
    this.isSummarised = columns !== null;
    this.names = [...nodes, ...groups, ...locations, ...(columns ?? [])].map(({ name }) => name);
    /** For each location, the index of its column. */
    this.columnOf = new Int32Array(locations.length);
    const members = new Int32Array(groups.length);
    for (const { group } of this.columns) if (group !== null) members[group] += 1;

    /** @type {(number | null | undefined)[]} */
    const parents = this.names.map(() => undefined);
    const above = (/** @type {number} */ id) => (id < firstGroup ? nodes[id].parent : groups[id - firstGroup].node);
    /** For each column, the id of its leaf. A process with only one column is itself the leaf. */
    this.leaves = this.columns.map(({ group, node, locations }, column) => {
      for (const location of locations) this.columnOf[location] = column;
      const leaf = group !== null && members[group] === 1 ? firstGroup + group : firstLeaf + column;
      let parent = leaf < firstLocation ? above(leaf) : group === null ? node : firstGroup + group;
      parents[leaf] = parent;
      while (parent !== null && parents[parent] === undefined) parent = parents[parent] = above(parent);
      return leaf;
    });
    this.forest = new Forest(parents);
    /** For each id, the number of locations if it is a leaf, and otherwise zero. */
    this.sizes = this.byId(this.columns.map(({ locations }) => locations.length));
    /** @type {number[]} */
    this.openAtFirst = [];
    for (let level = this.forest.roots, rows = level.length; level.length > 0;) {
      const next = level.flatMap((id) => this.forest.children[id]);
      rows += next.length;
      if (rows > MAX_INITIAL_ROWS && this.openAtFirst.length > 0) break;
      this.openAtFirst = this.openAtFirst.concat(level);
      level = next;
    }
  }

  /**
   * Rearranges a row of values by id. Ids that are not leaves get zero.
   * @param {ArrayLike<number>} row
   */
  byId(row) {
    const own = new Float64Array(this.names.length);
    this.leaves.forEach((leaf, column) => (own[leaf] = row[column]));
    return own;
  }
}
