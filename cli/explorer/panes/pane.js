// Draws any of the three panes: tabs, search, value mode and order at the top, then a tree or a chart, and the footer
// with the selected value.

/** @import { Child } from "../base/dom.js" */
/** @import { Context } from "../views/links.js" */
/** @import { Content } from "./types.js" */
import { shadeOf } from "../base/colours.js";
import { html, menu, refill, refillFor, tabs } from "../base/dom.js";
import { briefAmount, percent } from "../base/format.js";
import { validChoice } from "../base/state.js";
import { refillWithCharts } from "../charts/figure.js";
import { footer, isAbsent, NO_VALUE } from "./footer.js";
import { Search } from "./search.js";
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
    this.search = new Search(
      label,
      () => this.view.draw(),
      () => this.view.element.focus(),
    );
    this.menus = html("span", { class: "menus" });
    this.bar = html("div", { class: "tools" }, this.search.element, this.menus);
    this.tools = html("span", { class: "changing" });
    this.canvas = html("div", { class: "canvas" });
    this.remark = html("div", { class: "remark" });
    this.footer = html("div", { class: "pane-footer" });
    const tools = html("div", { class: "tools" }, lastingTool, this.tools);
    const parts = [this.head, this.bar, tools, this.view.element, this.canvas, this.remark, this.footer];
    this.element = html("section", { class: "pane", id: `${key}-pane`, "aria-label": label }, parts);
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
    refillFor(content.view, this.head, () => [
      tabs(`${this.label} views`, content.views, content.view, content.choose),
    ]);
    refillFor(`${mode.key} ${order} ${modes.length}`, this.menus, () => [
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
    this.search.show(content);

    // Rows without a value come after those of zero.
    const size = (/** @type {number} */ id) => (Number.isNaN(content.weight(id)) ? -1 : Math.abs(content.weight(id)));
    const shown = (/** @type {number[]} */ siblings) => {
      const ids = siblings.filter((id) => !content.isHidden(id));
      if (order === "value") ids.sort((a, b) => size(b) - size(a));
      if (order === "name") ids.sort((a, b) => ALPHABET.compare(tree.name(a), tree.name(b)));
      return ids;
    };
    if (picture) return refillWithCharts(this.canvas, picture(this.canvas.clientHeight - 24, shown));
    const cell = (/** @type {number} */ id) => {
      const value = content.value(id);
      if (isAbsent(value, metric(id))) return { value, shade: null, text: NO_VALUE };
      if (Number.isNaN(value)) return { value: null, shade: null, text: briefAmount(value, "") };
      const share = mode.share(value, [id]);
      const tint = mode.shade ? mode.shade(value, [id]) : share;
      const shade = value !== 0 && tint !== null ? shadeOf(tint, isDifference ? value : null) : null;
      // A derived metric is no share of anything, so the metric tree shows it as it is in every mode.
      const isPlain = mode === modes[0] || (this.key === "metric" && metric(id).combine === "derived");
      if (isPlain) return { value, shade, text: briefAmount(value, metric(id).unit) };
      return { value: share === null ? null : share * 100, shade, text: share === null ? NO_VALUE : percent(share) };
    };
    this.canvas.replaceChildren();
    const hasRowsBelow = (/** @type {number} */ id) =>
      tree.forest.children[id].some((child) => !content.isHidden(child));
    this.view.show({ ...tree, shown, cell, hasRowsBelow, isFound: (id) => this.search.isFound(id) });
  }
}
