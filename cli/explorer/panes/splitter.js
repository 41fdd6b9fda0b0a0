// The handle between two panes, for the mouse and the keyboard.

import { html } from "../base/dom.js";

/** All in thousandths of the explorer's width. */
const USUAL_WIDTHS = [280, 400];
const [NARROWEST, KEY_STEP] = [120, 20];

export class Splitters {
  /**
   * @param {HTMLElement} grid
   * @param {(widths: number[]) => void} done
   */
  constructor(grid, done) {
    this.grid = grid;
    this.widths = USUAL_WIDTHS;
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
      handle.addEventListener("keydown", ({ key }) => {
        if (key !== "ArrowLeft" && key !== "ArrowRight") return;
        this.move(which, this.edges()[which] + (key === "ArrowLeft" ? -KEY_STEP : KEY_STEP));
        done(this.widths);
      });
      return handle;
    });
  }

  edges() {
    return [this.widths[0], this.widths[0] + this.widths[1]];
  }

  /**
   * @param {number} which
   * @param {number} to
   */
  move(which, to) {
    const edges = [0, ...this.edges(), 1000];
    edges[which + 1] = Math.round(Math.max(edges[which] + NARROWEST, Math.min(edges[which + 2] - NARROWEST, to)));
    this.set([edges[1], edges[2] - edges[1]]);
  }

  /** @param {number[] | null} widths Of the first two panes. */
  set(widths) {
    const withThird = (/** @type {number[]} */ [first, second]) => [first, second, 1000 - first - second];
    this.widths = widths && withThird(widths).every((width) => width >= NARROWEST) ? widths : USUAL_WIDTHS;
    const columns = withThird(this.widths).map((width) => `minmax(0, ${width}fr)`);
    this.grid.style.setProperty("--columns", columns.join(" 10px "));
    this.edges().forEach((edge, which) => this.handles[which].setAttribute("aria-valuenow", String(edge / 10)));
  }
}
