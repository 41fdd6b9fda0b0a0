// Tests the three coupled panes against what `popmeter tree` prints. The values of the runs are in
// cli/tests/profiles/support.rs and cli/tests/html/runs.rs.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { basename, delimiter } from "node:path";
import { after, test } from "node:test";
import {
  assertEfficiencies,
  assertSum,
  assertTree,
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
  withPage,
} from "./support.js";

const { browser, context } = await launch();
after(() => browser.close());

const OPERATOR = "std::ostream& ns::Grid<double>::operator<<(int) const";

/**
 * Like `withPage`, but with the tab Explorer open.
 * @param {string[]} words
 * @param {(page: Page, file: string) => Promise<unknown>} use
 */
function inExplorer(words, use) {
  return withPage(context, words, async (page, file) => {
    await openTab(page, "Explorer");
    await use(page, file);
  });
}

/**
 * @param {Page} page
 * @param {string} pane
 */
async function texts(page, pane) {
  return (await rows(page, pane)).map(({ text }) => text);
}

test("a selection scopes the panes to its right, and expanding shows own values", () =>
  inExplorer(["small"], async (page) => {
    await assertTree(page, "metric", tree("--metrics", "small"));
    await assertTree(page, "call", tree("-m", "comp", "small"));
    await rowNamed(page, "metric", "mpi").click();
    await rowNamed(page, "call", "solve").locator(".twisty").click();
    await assertTree(page, "call", tree("-m", "mpi", "small"));
    const threads = tree("-m", "mpi", "--system", "-f", "solve", "small").map(({ exclusive }) => exclusive);
    assert.deepEqual(
      (await rows(page, "system")).map(({ value }) => value),
      threads,
    );
    assert.equal(await footer(page, "call"), "5.00 s, 71.4% of the root");
    await rowNamed(page, "system", "MPI Rank 0").dblclick();
    assert.equal(await footer(page, "system"), "4.00 s, 80.0% of the root");

    // Once expanded, MPI no longer includes the 3 s of Late Sender, which are all on rank 0.
    await rowNamed(page, "metric", "mpi").locator(".twisty").click();
    assert.deepEqual(
      [await footer(page, "metric"), await footer(page, "system")],
      ["4.00 s, 11.1% of the root", "1.00 s, 50.0% of the root"],
    );
  }));

test("several selections add up, but only as parts of one metric", () =>
  inExplorer(["small"], async (page) => {
    await rowNamed(page, "metric", "omp_time").click({ modifiers: ["Control"] });
    await rowNamed(page, "call", "output").click({ modifiers: ["Shift"] });
    assert.deepEqual(await selected(page, "call"), ["parallel", "MPI_Recv", "output"]);
    assert.deepEqual(
      [await footer(page, "metric"), await footer(page, "call")],
      ["20.0 s, 55.6% of the root", "20.0 s, 100.0% of the root"],
    );
    assert.deepEqual(
      (await rows(page, "system")).map(({ value }) => value),
      [0, 0, 4, 3, 0, 7, 6],
    );
    // CPU time is in seconds too, but it is no part of Time.
    await rowNamed(page, "metric", "popmeter_cpu_time").click({ modifiers: ["Control"] });
    assert.equal(await footer(page, "metric"), "32.0 s, 100.0% of the root");
    await rowNamed(page, "metric", "visits").click({ modifiers: ["Control"] });
    assert.deepEqual(await selected(page, "metric"), ["visits"]);
  }));

test("each value mode has its own whole", () =>
  inExplorer(["--against", "slow", "small"], async (page) => {
    // The threads compute for 3, 2, 6 and 4 s in the parallel region. All computation is 17 s, and all time is 36 s in
    // this run and 72 s in the slow one.
    for (const [mode, zero, whole] of /** @type {const} */ ([
      ["root", 0, 15],
      ["metric-root", 0, 36],
      ["metric-selection", 0, 17],
      ["call-root", 0, 17],
      ["call-selection", 0, 15],
      ["peer", 0, 6],
      ["distribution", 2, 4],
      ["external", 0, 72],
    ])) {
      await choose(page, "System values", mode);
      const shown = (await rows(page, "system")).filter(({ isOpen }) => !isOpen).map(({ text }) => text);
      assert.deepEqual(
        shown,
        [3, 2, 6, 4].map((time) => `${(((time - zero) / whole) * 100).toFixed(1)}%`),
        mode,
      );
    }
    await choose(page, "Call tree values", "metric-root");
    await choose(page, "Metrics values", "external");
    assert.equal(await footer(page, "call"), "15.0 s, 41.7% of the metric's root");
    assert.equal(await footer(page, "metric"), "17.0 s, 23.6% of slow");
  }));

