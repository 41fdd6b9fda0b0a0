// Runs the command, and opens its pages in Chromium. cli/tests/html/browser.rs starts the tests in a directory that has
// the profiles.

/** @import { Model, Report } from "../../explorer/data/types.js" */
/** @import { BrowserContext, Page } from "playwright-core" */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/**
 * Runs the command with these arguments, and returns its standard output.
 * @param {string[]} words
 */
export function popmeter(...words) {
  const command = process.env.EXPLORER_TEST_COMMAND ?? assert.fail("run this by `cargo test -p popmeter --test html`");
  return execFileSync(command, words, { encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28 });
}

/**
 * Runs `popmeter tree --csv` with these arguments, and returns its lines as objects.
 * @param {string[]} words
 */
export function tree(...words) {
  const fields = (/** @type {string} */ line) =>
    [...`${line},`.matchAll(/(?:"((?:[^"]|"")*)"|([^,]*)),/g)].map(
      ([, quoted, bare]) => quoted?.replaceAll('""', '"') ?? bare,
    );
  const [header, ...lines] = popmeter("tree", "--csv", ...words)
    .trimEnd()
    .split("\n")
    .map(fields);
  return lines.map((line) => {
    const { id, name, depth, inclusive, exclusive } = Object.fromEntries(header.map((key, at) => [key, line[at]]));
    return { id: Number(id), name, depth: Number(depth), inclusive: Number(inclusive), exclusive: Number(exclusive) };
  });
}

export async function launch() {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium-headless-shell" });
  const context = await browser.newContext({ viewport: { width: 1366, height: 768 } });
  return { browser, context };
}

/** @type {Map<string, string>} The pages that have been written, by the words of their command. */
const files = new Map();

/**
 * Writes a page and lets `use` work in it. Any error, dialog or request fails the test.
 * @param {BrowserContext} context
 * @param {string[]} words The arguments of `popmeter html`.
 * @param {(page: Page, file: string) => Promise<unknown>} use
 */
export async function withPage(context, words, use) {
  const file = files.get(String(words)) ?? resolve(`page-${process.pid}-${files.size}.html`);
  if (!files.has(String(words))) popmeter("html", "-o", file, ...words);
  files.set(String(words), file);
  const page = await context.newPage();
  /** @type {string[]} */
  const complaints = [];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(String(error.stack)));
  page.on("dialog", (dialog) => {
    complaints.push(dialog.message());
    return dialog.dismiss();
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(pathToFileURL(file).href)) complaints.push(request.url());
  });
  try {
    await page.goto(pathToFileURL(file).href);
    await ready(page);
    await use(page, file);
  } finally {
    await page.close();
    assert.deepEqual(complaints, []);
  }
}

/** @param {Page} page */
export function ready(page) {
  return page.waitForSelector("main[aria-busy=false]");
}

/**
 * @param {Page} page
 * @param {string} name
 */
export function openTab(page, name) {
  return page.click(`[role=tab][data-control="${name}"]`);
}

/**
 * Follows a link to this view of the page.
 * @param {Page} page
 * @param {string} view The fragment, without its `#`.
 */
export async function visit(page, view) {
  await page.evaluate(
    (view) =>
      new Promise((done) => {
        addEventListener("hashchange", () => done(null), { once: true });
        location.hash = view;
      }),
    view,
  );
  await ready(page);
}

/**
 * @param {Page} page
 * @param {string} label
 * @param {string} value
 */
export function choose(page, label, value) {
  return page.selectOption(`select[aria-label="${label}"]`, value);
}

/**
 * @param {Page} page
 * @param {string} pane
 * @param {string} name The full name of a call path, or the unique one of a metric.
 */
export function rowNamed(page, pane, name) {
  return page.locator(`#${pane}-pane [role=treeitem]:has(.name[title=${JSON.stringify(name)}])`).first();
}

/**
 * Presses a key on a pane's first row.
 * @param {Page} page
 * @param {string} pane
 * @param {string} key `*` expands all below it, and `Shift+ArrowLeft` collapses that.
 */
export async function atRoot(page, pane, key) {
  await page.press(`#${pane}-pane [role=tree]`, "Home");
  await page.keyboard.press(key);
}

/**
 * What the rows that are in sight in a pane show.
 * @param {Page} page
 * @param {string} pane
 */
