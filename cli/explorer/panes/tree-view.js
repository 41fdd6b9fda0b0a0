// A tree that can be used with the mouse and the keyboard. Only the rows in sight are elements, so even a very large
// tree draws quickly.

/** @import { Forest } from "../data/forest.js" */
import { html } from "../base/dom.js";

/** The height of a row in pixels, which style/panes.css must agree with. */
const ROW_HEIGHT = 24;
/** How many rows are drawn beyond each end of what is in sight. */
const SPARE_ROWS = 4;
/** At least this many pixels of the window are above and below a tree. That bounds its height before it is measured. */
const MIN_HEIGHT_AROUND = 200;
const MAX_PRINTED_ROWS = 1000;
/** A level is indented by at most and at least this many pixels. A deep tree gets less, so that names stay in sight. */
const [MAX_INDENT, MIN_INDENT] = [12, 1];
/** The pixels of a row that indentation must leave, for the value and the name. */
const UNINDENTED_WIDTH = 325;

/**
 * @typedef {object} Tree
 * @property {Forest} forest
 * @property {Set<number>} open The ids that are expanded.
 * @property {number[]} selected
 * @property {(siblings: number[]) => number[]} shown Picks the siblings that get a row, and sorts them.
 * @property {(id: number) => boolean} hasRowsBelow
 * @property {(id: number) => string} name
 * @property {(id: number) => string} title A row's full or unique name, for its tooltip.
 * @property {(id: number) => string} remark
 * @property {(id: number) => {value: number | null, text: string, shade: string | null}} cell
 * @property {(id: number) => boolean} isFound
 * @property {(changes: {selected?: number[], open?: number[]}) => void} change
 * @property {() => void} [hide] Hides the selected rows.
 */

export class TreeView {
  /** @param {string} label */
  constructor(label) {
    this.label = label;
    this.body = html("div", { class: "rows" });
    const attributes = { role: "tree", "aria-label": label, "aria-multiselectable": "true", tabindex: 0 };
    this.element = html("div", attributes, this.body);
    /** @type {Tree | null} */
    this.tree = null;
    /** @type {number[]} The ids of all rows, in sight or not, from top to bottom. */
    this.rows = [];
    /** The id of the row that the keyboard is on. */
    this.cursor = -1;
    /** The id of the row that a range selected with Shift starts from. */
    this.anchor = -1;
    /** The selected ids as text, to notice when they change. */
    this.selection = "";
    this.isPrinting = false;
    /**
     * The scroll position and the height in pixels. They are kept here because reading them from the element while the
     * page changes would make the browser lay it out once for each pane.
     */
    this.top = 0;
    this.height = 0;
    this.width = 0;
    /** Whether the selection has changed while the tree was not on the screen. */
    this.mustReveal = false;
    /** The depth of the deepest row. */
    this.depth = 0;
    new ResizeObserver(() => {
      const wasAway = this.height === 0;
      [this.width, this.height] = [this.element.clientWidth, this.element.clientHeight];
      if (this.height === 0) return;
      // An element forgets its scroll position while it is hidden.
      if (wasAway) this.element.scrollTop = this.top;
      this.top = this.element.scrollTop;
      if (this.mustReveal) this.reveal();
      this.draw();
    }).observe(this.element);
    this.element.addEventListener("scroll", () => this.follow());
    this.element.addEventListener("click", (event) => {
      if (this.tree) this.click(this.tree, event);
    });
    this.element.addEventListener("keydown", (event) => {
      if (this.tree) this.press(this.tree, event);
    });
    for (const event of ["beforeprint", "afterprint"]) {
      addEventListener(event, () => {
        this.isPrinting = event === "beforeprint";
        this.draw();
      });
    }
  }

