// Tests the tab Computation: the source view with and without its text, the loops, and the roofline.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { after, test } from "node:test";
import { launch, openTab, withPage } from "./support.js";

const { browser, context } = await launch();
after(() => browser.close());

/** @param {Page} page */
function sourceRows(page) {
  return page.$$eval(".source tbody tr", (rows) =>
    rows.map((row) => [...row.children].map((cell) => cell.textContent)),
  );
}

test("a page has the times of lines, and their text only if it is asked for", async () => {
  const lines = Array.from({ length: 60 }, (_, at) => `line ${at + 1} <b>&amp;</script>`);
  mkdirSync("moved/src", { recursive: true });
  writeFileSync("moved/src/solver.c", `\ufeff${lines.join("\r\n")}`);
  await withPage(context, ["sampled"], async (page) => {
    await openTab(page, "Computation");
    assert.deepEqual(await sourceRows(page), [
      ["15.0 s", "", "1500", "0.75", "3", "solve"],
      ["2.00 s", "", "200", "1.00", "30", "output"],
    ]);
  });
  await withPage(context, ["--source-dir", "moved", "sampled"], async (page) => {
    await openTab(page, "Computation");
    const texts = (await sourceRows(page)).map((cells) => cells.at(-1));
    assert.deepEqual(texts, [...lines.slice(0, 11), "⋯", ...lines.slice(21, 38)]);
    await page.click("text=solver.c:2");
    assert.equal(await page.innerText(".source .chosen th"), "2");
  });
});

test("the roofline has each hot function, and a roof once peaks are stored", async () => {
  process.env.XDG_DATA_HOME = resolve("data");
  const chart = 'svg[aria-label="Roofline"]';
  await withPage(context, ["--focus", "main", "sampled"], async (page) => {
    await openTab(page, "Computation");
    const tip = await page.getAttribute(`${chart} circle`, "data-tip");
    assert.equal(tip, "parallel: 17.1 Gflop/s at 0.50 flop/B, for 15.0 s");
    assert.equal(await page.locator(`${chart} .series`).count(), 0);
  });
  const peaks = {
    processor: "Test CPU",
    cpus: 4,
    cores: 4,
    vector_bits: 256,
    flops: 2e11,
    memory_bandwidth: 5e10,
    domains: [],
  };
  mkdirSync("data/popmeter/peaks", { recursive: true });
  writeFileSync("data/popmeter/peaks/Test_CPU_4.json", JSON.stringify(peaks));
  await withPage(context, ["--focus", "solve", "sampled"], async (page) => {
    await openTab(page, "Computation");
    assert.match((await page.textContent(chart)) ?? "", /50.0 GB\/s, 200 Gflop\/s/);
  });
});

test("a profile without lines has no such tab", () =>
  withPage(context, ["small"], async (page) =>
    assert.equal(await page.locator("[data-control=Computation]").count(), 0),
  ));
