// The two handles between the panes, which change their widths by the mouse or the arrow keys.

import { html, plainKey } from "../base/dom.js";

/** The default widths of the first two panes. All widths here are in thousandths of the three panes together. */
const DEFAULT_WIDTHS = [280, 400];
const NARROWEST = 120;
const KEY_STEP = 20;

export class Splitters {
  /**
   * @param {HTMLElement} grid
   * @param {(widths: number[]) => void} done Is called with the new widths when a handle has been moved.
   */
  constructor(grid, done) {
    this.grid = grid;
    this.widths = DEFAULT_WIDTHS;
    this.handles = [0, 1].map((which) => {
      const label = `Width of the ${which ? "call tree" : "metrics"}`;
      const handle = html("div", {
        role: "separator",
        "aria-orientation": "vertical",
        "aria-label": label,
        tabindex: 0,
      });
      handle.addEventListener("pointerdown", (event) => handle.setPointerCapture(event.pointerId));
      handle.addEventListener("pointermove", ({ pointerId, clientX }) => {
        const { left, width } = grid.getBoundingClientRect();
        if (handle.hasPointerCapture(pointerId)) this.move(which, (1000 * (clientX - left)) / width);
      });
      handle.addEventListener("pointerup", () => done(this.widths));
      handle.addEventListener("keydown", (event) => {
        const key = plainKey(event);
        if (key !== "ArrowLeft" && key !== "ArrowRight") return;
        this.move(which, this.edges()[which] + (key === "ArrowLeft" ? -KEY_STEP : KEY_STEP));
        done(this.widths);
      });
      return handle;
    });
  }

  /** The positions of the two handles. */
  edges() {
    return [this.widths[0], this.widths[0] + this.widths[1]];
  }

  /**
   * Moves handle 0 or 1 towards the position `to`, as far as the panes beside it stay wide enough.
   * @param {number} which
   * @param {number} to
   */
  move(which, to) {
    const edges = [0, ...this.edges(), 1000];
    edges[which + 1] = Math.round(Math.max(edges[which] + NARROWEST, Math.min(edges[which + 2] - NARROWEST, to)));
    this.set([edges[1], edges[2] - edges[1]]);
  }

  /** @param {number[] | null} widths The widths of the first two panes. If they make no sense, the defaults hold. */
  set(widths) {
    const withThird = (/** @type {number[]} */ [first, second]) => [first, second, 1000 - first - second];
    this.widths = widths && withThird(widths).every((width) => width >= NARROWEST) ? widths : DEFAULT_WIDTHS;
    const columns = withThird(this.widths).map((width) => `minmax(0, ${width}fr)`);
    this.grid.style.setProperty("--columns", columns.join(" 10px "));
    this.edges().forEach((edge, which) => this.handles[which].setAttribute("aria-valuenow", String(edge / 10)));
  }
}