export function rows(page, pane) {
  return page.$$eval(`#${pane}-pane [role=treeitem]`, (elements) =>
    elements.map((row) => ({
      id: Number(row.getAttribute("data-id")),
      name: row.querySelector(".name")?.getAttribute("title"),
      shown: row.querySelector(".name")?.textContent,
      text: row.querySelector(".value")?.textContent,
      value: Number(row.querySelector(".value")?.getAttribute("data-value") ?? NaN),
      isOpen: row.getAttribute("aria-expanded") === "true",
      isSelected: row.getAttribute("aria-selected") === "true",
    })),
  );
}

/**
 * @param {Page} page
 * @param {string} pane
 */
export async function selected(page, pane) {
  return (await rows(page, pane)).filter(({ isSelected }) => isSelected).map(({ name }) => name);
}

/**
 * The selected value and its share, as the footer of a pane shows them.
 * @param {Page} page
 * @param {string} pane
 */
export async function footer(page, pane) {
  return (await page.locator(`#${pane}-pane .pane-footer :is(strong, .share)`).allTextContents()).join(", ");
}

/**
 * Asserts that two sums are equal but for the last digits, which depend on the order of adding.
 * @param {number} actual
 * @param {number} expected
 * @param {string | null} [what]
 */
export function assertSum(actual, expected, what) {
  assert.ok(Math.abs(actual - expected) <= 1e-11 * Math.abs(expected) + 1e-13, `${what}: ${actual} is not ${expected}`);
}

/**
 * Asserts that each row of a pane has the command's exclusive value if it is expanded, and otherwise its inclusive one.
 * @param {Page} page
 * @param {string} pane
 * @param {ReturnType<typeof tree>} lines
 */
export async function assertTree(page, pane, lines) {
  const shown = await rows(page, pane);
  assert.ok(shown.length > 0);
  for (const { id, name, value, isOpen } of shown) {
    const line = lines.find((line) => line.id === id) ?? assert.fail(`${name} is not in the command's tree`);
    assert.equal(name, line.name);
    assertSum(value, isOpen ? line.exclusive : line.inclusive, name);
  }
  return shown;
}

/**
 * Asserts that the efficiency tree on the page has the lines of a report's tree, and explains each.
 * @param {Page} page
 * @param {Report} report
 * @param {Model} model
 */
export async function assertEfficiencies(page, report, model) {
  const shown = await page.$$eval(".efficiencies tr", (lines) =>
    lines.map((line) => [
      line.dataset.key,
      `${line.dataset.depth} ${line.querySelector(".figure")?.firstChild?.textContent}`,
      line.querySelector("small")?.textContent,
    ]),
  );
  const expected = report.tree[model].map(({ key, depth, value }) => [
    key,
    `${depth} ${value?.toFixed(3) ?? "not available"}`,
  ]);
  assert.deepEqual(Object.fromEntries(shown), Object.fromEntries(expected));
  for (const [key, , meaning] of shown) {
    const hasReason = report.tree[model].some((line) => line.key === key && line.why_not);
    assert.match(meaning ?? "", hasReason ? /^Not available, as \w/ : /\w\.$/, `${key} is not explained`);
  }
}

/**
 * The tooltip in the middle of each cell of a grid with this many rows and columns.
 * @param {Page} page
 * @param {number} down
 * @param {number} across
 */
export async function cellTips(page, down, across) {
  const { x, y, width, height } = (await page.locator(".cells .area").boundingBox()) ?? assert.fail("no grid");
  const tips = [];
  for (let cell = 0; cell < down * across; cell += 1) {
    await page.mouse.move(
      x + (((cell % across) + 0.5) * width) / across,
      y + ((Math.floor(cell / across) + 0.5) * height) / down,
    );
    tips.push(await page.getAttribute(".cells", "data-tip"));
  }
  return tips;
}

/**
 * Clicks the button that saves a chart, and returns the name and the text of the file.
 * @param {Page} page
 * @param {string} picture
 */
export async function save(page, picture) {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.click(`[aria-label="Save ${picture} as SVG"]`),
  ]);
  return { name: download.suggestedFilename(), text: readFileSync(await download.path(), "utf8") };
}

/**
 * The figures under the box plot: maximum, upper quartile, median, lower quartile, minimum, mean and deviation.
 * @param {Page} page
 */
export function boxFigures(page) {
  return page.$$eval(".spread [data-value]", (cells) => cells.map((cell) => Number(cell.getAttribute("data-value"))));
}
