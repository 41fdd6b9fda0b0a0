// A pane's search field. It marks the rows that match, and Enter steps through them from the largest on.

/** @import { Content } from "./types.js" */
import { html } from "../base/dom.js";
import { magnitude } from "../data/call-selection.js";

export class Search {
  /**
   * @param {string} label
   * @param {() => void} mark Draws the rows again.
   * @param {() => void} leave
   */
  constructor(label, mark, leave) {
    this.field = html("input", { type: "search", placeholder: "Search", "aria-label": `Search ${label}` });
    this.hits = html("output", {});
    this.element = html("span", { class: "search" }, this.field, this.hits);
    /** @type {Content | null} */
    this.content = null;
    /** The match that Enter has last led to, or -1 in a new search. */
    this.current = -1;
    this.field.addEventListener("input", () => {
      this.current = -1;
      this.count();
      mark();
    });
    this.field.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter") this.step(shiftKey ? -1 : 1);
      if (key === "Escape") leave();
    });
  }

  /** @param {Content} content */
  show(content) {
    if (content.view !== this.content?.view || !content.tree.selected.includes(this.current)) this.current = -1;
    this.content = content;
    this.count();
  }

  /** @param {number} id */
  isFound(id) {
    const wanted = this.field.value.trim().toLowerCase();
    const tree = this.content?.tree;
    return Boolean(wanted && tree && `${tree.name(id)}\n${tree.title(id)}`.toLowerCase().includes(wanted));
  }

  /** @param {number} id */
  isHidden(id) {
    return Boolean(this.content?.tree.forest.path(id).some(this.content.isHidden));
  }

  /** Shows the number of rows that match, hidden ones included, and returns them with the largest first. */
  count() {
    this.hits.value = "";
    if (!this.content || !this.field.value.trim()) return [];
    const { tree, weight } = this.content;
    // A row without a title, such as "[other regions]", only stands in for others.
    const found = [...tree.forest.parents.keys()].filter(
      (id) => tree.forest.has(id) && tree.title(id) && this.isFound(id),
    );
    found.sort((a, b) => magnitude(weight(b)) - magnitude(weight(a)));
    const at = found.indexOf(this.current);
    const hidden = found.filter((id) => this.isHidden(id)).length;
    const place = at < 0 ? `${found.length} found` : `${at + 1} of ${found.length}`;
    this.hits.value = hidden > 0 ? `${place}, ${hidden} hidden` : place;
    return found;
  }

  /**
   * Selects the next match if `step` is 1, or the previous one if it is -1.
   * @param {number} step
   */
  step(step) {
    const found = this.count();
    if (!this.content || found.length === 0) return;
    const { forest, open, change } = this.content.tree;
    const at = found.indexOf(this.current);
    this.current = found[at < 0 ? 0 : (at + step + found.length) % found.length];
    if (this.isHidden(this.current)) this.content.unhide?.(this.current);
    else change({ selected: [this.current], open: forest.openedTo(open, this.current) });
  }
}
