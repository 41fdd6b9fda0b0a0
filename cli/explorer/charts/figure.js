// The figure around each chart. A chart is drawn for the width that the page's layout gives it, so that its text has
// the same size on a phone as on a desktop. It is drawn once more, at a width of its own, when it is saved.

/** @import { Child } from "../base/dom.js" */
import { button, html, keepingFocus, plainKey, refill, svg } from "../base/dom.js";
import { download } from "./saving.js";

/** @typedef {{width: number, height: number, parts: (Child | Child[])[]}} Drawing */

/** Charts are not drawn narrower than this many pixels, but shrunk. */
const LEAST_WIDTH = 240;

/** @type {WeakMap<Element, (width: number) => SVGSVGElement>} How to draw the chart of each figure. */
const charts = new WeakMap();

/**
 * A figure with a button that saves its chart. The chart is drawn when `refillWithCharts` puts the figure in the page.
 * @param {string} name
 * @param {number} savedWidth
 * @param {(width: number, isSaved: boolean) => Drawing} draw
 */
export function figure(name, savedWidth, draw) {
  const chart = (/** @type {number} */ room, isSaved = false) => {
    const { width, height, parts } = draw(room, isSaved);
    return svg("svg", { viewBox: `0 0 ${width} ${height}`, width, height, "aria-label": name }, ...parts);
  };
  const save = () => {
    const saved = element.appendChild(chart(savedWidth, true));
    download(saved, name);
    saved.remove();
  };
  const label = `Save ${name} as SVG`;
  const attributes = { class: "save", "aria-label": label, "data-control": label };
  /** @type {HTMLElement} */
  const element = html("figure", {}, button("Save SVG", save, attributes));
  charts.set(element, chart);
  return element;
}

/**
 * Like `refill`, and draws the charts of all figures among the children. Nothing is scrolled by it.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function refillWithCharts(parent, ...children) {
  const [inner, outer] = [parent.scrollTop, scrollY];
  keepingFocus(parent, () => {
    refill(parent, ...children);
    const figures = [...parent.querySelectorAll("figure")];
    // All are measured before any is drawn, so that the browser lays the page out only once.
    const widths = figures.map(({ clientWidth }) => Math.max(LEAST_WIDTH, clientWidth));
    figures.forEach((element, at) => element.prepend(charts.get(element)?.(widths[at]) ?? ""));
  });
  if (inner > 0) parent.scrollTop = inner;
  if (outer > 0) scrollTo(scrollX, outer);
}

/**
 * Lets the keyboard reach the marks of a chart, such as its bars. Tab leads to one of them, and the arrow keys to the
 * others. Each is read out as its tooltip.
 * @param {SVGElement[]} marks
 * @param {(at: number, key: string) => number | undefined} [step] The mark that a key leads to, if not just the next.
 * @param {number} [first] The mark that Tab leads to.
 */
export function walkable(marks, step = () => undefined, first = 0) {
  /** @type {Record<string, ((at: number) => number) | undefined>} */
  const usual = {
    ArrowLeft: (at) => at - 1,
    ArrowUp: (at) => at - 1,
    ArrowRight: (at) => at + 1,
    ArrowDown: (at) => at + 1,
    Home: () => 0,
    End: () => marks.length - 1,
  };
  let current = first;
  marks.forEach((mark, at) => {
    mark.setAttribute("tabindex", at === first ? "0" : "-1");
    mark.setAttribute("aria-label", mark.getAttribute("data-tip") ?? "");
    if (!mark.hasAttribute("role")) mark.setAttribute("role", "img");
    mark.addEventListener("keydown", (event) => {
      const key = plainKey(event);
      const next = step(at, key) ?? usual[key]?.(at);
      if (next === undefined) return;
      event.preventDefault();
      if (!marks[next]) return;
      marks[current].tabIndex = -1;
      marks[(current = next)].tabIndex = 0;
      marks[next].focus();
    });
  });
  return marks;
}