  /** @param {Tree} tree */
  show(tree) {
    const { forest, open, selected } = tree;
    this.tree = tree;
    this.rows = [];
    const pending = [...tree.shown(forest.roots)].reverse();
    for (let id = pending.pop(); id !== undefined; id = pending.pop()) {
      this.rows.push(id);
      const children = open.has(id) ? tree.shown(forest.children[id]) : [];
      for (let at = children.length - 1; at >= 0; at -= 1) pending.push(children[at]);
    }
    this.depth = this.rows.reduce((most, id) => Math.max(most, forest.depths[id]), 0);
    this.body.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    const isNew = this.selection !== String(selected);
    this.selection = String(selected);
    if ((isNew && !selected.includes(this.cursor)) || !this.rows.includes(this.cursor)) {
      this.cursor = this.anchor = selected[selected.length - 1];
    }
    if (isNew) this.reveal();
    this.draw();
  }

  /** Draws the rows that scrolling has brought into sight. */
  follow() {
    if (this.height === 0 || this.top === this.element.scrollTop) return;
    this.top = this.element.scrollTop;
    this.draw();
  }

  /** Scrolls the cursor into sight. */
  reveal() {
    const place = this.rows.indexOf(this.cursor) * ROW_HEIGHT;
    const top = Math.min(place, Math.max(this.top, place + 2 * ROW_HEIGHT - this.height));
    this.mustReveal = this.height === 0;
    if (this.mustReveal || top === this.top) return;
    this.element.scrollTop = top;
    this.follow();
  }

  draw() {
    const { tree, element, isPrinting } = this;
    if (!tree) return;
    const top = Math.min(this.top, this.rows.length * ROW_HEIGHT - this.height);
    const first = isPrinting ? 0 : Math.max(0, Math.floor(top / ROW_HEIGHT) - SPARE_ROWS);
    const count = isPrinting
      ? MAX_PRINTED_ROWS
      : Math.ceil(Math.max(this.height, innerHeight - MIN_HEIGHT_AROUND) / ROW_HEIGHT) + 2 * SPARE_ROWS;
    const selected = new Set(tree.selected);
    const indent = Math.max(MIN_INDENT, Math.min(MAX_INDENT, (this.width - UNINDENTED_WIDTH) / (this.depth || 1)));
    this.body.style.setProperty("--indent", `${isPrinting || this.depth <= 3 ? MAX_INDENT : indent}px`);
    this.body.style.paddingTop = `${first * ROW_HEIGHT}px`;
    this.body.replaceChildren(
      ...this.rows.slice(first, first + count).map((id) => this.row(tree, id, selected.has(id))),
    );
    const left = this.rows.length - count;
    if (isPrinting && left > 0) this.body.append(html("p", { class: "note" }, `${left} more rows are not printed.`));
    element.setAttribute("aria-activedescendant", this.elementId(this.cursor));
  }

  /** @param {number} id */
  elementId(id) {
    return `${this.label.replace(/\W/g, "")}-${id}`;
  }

  /**
   * @param {Tree} tree
   * @param {number} id
   * @param {boolean} isSelected
   */
  row(tree, id, isSelected) {
    const { value, text, shade } = tree.cell(id);
    const depth = tree.forest.depths[id];
    const remark = tree.remark(id);
    const [, scope, name] = /^([\w<>…:]+::)?(.*)$/s.exec(tree.name(id)) ?? [];
    return html(
      "div",
      {
        role: "treeitem",
        id: this.elementId(id),
        class: [!value && "zero", id === this.cursor && "cursor", tree.isFound(id) && "found"]
          .filter(Boolean)
          .join(" "),
        "aria-level": depth + 1,
        "aria-selected": String(isSelected),
        "aria-expanded": tree.hasRowsBelow(id) && String(tree.open.has(id)),
        "data-id": id,
      },
      html("span", { class: "value", "data-value": value, title: value }, text),
      html("span", {
        class: "chip",
        style: shade && `background: var(--shade-${shade})`,
      }),
      html("span", { class: "twisty", style: `--depth: ${depth}` }),
      html("span", { class: "name", title: tree.title(id) }, scope && html("span", { class: "outer" }, scope), name),
      remark && html("small", {}, remark),
    );
  }