test("hidden paths are folded into their parent", () =>
  inExplorer(["small"], async (page) => {
    await page.fill("[data-control=below]", "20");
    const lines = tree("-m", "comp", "-t", "20", "small");
    assert.equal((await assertTree(page, "call", lines)).length, lines.length);
    await page.click("text=Hide path");
    assert.deepEqual(await texts(page, "call"), ["0 s", "2.00 s", "15.0 s"]);
    await rowNamed(page, "call", "main").click();
    assert.deepEqual(
      (await rows(page, "system")).map(({ value }) => value),
      [0, 0, 1, 0, 0, 1, 0],
    );
    await page.press("text=Show all", "Enter");
    await assertTree(page, "call", tree("-m", "comp", "small"));
    assert.equal(await page.inputValue("[data-control=below]"), "");
    assert.equal(await page.locator("#call-pane :focus").count(), 1);
  }));

test("the click after typing a threshold counts", () =>
  inExplorer(["small"], async (page) => {
    await page.locator("[data-control=below]").pressSequentially("0.5");
    await rowNamed(page, "call", "output").click({ delay: 50 });
    assert.deepEqual(await selected(page, "call"), ["output"]);
    assert.match(page.url(), /&below=0\.5$/);
  }));

test("Shift expands or collapses all below a row, without selecting a range", () =>
  inExplorer(["small"], async (page) => {
    const all = tree("-m", "comp", "small").length;
    await atRoot(page, "call", "Shift+ArrowRight");
    assert.deepEqual([(await rows(page, "call")).length, await selected(page, "call")], [all, ["app"]]);
    await rowNamed(page, "call", "solve").dblclick({ modifiers: ["Shift"] });
    assert.deepEqual([(await rows(page, "call")).length, await selected(page, "call")], [all - 3, ["solve"]]);
    await page.keyboard.press("Shift+ArrowLeft");
    assert.deepEqual(await selected(page, "call"), ["main"]);
  }));

