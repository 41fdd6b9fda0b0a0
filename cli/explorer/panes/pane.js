// Draws any of the three panes: tabs, search, value mode and order at the top, then a tree or a chart, and the footer
// with the selected value.

/** @import { Child } from "../base/dom.js" */
/** @import { Context } from "../views/links.js" */
/** @import { Content } from "./types.js" */
import { shadeOf } from "../base/colours.js";
import { html, menu, refill, refillFor, tabs } from "../base/dom.js";
import { briefAmount, percent } from "../base/format.js";
import { validChoice } from "../base/state.js";
import { footer, isAbsent, NO_VALUE } from "./footer.js";
import { TreeView } from "./tree-view.js";

/** @type {[string, string][]} */
const ORDERS = [
  ["profile", "Unsorted"],
  ["value", "By value"],
  ["name", "By name"],
];
const ALPHABET = new Intl.Collator("en", { numeric: true });

export class Pane {
  /**
   * @param {"metric" | "call" | "system"} key
   * @param {string} label
   * @param {Child} [lastingTool] A control that stays in place when the pane is drawn again.
   */
  constructor(key, label, lastingTool) {
    this.key = key;
    this.label = label;
    this.view = new TreeView(label);
    this.head = html("div", { class: "head" });
    this.search = html("input", { type: "search", placeholder: "Search", "aria-label": `Search ${label}` });
    this.hits = html("output", {});
    this.menus = html("span", { class: "menus" });
    this.bar = html("div", { class: "tools" }, html("span", { class: "search" }, this.search, this.hits), this.menus);
    this.tools = html("span", { class: "changing" });
    this.canvas = html("div", { class: "canvas" });
    this.remark = html("div", { class: "remark" });
    this.footer = html("div", { class: "pane-footer" });
    const tools = html("div", { class: "tools" }, lastingTool, this.tools);
    const parts = [this.head, this.bar, tools, this.view.element, this.canvas, this.remark, this.footer];
    this.element = html("section", { class: "pane", id: `${key}-pane`, "aria-label": label }, parts);
    /** @type {Content | null} */
    this.content = null;
    this.search.addEventListener("input", () => this.find(0));
    this.search.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter") this.find(shiftKey ? -1 : 1);
      if (key === "Escape") this.view.element.focus();
    });
  }

  /**
   * Whether a row matches the text in the search field.
   * @param {number} id
   */
  isFound(id) {
    const wanted = this.search.value.trim().toLowerCase();
    const tree = this.content?.tree;
    return Boolean(wanted && tree && `${tree.name(id)}\n${tree.title(id)}`.toLowerCase().includes(wanted));
  }

  /** Shows the number of rows that match the search, and returns them with the largest first. */
  count() {
    this.hits.value = "";
    if (!this.content || !this.search.value.trim()) return [];
    const { tree, isHidden, weight } = this.content;
    const found = [...tree.forest.parents.keys()].filter(
      (id) => tree.forest.has(id) && this.isFound(id) && !tree.forest.path(id).some(isHidden),
    );
    found.sort((a, b) => Math.abs(weight(b)) - Math.abs(weight(a)));
    const at = found.indexOf(tree.selected[0]);
    this.hits.value = at < 0 ? `${found.length} found` : `${at + 1} of ${found.length}`;
    return found;
  }

  /**
   * Selects the next match if `step` is 1, or the previous one if it is -1. With 0 it only marks the matches.
   * @param {number} step
   */
  find(step) {
    const found = this.count();
    if (!this.content || step === 0 || found.length === 0) return this.view.draw();
    const { forest, selected, open, change } = this.content.tree;
    const at = found.indexOf(selected[0]);
    const next = found[at < 0 ? 0 : (at + step + found.length) % found.length];
    change({ selected: [next], open: forest.openedTo(open, next) });
  }

  /**
   * @param {Context} context
   * @param {Content} content
   */
  show({ run, state, update }, content) {
    const { modes, tree, metric, picture } = content;
    const { isDifference } = run.description;
    const mode = modes.find(({ key }) => key === state[`${this.key}Mode`]) ?? modes[0];
    const order = validChoice(ORDERS, state[`${this.key}Sort`]);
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
    this.footer.hidden = Boolean(picture) && this.key === "system";
    this.canvas.dataset.caption = content.caption?.join("\n") ?? "";
    refill(this.footer, footer(content, mode, isDifference));
    this.count();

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
      const value = content.value(id);
      if (isAbsent(value, metric(id))) return { value, shade: null, text: NO_VALUE };
      const share = mode.share(value, [id]);
      const shade = value !== 0 && share !== null ? shadeOf(share, isDifference ? value : null) : null;
      if (mode === modes[0]) return { value, shade, text: briefAmount(value, metric(id).unit) };
      return { value: share === null ? null : share * 100, shade, text: share === null ? NO_VALUE : percent(share) };
    };
    this.canvas.replaceChildren();
    const hasRowsBelow = (/** @type {number} */ id) =>
      tree.forest.children[id].some((child) => !content.isHidden(child));
    this.view.show({ ...tree, shown, cell, hasRowsBelow, isFound: (id) => this.isFound(id) });
  }
}
