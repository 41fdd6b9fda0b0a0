// Tests the tabs Overview, Communication and Scaling against what `popmeter report` and `popmeter scaling` print.

/** @import { Report, Table } from "../../explorer/data/types.js" */
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { percent, seconds } from "../../explorer/base/format.js";
import { gradeOf } from "../../explorer/help/efficiencies.js";
import {
  assertEfficiencies,
  cellTips,
  choose,
  footer,
  launch,
  openTab,
  popmeter,
  rowNamed,
  save,
  selected,
  withPage,
} from "./support.js";

const { browser, context } = await launch();
after(() => browser.close());

/** @type {Report} */
const report = JSON.parse(popmeter("report", "--json", "small"));

/**
 * @param {import("playwright-core").Page} page
 * @param {string} selector
 */
function tips(page, selector) {
  return page.$$eval(selector, (elements) => elements.map((element) => element.getAttribute("data-tip")));
}

test("the overview has the report's figures in each model", () =>
  withPage(context, ["small"], async (page) => {
    await assertEfficiencies(page, report, "additive");
    for (const model of /** @type {const} */ (["standard", "multiplicative", "cube"])) {
      await choose(page, "Model", model);
      await assertEfficiencies(page, report, model);
    }
    assert.equal(await page.innerText("[data-key=parallel] .grade"), "poor");
    assert.deepEqual(await tips(page, ".bar"), [
      "Rank 0\nComputation: 3.00 s\nMPI: 2.00 s\nOpenMP: 500 ms\nIdle threads: 2.50 s",
      "Rank 1\nComputation: 5.50 s\nMPI: 500 ms\nOpenMP: 1.00 s\nIdle threads: 1.00 s",
    ]);
    const slices = report.over_time?.map(({ parallel }) => `Parallel Efficiency: ${parallel?.toFixed(3)}`);
    assert.deepEqual(
      (await tips(page, ".slice")).map((tip) => tip?.split("\n")[1]),
      slices,
    );
  }));

test("each time class has its own colour in the bars, in both themes and in a saved picture", () =>
  withPage(context, ["small"], async (page) => {
    const fills = () => page.$$eval(".bar:first-of-type rect", (all) => all.map((bar) => getComputedStyle(bar).fill));
    const light = ["rgb(36, 131, 189)", "rgb(230, 159, 0)", "rgb(204, 121, 167)", "rgb(194, 200, 212)"];
    assert.deepEqual(await fills(), light);
    await choose(page, "Theme", "dark");
    assert.deepEqual(await fills(), ["rgb(61, 149, 207)", light[1], light[2], "rgb(85, 94, 115)"]);
    const { text } = await save(page, "Time per rank");
    for (const colour of light) assert.ok(text.includes(`fill="${colour}"`), colour);
  }));

test("findings and waits lead to their places in the explorer", () =>
  withPage(context, ["small"], async (page) => {
    assert.deepEqual(
      await page.locator(".findings h3 a").allTextContents(),
      report.findings.map(({ title }) => title),
    );
    const at = report.findings.findIndex(({ call_paths }) => call_paths.length > 0);
    await page.locator(".findings h3 a").nth(at).click();
    await page.waitForSelector(".explorer");
    assert.deepEqual(await selected(page, "call"), report.findings[at].call_paths[0].path.slice(-1));
    await page.goBack();
    await page.click(".wait path");
    await page.waitForSelector(".explorer");
    const places = await Promise.all(["metric", "call", "system"].map((pane) => selected(page, pane)));
    assert.deepEqual(places, [["mpi_latesender"], ["MPI_Recv"], ["MPI Rank 0"]]);
    assert.equal(await footer(page, "system"), "3.00 s, 100.0% of the root");
    assert.match(
      await page.innerText("#about-metric"),
      /A receive waits for its send to start\.\s+Hint The sender is late/,
    );

    await openTab(page, "Communication");
    const pair =
      "Messages of rank 0 to rank 1: 5\nBytes of rank 0 to rank 1: 40.0 B\nWaiting of rank 0 for rank 1: 3.00 s";
    assert.deepEqual(await cellTips(page, 2, 2), ["", pair, "", ""]);
  }));

