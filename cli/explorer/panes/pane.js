// What the three panes share: tabs, search, value mode and order above a tree or a picture, and the selected value below.

/** @import { Child } from "../base/dom.js" */
/** @import { Mode } from "../data/modes.js" */
/** @import { Context } from "../views/links.js" */
/** @import { Tree } from "./tree-view.js" */
import { html, menu, refill, refillFor, tabs } from "../base/dom.js";
import { amount, briefAmount, percent } from "../base/format.js";
import { among } from "../base/state.js";
import { TreeView } from "./tree-view.js";

/** @type {[string, string][]} */
const ORDERS = [
  ["profile", "Unsorted"],
  ["value", "By value"],
  ["name", "By name"],
];
const ALPHABET = new Intl.Collator("en", { numeric: true });

/**
 * @typedef {object} Content
 * @property {[string, string][]} views
 * @property {string} view
 * @property {(view: string) => void} choose
 * @property {Mode[]} modes
 * @property {Pick<Tree, "forest" | "open" | "selected" | "name" | "title" | "remark" | "change" | "hide">} tree
 * @property {(id: number) => boolean} isHidden
 * @property {(id: number) => number} value As the row shows it.
 * @property {(id: number) => number} weight What it is sorted by, which does not change when it is expanded.
 * @property {(id: number) => string} unit
 * @property {number} total Of the selection.
 * @property {Child[]} [tools]
 * @property {Child} [remark]
 * @property {(room: [number, number], shown: Tree["shown"]) => Child[]} [picture] In place of the tree.
 */

export class Pane {
  /**
   * @param {"metric" | "call" | "system"} key
   * @param {string} label
   */
  constructor(key, label) {
    this.key = key;
    this.label = label;
    this.view = new TreeView(label);
    this.head = html("div", { class: "head" });
    this.search = html("input", { type: "search", placeholder: "Search", "aria-label": `Search ${label}` });
    this.hits = html("output", {});
    this.menus = html("span", { class: "menus" });
    this.bar = html("div", { class: "tools" }, html("span", { class: "search" }, this.search, this.hits), this.menus);
    this.tools = html("div", { class: "tools" });
    this.canvas = html("div", { class: "canvas" });
    this.remark = html("div", { class: "remark" });
    this.foot = html("div", { class: "foot" });
    const parts = [this.head, this.bar, this.tools, this.view.element, this.canvas, this.remark, this.foot];
    this.element = html("section", { class: "pane", id: `${key}-pane`, "aria-label": label }, parts);
    /** @type {Content | null} */
    this.content = null;
    this.search.addEventListener("input", () => this.find(0));
    this.search.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter") this.find(shiftKey ? -1 : 1);
      if (key === "Escape") this.view.element.focus();
    });
  }

  /** @param {number} id */
  isFound(id) {
    const [wanted, tree] = [this.search.value.trim().toLowerCase(), this.content?.tree];
    return Boolean(wanted && tree && `${tree.name(id)}\n${tree.title(id)}`.toLowerCase().includes(wanted));
  }

  /**
   * Counts the matches, and goes to the next or the previous, the largest first.
   * @param {number} step
   */
  find(step) {
    if (!this.content) return;
    const { tree, isHidden, weight } = this.content;
    const { forest, selected, open } = tree;
    const found = [...forest.parents.keys()].filter(
      (id) => forest.has(id) && this.isFound(id) && !forest.path(id).some(isHidden),
    );
    found.sort((a, b) => Math.abs(weight(b)) - Math.abs(weight(a)));
    this.hits.value = this.search.value.trim() && `${found.length} found`;
    if (step === 0 || found.length === 0) return this.view.draw();
    const at = found.indexOf(selected[0]);
    const next = at < 0 ? 0 : (at + step + found.length) % found.length;
    this.hits.value = `${next + 1} of ${found.length}`;
    tree.change({ selected: [found[next]], open: forest.openedTo(open, found[next]) });
  }

  /**
   * @param {Context} context
   * @param {Content} content
   */
  show({ state, update }, content) {
    const { modes, tree, unit, picture } = content;
    const mode = modes.find(({ key }) => key === state[`${this.key}Mode`]) ?? modes[0];
    const order = among(ORDERS, state[`${this.key}Sort`]);
    this.content = content;
    refillFor(content.view, this.head, () => [
      tabs(`${this.label} views`, content.views, content.view, content.choose),
    ]);
    refillFor(`${mode.key} ${order}`, this.menus, () => [
      menu(
        `${this.label} values`,
        modes.map(({ key, name }) => [key, name]),
        mode.key,
        (key) => update({ [`${this.key}Mode`]: key }),
      ),
      menu(`${this.label} order`, ORDERS, order, (key) => update({ [`${this.key}Sort`]: key })),
    ]);
    refill(this.tools, content.tools ?? []);
    refill(this.remark, content.remark);
    this.bar.hidden = this.view.element.hidden = Boolean(picture);
    this.canvas.hidden = !picture;
    this.foot.hidden = Boolean(picture) && this.key === "system";
    this.showTotal(content, mode);

    const shown = (/** @type {number[]} */ siblings) => {
      const ids = siblings.filter((id) => !content.isHidden(id));
      if (order === "value") ids.sort((a, b) => Math.abs(content.weight(b)) - Math.abs(content.weight(a)));
      if (order === "name") ids.sort((a, b) => ALPHABET.compare(tree.name(a), tree.name(b)));
      return ids;
    };
    if (picture) {
      const room = /** @type {[number, number]} */ ([
        Math.max(200, this.canvas.clientWidth - 24),
        this.canvas.clientHeight - 24,
      ]);
      return refill(this.canvas, picture(room, shown));
    }
    const cell = (/** @type {number} */ id) => {
      const [value, share] = [content.value(id), mode.share(content.value(id), id)];
      if (mode === modes[0]) return { value, share, text: briefAmount(value, unit(id)) };
      return { value: share === null ? null : share * 100, share, text: share === null ? "–" : percent(share) };
    };
    this.canvas.replaceChildren();
    const hasRowsBelow = (/** @type {number} */ id) =>
      tree.forest.children[id].some((child) => !content.isHidden(child));
    this.view.show({ ...tree, shown, cell, hasRowsBelow, isFound: (id) => this.isFound(id) });
  }

  /**
   * The selected value and its share, over the colour scale with a mark at that share.
   * @param {Content} content
   * @param {Mode} mode
   */
  showTotal({ tree: { selected }, total, unit, modes, picture }, mode) {
    const last = selected[selected.length - 1];
    // A sum of several peers has no place among them.
    const basis = selected.length > 1 && ["peer", "distribution"].includes(mode.key) ? modes[0] : mode;
    const share = basis.share(total, last);
    refill(
      this.foot,
      html(
        "p",
        {},
        html("strong", { "data-value": total }, amount(total, unit(last))),
        html("span", { class: "share" }, share === null ? "" : `${percent(share)} of ${basis.base}`),
        selected.length > 1 && html("small", {}, `${selected.length} selected`),
      ),
      !picture &&
        html(
          "div",
          { class: "legend", "aria-hidden": "true" },
          "0%",
          html(
            "div",
            { class: "ramp" },
            share !== null && html("i", { style: `left: ${Math.min(1, Math.abs(share)) * 100}%` }),
          ),
          "100%",
        ),
    );
  }
}
