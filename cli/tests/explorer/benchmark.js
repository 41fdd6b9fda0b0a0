// Measures a large page's size, its time to open and its time for each click against their limits. Usage: benchmark.js
// PAGE. scripts/bench-explorer makes the page and runs this.

import { statSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { launch } from "./support.js";

const LIMITS = { MB: 20, s: 2, ms: 100 };
const ROUNDS = 5;

const row = (/** @type {string} */ pane, /** @type {number} */ number) =>
  `#${pane}-pane [role=treeitem]:nth-child(${number})`;
const tab = (/** @type {string} */ name) => `[role=tab][data-control="${name}"]`;

/**
 * A name and a selector for each click, in the order in which they are made. They end in the view that they start from.
 */
const CLICKS = [
  ["the explorer", tab("Explorer")],
  ["another metric", row("metric", 4)],
  ["a metric's own part", row("metric", 1)],
  ["the first metric again", row("metric", 3)],
  ["a call path", row("call", 2)],
  ["collapse the call tree", `${row("call", 1)} .twisty`],
  ["a host", row("system", 3)],
  ["heat map", tab("Heat map")],
  ["box plot", tab("Box plot")],
  ["expand the call tree", `${row("call", 1)} .twisty`],
  ["efficiencies", tab("Efficiencies")],
  ["system tree", tab("System")],
  ["flame graph", tab("Flame graph")],
  ["flat list", tab("Flat")],
  ["call tree", tab("Call tree")],
  ["the overview", tab("Overview")],
];

/**
 * Clicks an element, and gives the milliseconds until the next frame has been drawn. This runs inside the page.
 * @param {Element} element
 * @returns {Promise<number>}
 */
function timedClick(element) {
  const start = performance.now();
  element.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
  return new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))));
}

/**
 * Prints the median and the largest of some measurements, and fails the benchmark if the median is over its limit.
 * @param {string} what
 * @param {number[]} values
 * @param {keyof typeof LIMITS} unit
 */
function checkLimit(what, values, unit) {
  const sorted = [...values].sort((a, b) => a - b);
  const [median, most] = [sorted[sorted.length >> 1], sorted[sorted.length - 1]].map((value) =>
    Number(value.toPrecision(3)),
  );
  const verdict = median <= LIMITS[unit] ? "within" : "OVER";
  console.log(
    `${what.padEnd(34)}${`${median} ${unit}`.padStart(9)}${`${most} ${unit}`.padStart(10)}  ${verdict} ${LIMITS[unit]} ${unit}`,
  );
  if (verdict === "OVER") process.exitCode = 1;
}

const file = process.argv[2];
const { browser, context } = await launch();
/** @type {number[]} */
const openings = [];
/** @type {number[][]} */
const clicks = CLICKS.map(() => []);
for (let round = 0; round < ROUNDS; round += 1) {
  const page = await context.newPage();
  await page.goto(pathToFileURL(file).href);
  await page.waitForFunction(() => document.querySelector(".efficiencies"));
  openings.push((await page.evaluate(() => performance.now())) / 1000);
  for (const [at, [, selector]] of CLICKS.entries()) clicks[at].push(await page.$eval(selector, timedClick));
  await page.close();
}
await browser.close();

console.log(`${"".padEnd(34)}   median   largest  of ${ROUNDS} fresh pages`);
checkLimit("Size", [statSync(file).size / 1e6], "MB");
checkLimit("Usable after", openings, "s");
CLICKS.forEach(([what], at) => checkLimit(`Click: ${what}`, clicks[at], "ms"));