test("a cause of waiting leads to its delay cost", () =>
  withPage(context, ["--model", "standard", "serialised"], async (page) => {
    /** @type {Report} */
    const { findings } = JSON.parse(popmeter("report", "--json", "serialised"));
    const at = findings.findIndex(({ pattern }) => pattern === "serialisation");
    const item = page.locator(".findings > li").nth(at);
    assert.ok((await item.locator(".evidence").innerText()).startsWith(findings[at].evidence));
    // The 3 s of `solve` itself and the 1 s of its callee are divided by two ranks.
    assert.equal(await item.locator(".paths .figure").first().innerText(), "2.00 s");
    await item.locator(".paths a").first().click();
    await page.waitForSelector(".explorer");
    assert.deepEqual([await selected(page, "metric"), await selected(page, "call")], [["delay"], ["solve"]]);
    assert.equal(await footer(page, "call"), "4.00 s, 100.0% of the root");
  }));

test("runs of one size open on the overview", () =>
  withPage(context, ["small", "slow"], async (page) => {
    assert.deepEqual(await page.locator("nav [role=tab]").allTextContents(), [
      "Overview",
      "Explorer",
      "Communication",
      "Scaling",
    ]);
    assert.equal(await page.innerText("nav [aria-selected=true]"), "Overview");
  }));

test("what was not measured is said to be missing", () =>
  withPage(context, ["unreplayed"], async (page) => {
    await assertEfficiencies(page, JSON.parse(popmeter("report", "--json", "unreplayed")), "additive");
    assert.equal(await page.innerText("[data-key=process_transfer] .figure"), "not available");
    await openTab(page, "Communication");
    assert.match(await page.innerText("main"), /Not available.*POPMETER_REPLAY=on/);
  }));