  /**
   * Expands or collapses a row, and with `withAllBelow` its whole subtree.
   * @param {Tree} tree
   * @param {number} id
   * @param {boolean} opens
   * @param {boolean} withAllBelow
   */
  setExpanded({ forest, open, change }, id, opens, withAllBelow) {
    const ids = new Set(open);
    for (const node of withAllBelow ? forest.subtree(id) : [id]) {
      if (!opens) ids.delete(node);
      else if (forest.children[node].length > 0) ids.add(node);
    }
    change({ open: [...ids].sort((a, b) => a - b) });
  }

  /**
   * Selects a row alone, or the range up to it, or with `toggles` adds it to the selection or removes it.
   * @param {Tree} tree
   * @param {number} id
   * @param {boolean} isRange
   * @param {boolean} toggles
   */
  select({ selected, change }, id, isRange, toggles) {
    this.cursor = id;
    if (isRange && this.rows.includes(this.anchor)) {
      const [from, to] = [this.anchor, id].map((end) => this.rows.indexOf(end));
      return change({ selected: from <= to ? this.rows.slice(from, to + 1) : this.rows.slice(to, from + 1).reverse() });
    }
    this.anchor = id;
    const others = toggles ? selected.filter((other) => other !== id) : [];
    change({ selected: others.length > 0 && selected.includes(id) ? others : [...others, id] });
  }

  /**
   * @param {Tree} tree
   * @param {MouseEvent} event
   */
  click(tree, { target, shiftKey, ctrlKey, metaKey, detail }) {
    const row = target instanceof Element && target.closest("[data-id]");
    if (!row) return;
    const id = Number(row.getAttribute("data-id"));
    const togglesExpansion = row.hasAttribute("aria-expanded") && (target.matches(".twisty") || detail === 2);
    if (!togglesExpansion) return this.select(tree, id, shiftKey, ctrlKey || metaKey);
    // In a double click with Shift, the first click has selected a range, which is undone here.
    if (shiftKey && !target.matches(".twisty")) this.select(tree, id, false, false);
    this.setExpanded(this.tree ?? tree, id, !tree.open.has(id), shiftKey);
  }

  /**
   * @param {Tree} tree
   * @param {KeyboardEvent} event
   */
  press(tree, event) {
    const { cursor, rows } = this;
    const at = rows.indexOf(cursor);
    const page = Math.floor(this.height / ROW_HEIGHT) - 1;
    const hasChildren = tree.hasRowsBelow(cursor);
    const isOpen = hasChildren && tree.open.has(cursor);
    const go = (/** @type {number} */ to, isRange = event.shiftKey) => {
      this.cursor = rows[Math.max(0, Math.min(rows.length - 1, to))];
      if (!event.ctrlKey && !event.metaKey) this.select(tree, this.cursor, isRange, false);
      this.reveal();
      this.draw();
    };
    /** @type {Record<string, (() => unknown) | undefined>} */
    const actions = {
      ArrowDown: () => go(at + 1),
      ArrowUp: () => go(at - 1),
      PageDown: () => go(at + page),
      PageUp: () => go(at - page),
      Home: () => go(0),
      End: () => go(rows.length),
      ArrowRight: () => {
        if (isOpen && !event.shiftKey) go(at + 1);
        else if (hasChildren) this.setExpanded(tree, cursor, true, event.shiftKey);
      },
      ArrowLeft: () => {
        if (isOpen) this.setExpanded(tree, cursor, false, event.shiftKey);
        else go(rows.indexOf(tree.forest.parents[cursor] ?? cursor), false);
      },
      "*": () => this.setExpanded(tree, cursor, true, true),
      Enter: () => {
        if (hasChildren) this.setExpanded(tree, cursor, !isOpen, event.shiftKey);
      },
      " ": () => this.select(tree, cursor, false, true),
      Delete: tree.hide,
      Backspace: tree.hide,
    };
    const action = event.altKey ? undefined : actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
