// Tests finding things in the panes, how a selection carries from view to view and from run to run, and derived
// metrics. The run "branched" is in cli/tests/html/runs.rs.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  assertEfficiencies,
  assertSum,
  atRoot,
  boxFigures,
  cellTips,
  choose,
  footer,
  launch,
  openTab,
  popmeter,
  ready,
  rowNamed,
  rows,
  save,
  selected,
  tree,
  visit,
  withPage,
} from "./support.js";

const { browser, context } = await launch();
after(() => browser.close());

const HALO = "app::comm::Exchanger::halo(int)";

/** @param {(page: Page) => Promise<unknown>} use */
function inExplorer(use) {
  return withPage(context, ["branched", "shifted"], async (page) => {
    await visit(page, "tab=explorer");
    await use(page);
  });
}

/**
 * Searches the call tree, and selects the first match.
 * @param {Page} page
 * @param {string} text
 */
async function find(page, text) {
  await page.fill("#call-pane [type=search]", text);
  await page.keyboard.press("Enter");
}

test("values that are nearly equal have nearly equal colours", () =>
  inExplorer(async (page) => {
    await find(page, "kernel");
    await choose(page, "System values", "distribution");
    const chips = await page.$$eval("#system-pane .chip[style]", (all) =>
      all.map((chip) => chip.getAttribute("style")),
    );
    assert.deepEqual([chips.length, new Set(chips).size], [4, 1]);
    await openTab(page, "Heat map");
    assert.equal(await page.locator(".cells path").count(), 1);
    assert.deepEqual(await page.locator(".scale text").allTextContents(), ["400 ms", "500 ms"]);
    await find(page, "parallel");
    assert.equal(await page.locator(".cells path").count(), 4);
    assert.deepEqual(await page.locator(".scale text").allTextContents(), ["2.00 s", "6.00 s"]);
  }));

test("a function with several call paths has the efficiencies of a report on it, and a path says that it is one", () =>
  inExplorer(async (page) => {
    const report = (/** @type {string} */ focus) =>
      JSON.parse(popmeter("report", "--json", "--focus", focus, "branched"));
    await openTab(page, "Efficiencies");
    await find(page, "halo");
    await assertEfficiencies(page, report(`dot > ${HALO}`), "additive");
    assert.match(await page.innerText(".several"), /^One of 3 call paths/);
    await page.click("text=Take all together");
    await assertEfficiencies(page, report(HALO), "additive");
    await openTab(page, "Flat");
    await assertEfficiencies(page, report(HALO), "additive");
    assert.match(await page.innerText(".several"), /^All 3 call paths/);

    const unequal = /ranks spend unequal times/;
    const text = () => page.innerText("#system-pane .canvas");
    assert.doesNotMatch(report(HALO).notes.join(), unequal);
    assert.doesNotMatch(await text(), unequal);
    await find(page, "parallel");
    assert.match(report("parallel").notes.join(), unequal);
    assert.match(await text(), /ranks spend unequal times here, from 3.00 s to 6.00 s/);
    await find(page, "checkpoint");
    await assertEfficiencies(page, report("checkpoint"), "additive");
    await find(page, "barrier");
    await assertEfficiencies(page, report("barrier"), "additive");
    assert.match(await text(), /Not available, as this lies inside a parallel region/);
  }));

test("outside the page's focus, a call path has the whole run's lines and notes", () =>
  withPage(context, ["--focus", "output", "small"], async (page) => {
    await visit(page, "tab=explorer&systemView=efficiency");
    await find(page, "solve");
    await assertEfficiencies(page, JSON.parse(popmeter("report", "--json", "--focus", "solve", "small")), "additive");
    const { notes } = JSON.parse(popmeter("report", "--json", "small"));
    assert.match(await page.innerText("#system-pane .canvas"), /On the whole run: \w/);
    assert.equal(await page.innerText("p:has-text('On the whole run')"), `On the whole run: ${notes.join(" ")}`);
  }));

test("a search keeps its room, starts at the largest match, and finds what is hidden", () =>
  inExplorer(async (page) => {
    await page.fill("#metric-pane [type=search]", "o");
    assert.ok(((await page.locator("#metric-pane [type=search]").boundingBox())?.width ?? 0) > 150);
    const count = () => page.innerText("#call-pane output");
    await find(page, "halo");
    await page.keyboard.press("Enter");
    assert.deepEqual([await count(), await footer(page, "call")], ["2 of 3", "1.50 s, 6.4% of the root"]);
    await find(page, "Exchanger");
    assert.deepEqual([await count(), await footer(page, "call")], ["1 of 3", "1.75 s, 7.4% of the root"]);

    await page.click("text=Hide path");
    assert.equal(await count(), "3 found, 1 hidden");
    await find(page, "halo");
    assert.deepEqual([await count(), await selected(page, "call")], ["1 of 3", [HALO]]);
    await page.fill("[data-control=below]", "30");
    await page.fill("#call-pane [type=search]", "kernel");
    assert.equal(await count(), "1 found, 1 hidden");
    await page.keyboard.press("Enter");
    assert.deepEqual([await count(), await selected(page, "call")], ["1 of 1", ["kernel"]]);
  }));

test("a metric leads to its largest call path, though that is not below the largest callee", () =>
  inExplorer(async (page) => {
    await rowNamed(page, "metric", "mpi").click();
    assert.deepEqual(await selected(page, "call"), ["MPI_Recv"]);
    const callees = (await rows(page, "call")).map(({ shown }) => shown);
    assert.ok(callees.indexOf("app::cg_solve<…>") < callees.indexOf("solve"));
    await rowNamed(page, "call", "output").click();
    await page.click("text=Largest");
    assert.deepEqual(await selected(page, "call"), ["MPI_Recv"]);
  }));