test("several runs give the scaling table, and plots that can be saved", () => {
  const words = ["--weak", "small", "slow", "wide"];
  return withPage(context, words, async (page) => {
    await choose(page, "Model", "standard");
    /** @type {Table} */
    const table = JSON.parse(popmeter("scaling", "--json", "--model", "standard", ...words));
    const rows = table.rows.filter(({ unit }) => unit === "efficiency");
    for (const { key, cells } of rows) {
      const shown = await page.$$eval(`[data-key=${key}] td`, (all) =>
        all.map((cell) => [cell.firstChild?.textContent, cell.className]),
      );
      assert.deepEqual(
        shown,
        cells.map((cell) => (cell ? [cell.value.toFixed(3), cell.grade] : ["n/a", "missing"])),
        key,
      );
      // The thresholds by which the page colours single runs must agree with the grades in the command's table.
      for (const cell of cells) if (cell) assert.equal(gradeOf(cell.value), cell.grade);
    }
    assert.equal(
      await page.locator(".multiples figure").count(),
      rows.filter(({ cells }) => cells.some(Boolean)).length,
    );

    assert.ok(table.losses.length > 1);
    assert.deepEqual(await page.locator(".findings h3 > :first-child").allTextContents(), [
      ...new Set(table.losses.map(({ name }) => name)),
    ]);

    await choose(page, "Theme", "dark");
    const { name, text: saved } = await save(page, "Speed-up");
    assert.equal(name, "speed-up.svg");
    assert.match(saved, /^<svg xmlns="http:\/\/www.w3.org\/2000\/svg".*stroke="rgb\(0, 114, 178\)"/);
    assert.doesNotMatch(saved, /var\(|class=/);
    assert.match(saved, /rotate\(-90\)[^>]*>Speed-up<.*>Ranks × threads</);
    const { text: factor } = await save(page, "Parallel Efficiency");
    assert.match(factor, /rotate\(-90\)[^>]*>Efficiency<.*>POP's threshold, 0.8</);

    await page.emulateMedia({ media: "print" });
    assert.equal(await page.$eval("h1", (title) => getComputedStyle(title).color), "rgb(27, 33, 48)");
    assert.equal(await page.isVisible("nav"), false);
    await page.emulateMedia({ media: "screen" });
    await page.click(".scaling thead a");
    await page.waitForSelector(".efficiencies");
    await assertEfficiencies(page, report, "standard");
    assert.match(JSON.stringify(report.unchecked), /popmeter scaling/);
    assert.doesNotMatch((await page.textContent("[aria-label=Findings]")) ?? "", /popmeter scaling/);
  });
});

test("lists tell call paths apart, keep their functions, and say what their times are", () =>
  withPage(context, ["branched"], async (page) => {
    const list = page.locator('[aria-label="Most time in MPI"]');
    assert.deepEqual(await list.locator("a").allTextContents(), [
      "… › solve › MPI_Recv",
      "… › app::waxpby (double) › Exchanger::halo › MPI_Allreduce",
      "… › app::waxpby (float) › Exchanger::halo › MPI_Allreduce",
      "… › dot › Exchanger::halo › MPI_Allreduce",
    ]);
    assert.equal(await list.locator(".note").innerText(), "Times are sums over all 4 threads.");
    await list.evaluate((card) => (card.style.maxWidth = "220px"));
    assert.ok(
      await list.evaluate((card) =>
        [...card.querySelectorAll("a")].every((link) => link.scrollWidth <= link.clientWidth),
      ),
    );
    const savings = await page.locator(".saving").allTextContents();
    assert.ok(savings.length > 1);
    for (const text of savings) assert.match(text, /^Costs up to [\d.]+ m?s, [\d.]+% of the runtime$/);
    assert.match(await page.innerText("[aria-label=Findings]"), /not sums over threads.*savings do not add up/);

    // This run has only collectives, so only the waiting has pairs.
    await openTab(page, "Communication");
    assert.equal(await page.innerText(".total"), "1.50 s summed over all pairs");
    await openTab(page, "Bytes");
    assert.match(await page.innerText(".total"), /^No bytes were sent from point to point/);
  }));

test("a focus narrows the overview and the scaling table as it does the commands, and leaves the trees whole", () => {
  const focus = ["--focus", "main/sol*", "--focus", "MPI_Init"];
  return withPage(context, [...focus, "small", "slow"], async (page) => {
    await assertEfficiencies(page, JSON.parse(popmeter("report", "--json", ...focus, "small")), "additive");
    assert.match(await page.innerText(".focus"), /^Focus: main\/sol\*, MPI_Init\./);
    // The second of `output` is left out, and that of start-up counts.
    assert.equal(
      (await tips(page, ".bar"))[0],
      "Rank 0\nComputation: 2.50 s\nMPI: 2.50 s\nOpenMP: 500 ms\nIdle threads: 2.50 s",
    );
    await openTab(page, "Scaling");
    /** @type {Table} */
    const { rows } = JSON.parse(popmeter("scaling", "--json", ...focus, "small", "slow"));
    const parallel = rows.find(({ key }) => key === "parallel")?.cells[0]?.value.toFixed(3);
    assert.equal(await page.$eval("[data-key=parallel] td", (cell) => cell.firstChild?.textContent), parallel);
    await openTab(page, "Explorer");
    assert.deepEqual(await selected(page, "call"), ["solve"]);
    assert.equal(await rowNamed(page, "call", "output").locator(".value").innerText(), "2.00 s");
  });
});

test("the overview has the budget, MPI's functions, and where and when each loss arises", () =>
  withPage(context, ["branched", "shifted"], async (page) => {
    /** @type {Report} */
    const { budget, findings } = JSON.parse(popmeter("report", "--json", "branched"));
    const cells = (/** @type {string} */ selector) =>
      page.$$eval(selector, (rows) =>
        rows.map((row) => [...row.children].map((cell) => cell.textContent).filter(Boolean)),
      );
    // Four threads are held for 15.5 s.
    assert.deepEqual(await cells(".budget tr"), [
      ...budget.map(({ title, time }) => [title, seconds(time), percent(time / 62)]),
      ["All time", "62.0 s", "100.0%"],
    ]);
    assert.equal(await page.innerText(".efficiencies [data-key=io] .figure"), "0.935");
    assert.deepEqual(await cells(".functions tbody tr"), [
      ["MPI_Allreduce", "7.50 s", "12.1%", "0 s", "24", "0", "none"],
      ["MPI_Recv", "5.00 s", "8.1%", "3.00 s", "10", "40.0 kB", "4 KiB to under 32 KiB (80.0%)"],
    ]);
    assert.deepEqual(await tips(page, "td.sizes[data-tip]"), [
      "8 to 63 B: 2 messages\n4 KiB to under 32 KiB: 8 messages",
    ]);
    const details = await page.locator(".evidence").allTextContents();
    const of = (/** @type {string} */ wanted) => details[findings.findIndex(({ pattern }) => pattern === wanted)];
    assert.match(of("load_imbalance"), /^The busiest rank .* It arises on rank 1, from 0 s to 7.00 s\./);
    assert.match(of("io_bound"), /It arises on all ranks/);

    await openTab(page, "Scaling");
    assert.equal(await page.$eval("[data-key=io] td", (cell) => cell.firstChild?.textContent), "0.935");
    await openTab(page, "Overview");
    await page.click(".functions >> text=MPI_Allreduce");
    await page.waitForSelector(".explorer");
    assert.deepEqual(await selected(page, "call"), Array(3).fill("MPI_Allreduce"));
    assert.equal(await footer(page, "call"), "7.50 s, 51.7% of the root");
  }));
