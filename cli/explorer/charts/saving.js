// Turns a chart into an SVG file that is fit for a paper.

import { html, svg } from "../base/dom.js";
import { textWidth } from "./parts.js";

/** The CSS properties that are written into a saved chart, which has no style sheet. */
const PAINT = /^(fill|fill-opacity|stroke|stroke-(width|dasharray|linejoin)|font-(family|size|weight)|text-anchor)$/;

/** The height of a line in a saved chart's caption, in pixels. */
const CAPTION_LINE = 17;

/**
 * Writes lines above a chart that is being saved. They say what it shows, which on the page is clear from around it.
 * @param {SVGSVGElement} copy
 * @param {string[]} lines
 */
function addCaption(copy, lines) {
  const { width, height } = copy.viewBox.baseVal;
  const wide = Math.max(width, ...lines.map((line) => textWidth(line) + 8));
  const above = (lines.length + 0.5) * CAPTION_LINE;
  const line = (/** @type {string} */ text, /** @type {number} */ at) =>
    svg("text", { x: 4, y: (at + 0.8) * CAPTION_LINE, fill: "#000" }, text);
  copy.replaceChildren(...lines.map(line), svg("g", { transform: `translate(0 ${above})` }, [...copy.children]));
  copy.setAttribute("viewBox", `0 0 ${wide} ${height + above}`);
  copy.setAttribute("width", String(wide));
  copy.setAttribute("height", String(height + above));
}

/**
 * The text of an SVG file with this chart, fit for a paper: on white, with the light theme's colours written out, and
 * without links into the page. Tooltips become titles, which viewers of SVG show in the same way.
 * @param {SVGSVGElement} chart
 */
function standalone(chart) {
  const copy = /** @type {SVGSVGElement} */ (chart.cloneNode(true));
  const root = document.documentElement;
  const theme = root.dataset.theme;
  root.dataset.theme = "light";
  const properties = [...getComputedStyle(chart)].filter((name) => PAINT.test(name));
  const originals = [chart, ...chart.querySelectorAll("*")];
  [copy, ...copy.querySelectorAll("*")].forEach((element, index) => {
    const style = getComputedStyle(originals[index]);
    const tip = element.getAttribute("data-tip");
    if (tip) element.prepend(svg("title", {}, tip));
    for (const name of element.getAttributeNames()) {
      if (/^(class|style|href|tabindex|data-.*)$/.test(name)) element.removeAttribute(name);
    }
    for (const name of properties) element.setAttribute(name, style.getPropertyValue(name));
  });
  root.dataset.theme = theme;
  const caption = chart.closest("[data-caption]")?.getAttribute("data-caption");
  if (caption) addCaption(copy, caption.split("\n"));
  copy.prepend(svg("rect", { width: "100%", height: "100%", fill: "#fff" }));
  // XML does not allow most control characters, and a name from a profile may have some.
  return new XMLSerializer().serializeToString(copy).replace(/\p{Cc}/gu, " ");
}

/**
 * Lets the browser save a chart as a file. The chart must be in the document, so that it has its styles.
 * @param {SVGSVGElement} chart
 * @param {string} name
 */
export function download(chart, name) {
  const href = URL.createObjectURL(new Blob([standalone(chart)], { type: "image/svg+xml" }));
  html("a", { href, download: `${name.toLowerCase().replace(/\W+/g, "-")}.svg` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