test("keys, order, search and widths work, and the fragment keeps the view", () =>
  inExplorer(["small"], async (page) => {
    await atRoot(page, "call", "Shift+ArrowLeft");
    assert.deepEqual(await texts(page, "call"), ["17.0 s"]);
    for (const key of ["ArrowRight", "ArrowRight", "Shift+ArrowDown"]) await page.keyboard.press(key);
    assert.deepEqual(await selected(page, "call"), ["main", "[start-up]"]);
    await page.keyboard.type("/RECV\n");
    assert.deepEqual(await selected(page, "call"), ["MPI_Recv"]);
    await choose(page, "Call tree order", "name");
    const names = (await rows(page, "call")).map(({ name }) => name);
    assert.deepEqual(names, ["app", "[start-up]", "main", "output", "solve", "MPI_Recv", "parallel"]);
    const width = async () => (await page.locator("#metric-pane").boundingBox())?.width ?? NaN;
    const narrow = await width();
    await page.locator("[role=separator]").first().hover();
    await page.mouse.down();
    await page.mouse.move(500, 300);
    await page.mouse.up();
    await choose(page, "Theme", "dark");
    const view = async () => [await rows(page, "call"), await width(), await page.getAttribute("html", "data-theme")];
    const before = await view();
    await page.reload();
    await ready(page);
    assert.deepEqual(await view(), before);
    assert.ok((await width()) > narrow + 100);

    await page.goto(
      page.url().replace(/#.*/, "#tab=explorer&run=7&metric=999&call=999&region=9999&model=x&widths=5&zoom=1e9"),
    );
    await page.waitForSelector("html[data-theme=light]");
    assert.deepEqual(await selected(page, "call"), ["parallel"]);
  }));

test("names stay text, recursion counts once, and extremes are not added", () =>
  inExplorer(["awkward"], async (page) => {
    assert.equal(await page.title(), "</title><script>alert(1)</script> · popmeter");
    await page.fill("#call-pane [type=search]", "Grid");
    assert.equal(await page.innerText("#call-pane output"), "2 found");
    await openTab(page, "Flat");
    assert.equal(await page.innerText("#call-pane output"), "1 found");
    const lines = tree("-m", "comp", "--flat", "awkward");
    const values = async () => new Map((await rows(page, "call")).map(({ name, value }) => [name, value]));
    assert.deepEqual(await values(), new Map(lines.map(({ name, exclusive }) => [name, exclusive])));
    await page.click("text=With callees");
    assert.deepEqual(await values(), new Map(lines.map(({ name, inclusive }) => [name, inclusive])));
    await rowNamed(page, "call", OPERATOR).click();
    assert.equal(await footer(page, "system"), "750 ms, 50.0% of the root");
    const shown = (await rows(page, "call")).map(({ shown }) => shown);
    assert.ok(shown.includes("Grid<…>::operator<<") && shown.includes("</script><img src=x>"));
    await openTab(page, "Flame graph");
    assert.equal(await page.locator("img").count(), 0);
    await openTab(page, "Call tree");
    await rowNamed(page, "metric", "max_time").click();
    await rowNamed(page, "call", "main").locator(".twisty").click();
    await assertTree(page, "call", tree("-m", "max_time", "awkward"));
    assert.equal(await footer(page, "system"), "2.00 s, 100.0% of the root");
  }));

test("nothing is a share of a minimum, and a thread that was not there has none", () =>
  inExplorer(["awkward"], async (page) => {
    await rowNamed(page, "metric", "min_time").click();
    await page.fill("#call-pane [type=search]", "img src");
    await page.keyboard.press("Enter");
    assert.equal(await footer(page, "call"), "500 ms, ");
    assert.deepEqual(await texts(page, "system"), ["–", "–", "500 ms", "–", "–", "750 ms", "–"]);
    await openTab(page, "Box plot");
    assert.deepEqual(await boxFigures(page), [0.75, 0.6875, 0.625, 0.5625, 0.5, 0.625, 0.125]);
    await openTab(page, "Heat map");
    assert.deepEqual((await cellTips(page, 2, 2)).map(Boolean), [true, false, true, false]);
  }));

test("a saved picture says what it shows", () =>
  inExplorer(["small"], async (page) => {
    await rowNamed(page, "call", "solve").click({ modifiers: ["Control"] });
    await openTab(page, "Box plot");
    assert.match((await save(page, "Box plot")).text, />comp<\/text>.*>in parallel \+ solve \(own part\)<\/text>/);
    await rowNamed(page, "call", "solve").click();
    await openTab(page, "Flame graph");
    assert.equal(await footer(page, "call"), "15.0 s, 88.2% of the root");
    assert.match((await save(page, "Flame graph")).text, />comp<\/text>.*>Own value<.*>15\.0 s</);
  }));

test("the pictures show the selection", () =>
  inExplorer(["awkward"], async (page) => {
    await openTab(page, "Heat map");
    const threads = ["0, Master thread\n3", "0, OMP thread 1\n2", "1, Master thread\n6", "1, OMP thread 1\n4"];
    assert.deepEqual(
      await cellTips(page, 2, 2),
      threads.map((thread) => `MPI Rank ${thread}.00 s`),
    );
    await choose(page, "Layout", "0");
    assert.deepEqual(await cellTips(page, 1, 2), [
      "MPI Rank 1, Master thread\n6.00 s",
      "MPI Rank 0, Master thread\n3.00 s",
    ]);

    await openTab(page, "Flame graph");
    const width = async (/** @type {number} */ call) =>
      Number(await page.getAttribute(`[data-call="${call}"] rect`, "width"));
    assertSum((await width(4)) / (await width(0)), 2 / 18.5);
    await page.click('[data-call="4"]');
    await openTab(page, "Box plot");
    assert.deepEqual(await boxFigures(page), [1, 1, 0.5, 0, 0, 0.5, 0.5]);
    await page.dblclick('[data-call="4"]');
    assert.equal(await width(4), await width(0));
  }));

test("a call path has the efficiencies of a report with that focus", () =>
  inExplorer(["small"], async (page) => {
    await openTab(page, "Efficiencies");
    for (const [name, model] of /** @type {const} */ ([
      ["parallel", "standard"],
      ["solve", "additive"],
      ["main", "cube"],
      ["output", "multiplicative"],
    ])) {
      await rowNamed(page, "call", name).click();
      await choose(page, "Model", model);
      await assertEfficiencies(page, JSON.parse(popmeter("report", "--json", "--focus", name, "small")), model);
    }
    await rowNamed(page, "call", "[start-up]").click();
    assert.match(await page.innerText("#system-pane .canvas"), /outside the measured window/);
  }));

test("a difference has its trees, and no efficiencies", async () => {
  popmeter("diff", "-o", "less.cubex", "small", "slow");
  await withPage(context, ["less.cubex"], async (page) => {
    assert.ok((await assertTree(page, "call", tree("-m", "comp", "less.cubex"))).some(({ value }) => value !== 0));
    await openTab(page, "Overview");
    assert.match(await page.innerText("main"), /^No efficiencies/);
  });
  popmeter("diff", "-o", "more.cubex", "slow", "small");
  for (const file of ["less.cubex", "more.cubex"]) {
    await withPage(context, [file], async (page) => {
      const row = rowNamed(page, "call", "parallel");
      const isNegative = Number(await row.locator(".value").getAttribute("data-value")) < 0;
      const [red, , blue] =
        (await row.locator(".chip").evaluate((chip) => getComputedStyle(chip).backgroundColor))
          .match(/\d+/g)
          ?.map(Number) ?? [];
      assert.equal(blue > red, isNegative, file);
      await openTab(page, "Heat map");
      assert.deepEqual(await page.locator(".scale text").allTextContents(), ["-6.00 s", "6.00 s"]);
    });
  }
});

// cli/tests/html/browser.rs lists the real profiles that are present, and reports the others as skipped.
for (const file of (process.env.EXPLORER_TEST_SAMPLES ?? "").split(delimiter).filter(Boolean)) {
  test(`${basename(file)} is shown as the commands show it`, () =>
    withPage(context, [file], async (page) => {
      await choose(page, "Model", "cube");
      await assertEfficiencies(page, JSON.parse(popmeter("report", "--json", file)), "cube");
      await openTab(page, "Explorer");
      await atRoot(page, "call", "*");
      await assertTree(page, "call", tree("-m", "comp", file));
      await atRoot(page, "metric", "*");
      await assertTree(page, "metric", tree("--metrics", file));
      await page.keyboard.press("End");
      assert.match(await page.innerText("#about-metric"), /\.?\s+Hint \w/);
    }));
}