test("the tree, the list and the flame graph share their selection, and another run keeps it", () =>
  inExplorer(async (page) => {
    await find(page, "waxpby");
    assert.equal(
      await page.innerText("#call-pane [role=treeitem][aria-selected=true] .name"),
      "app::waxpby<…> (float)",
    );
    await openTab(page, "Flat");
    const names = (await rows(page, "call")).map(({ shown }) => shown);
    assert.equal(new Set(names).size, names.length);
    assert.ok(names.includes("app::waxpby<…> (float)"));
    await find(page, "halo");
    const inList = await footer(page, "call");
    await openTab(page, "Call tree");
    assert.deepEqual([await selected(page, "call"), await footer(page, "call")], [[HALO, HALO, HALO], inList]);
    await openTab(page, "Flame graph");
    assert.equal(await page.locator(".frame.selected").count(), 3);
    await page.click(".frame[data-tip^=output]");
    await openTab(page, "Flat");
    assert.deepEqual(await selected(page, "call"), ["output"]);

    await openTab(page, "Call tree");
    await rowNamed(page, "metric", "popmeter_page_faults").click();
    await find(page, "kernel");
    await rowNamed(page, "system", "MPI Rank 1").dblclick();
    const view = () =>
      Promise.all(
        ["metric", "call", "system"].map(async (pane) => [await selected(page, pane), await footer(page, pane)]),
      );
    const [before, address] = [await view(), page.url()];
    await choose(page, "Run", "1");
    await ready(page);
    assert.deepEqual(await view(), before);
    for (const key of ["metric", "call"]) {
      const id = (/** @type {string} */ url) => Number(RegExp(`&${key}=(\\d+)`).exec(url)?.[1]);
      assert.equal(id(page.url()), id(address) + 1, key);
    }
  }));

test("metrics of different meaning do not add up", () =>
  inExplorer(async (page) => {
    await rowNamed(page, "metric", "visits").click();
    await rowNamed(page, "metric", "popmeter_page_faults").click({ modifiers: ["Control"] });
    assert.deepEqual(await selected(page, "metric"), ["popmeter_page_faults"]);
    assert.match(await page.innerText("#metric-pane .remark"), /^Only parts of one metric add up/);
  }));

test("a saved flame graph is wide, and has full names", () =>
  inExplorer(async (page) => {
    await openTab(page, "Flame graph");
    const { text } = await save(page, "Flame graph");
    assert.match(text, /^<svg[^>]* width="1200"/);
    assert.ok(text.includes("<title>void app::waxpby&lt;app::Vector&lt;float&gt; &gt;(int)"));
    assert.ok(text.includes(">Sum over 4 locations<"));
  }));

test("a derived metric is a formula of sums in every view, and has no value where it divides by zero", () =>
  inExplorer(async (page) => {
    const derive = async (/** @type {string} */ formula) => {
      await page.fill("[aria-label=Formula]", formula);
      await page.keyboard.press("Enter");
    };
    await derive("mpi / <b>visits");
    assert.equal(await page.innerText(".error"), "A metric or a number is missing before “<b>visits”.");
    await derive("mpi / visits");
    // The run has 14.5 s in MPI, and 34 visits.
    assert.deepEqual([await selected(page, "metric"), await footer(page, "metric")], [["mpi / visits"], "426 ms, "]);
    await atRoot(page, "call", "*");
    const [times, visits] = ["mpi", "visits"].map((metric) => tree("-m", metric, "branched"));
    for (const { id, name, value, text, isOpen } of await rows(page, "call")) {
      const [time, count] = [times, visits].map(
        (lines) => lines.find((line) => line.id === id)?.[isOpen ? "exclusive" : "inclusive"],
      );
      if (count) assertSum(value, (time ?? NaN) / count, name);
      else assert.equal(text, "n/a", name ?? "");
    }
    assert.equal(await footer(page, "call"), "not available, ");

    // The three paths have 4.5 and 3 s on the two masters, in 12 calls each. The workers make no call.
    await openTab(page, "Flat");
    await find(page, "MPI_Allreduce");
    await page.reload();
    await ready(page);
    assert.equal(await footer(page, "call"), "313 ms, ");
    const threads = (await rows(page, "system")).filter(({ isOpen }) => !isOpen);
    assert.deepEqual(
      threads.map(({ text }) => text),
      ["375 ms", "n/a", "250 ms", "n/a"],
    );
    await rowNamed(page, "system", "host").dblclick();
    assert.equal(await footer(page, "system"), "313 ms, ");
    await openTab(page, "Box plot");
    assert.deepEqual(
      (await boxFigures(page)).filter((_, at) => at % 2 === 0),
      [0.375, 0.3125, 0.25, 0.0625],
    );
    await openTab(page, "Heat map");
    assert.deepEqual(
      (await cellTips(page, 2, 2)).map((tip) => tip?.split("\n")[1]),
      ["375 ms", undefined, "250 ms", undefined],
    );

    await choose(page, "Run", "1");
    await ready(page);
    assert.deepEqual([await selected(page, "metric"), await footer(page, "call")], [["mpi / visits"], "313 ms, "]);
    await derive("earlier * 2");
    await choose(page, "Run", "0");
    assert.match(await page.innerText("#about-metric"), /Not available. This run has no metric named “earlier”/);
    await page.click("text=Remove");
    assert.deepEqual((await rows(page, "metric")).at(-1)?.name, "mpi / visits");
  }));
