// A forest of numbered nodes, which serves for the metric tree, the call tree and the system tree, and sums along it.

/** @typedef {(a: number, b: number) => number} Combine */

/**
 * How two values of a metric become one. For a minimum or a maximum, zero stands for no value and never wins.
 * @type {Record<"sum" | "min" | "max", Combine>}
 */
export const COMBINE = {
  sum: (a, b) => a + b,
  min: (a, b) => (a !== 0 && b !== 0 ? Math.min(a, b) : a + b),
  max: (a, b) => (a !== 0 && b !== 0 ? Math.max(a, b) : a + b),
};

/** @param {{combine: string}} metric A metric of the profile. The values of a derived one are never combined. */
export function combineOf({ combine }) {
  return combine === "min" || combine === "max" ? COMBINE[combine] : COMBINE.sum;
}

export class Forest {
  /**
   * @param {(number | null | undefined)[]} parents The parent of each id, which must be a smaller id. It is `null` for
   *   a root, and `undefined` for an id that is not in use.
   */
  constructor(parents) {
    this.parents = parents;
    /** @type {number[]} */
    this.roots = [];
    /** @type {number[][]} */
    this.children = Array.from(parents, () => []);
    this.depths = new Int32Array(parents.length);
    parents.forEach((parent, id) => {
      if (parent === null) this.roots.push(id);
      if (typeof parent !== "number") return;
      this.children[parent].push(id);
      this.depths[id] = this.depths[parent] + 1;
    });
  }

  /** @param {number} id */
  has(id) {
    return this.parents[id] !== undefined;
  }

  /**
   * The ids from the root down to `id`.
   * @param {number} id
   */
  path(id) {
    const path = [id];
    for (let above = this.parents[id]; typeof above === "number"; above = this.parents[above]) path.push(above);
    return path.reverse();
  }

  /**
   * `id` and all the ids below it.
   * @param {number} id
   */
  subtree(id) {
    const ids = [id];
    for (const above of ids) for (const child of this.children[above]) ids.push(child);
    return ids;
  }

  /**
   * The inclusive value of each id, from the exclusive values in `own`.
   * @param {Float64Array} own
   * @param {Combine} combine
   */
  summedUp(own, combine) {
    const sums = own.slice();
    for (let id = own.length - 1; id >= 0; id -= 1) {
      const parent = this.parents[id];
      if (typeof parent === "number") sums[parent] = combine(sums[parent], sums[id]);
    }
    return sums;
  }

  /**
   * The visible rows that stand for these ids. For each that is the id itself, or else the ancestor that it is
   * collapsed or folded into.
   * @param {number[]} ids
   * @param {Set<number>} open The ids that are expanded.
   * @param {(id: number) => boolean} [isHidden]
   */
  shownAs(ids, open, isHidden = () => false) {
    const shown = (/** @type {number} */ id) =>
      this.path(id).find((above, at, path) => above === id || !open.has(above) || isHidden(path[at + 1])) ?? id;
    return [...new Set(ids.filter((id) => this.has(id)).map(shown))];
  }

  /**
   * The expanded ids `open`, changed so that `id` is visible and collapsed, and so shows its inclusive value.
   * @param {Iterable<number>} open
   * @param {number} id
   */
  openedTo(open, id) {
    return [...new Set([...open, ...this.path(id)])].filter((other) => other !== id).sort((a, b) => a - b);
  }
}
