// The shape of a tree, and sums along it.

/** @typedef {(a: number, b: number) => number} Combine */

/** @type {Record<"sum" | "min" | "max", Combine>} In an extreme, zero stands for no value. */
export const COMBINE = {
  sum: (a, b) => a + b,
  min: (a, b) => (a !== 0 && b !== 0 ? Math.min(a, b) : a + b),
  max: (a, b) => (a !== 0 && b !== 0 ? Math.max(a, b) : a + b),
};

export class Forest {
  /** @param {(number | null | undefined)[]} parents Each is less than its child. `undefined` if an id is not in use. */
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
   * From the root down to `id`.
   * @param {number} id
   */
  path(id) {
    const path = [id];
    for (let above = this.parents[id]; typeof above === "number"; above = this.parents[above]) path.push(above);
    return path.reverse();
  }

  /**
   * `id` and all below it.
   * @param {number} id
   */
  subtree(id) {
    const ids = [id];
    for (const above of ids) for (const child of this.children[above]) ids.push(child);
    return ids;
  }

  /**
   * Inclusive values from exclusive ones.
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
   * The rows that stand for these ids: each itself, or the ancestor that it is collapsed or folded into.
   * @param {number[]} ids
   * @param {Set<number>} open
   * @param {(id: number) => boolean} [isHidden]
   */
  shownAs(ids, open, isHidden = () => false) {
    const shown = (/** @type {number} */ id) =>
      this.path(id).find((above, at, path) => above === id || !open.has(above) || isHidden(path[at + 1])) ?? id;
    return [...new Set(ids.filter((id) => this.has(id)).map(shown))];
  }

  /**
   * `open`, changed so that `id` shows with all that is below it.
   * @param {Iterable<number>} open
   * @param {number} id
   */
  openedTo(open, id) {
    return [...new Set([...open, ...this.path(id)])].filter((other) => other !== id).sort((a, b) => a - b);
  }
}
