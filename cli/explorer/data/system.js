// The system tree, down to single locations or to the columns that they were summarised in.

/** @import { Column, Description } from "./types.js" */
import { Forest } from "./forest.js";

/** The tree opens level by level while it has no more rows than this. */
const MOST_ROWS_AT_FIRST = 120;

/** Ids go to nodes, groups, locations and columns in turn, so they mean the same in both trees of a run. */
export class System {
  /**
   * @param {Description} description
   * @param {Column[] | null} columns
   */
  constructor({ nodes, groups, locations }, columns) {
    const [firstGroup, firstLocation] = [nodes.length, nodes.length + groups.length];
    const firstLeaf = firstLocation + (columns ? locations.length : 0);
    /** What a row of values has a value for. */
    this.columns = columns ?? locations.map(({ name, group }, at) => ({ name, group, node: null, locations: [at] }));
    this.isSummarised = columns !== null;
    this.names = [...nodes, ...groups, ...locations, ...(columns ?? [])].map(({ name }) => name);
    this.columnOf = new Int32Array(locations.length);
    const members = new Int32Array(groups.length);
    for (const { group } of this.columns) if (group !== null) members[group] += 1;

    /** @type {(number | null | undefined)[]} */
    const parents = this.names.map(() => undefined);
    const above = (/** @type {number} */ id) => (id < firstGroup ? nodes[id].parent : groups[id - firstGroup].node);
    /** By column. A process with a single column stands for that. */
    this.leaves = this.columns.map(({ group, node, locations }, column) => {
      for (const location of locations) this.columnOf[location] = column;
      const leaf = group !== null && members[group] === 1 ? firstGroup + group : firstLeaf + column;
      let parent = leaf < firstLocation ? above(leaf) : group === null ? node : firstGroup + group;
      parents[leaf] = parent;
      while (parent !== null && parents[parent] === undefined) parent = parents[parent] = above(parent);
      return leaf;
    });
    this.forest = new Forest(parents);
    /** By id, the locations of a leaf. */
    this.sizes = this.byId(this.columns.map(({ locations }) => locations.length));
    /** @type {number[]} */
    this.openAtFirst = [];
    for (let level = this.forest.roots, rows = level.length; level.length > 0;) {
      const next = level.flatMap((id) => this.forest.children[id]);
      rows += next.length;
      if (rows > MOST_ROWS_AT_FIRST && this.openAtFirst.length > 0) break;
      this.openAtFirst = this.openAtFirst.concat(level);
      level = next;
    }
  }

  /**
   * Each id's own value.
   * @param {ArrayLike<number>} row
   */
  byId(row) {
    const own = new Float64Array(this.names.length);
    this.leaves.forEach((leaf, column) => (own[leaf] = row[column]));
    return own;
  }
}
