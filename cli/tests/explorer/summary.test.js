// Tests a page whose locations were summarised to fit --max-size against one that has them all.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { after, test } from "node:test";
import { assertSum, assertTree, atRoot, boxFigures, launch, openTab, rows, tree, visit, withPage } from "./support.js";

const { browser, context } = await launch();
after(() => browser.close());

test("a summary keeps totals and extremes exact, and says what it is", async () => {
  // These select two subtrees, the exclusive value of a metric in a single call path, and a region.
  const views = [
    "call=0&callOpen=&metric=1",
    "call=5&callOpen=0,3&metric=0&metricOpen=",
    "call=8&callOpen=0,3,5&metric=2&metricOpen=0,2",
    "callView=flat&region=9&metric=1",
  ];
  const figures = async (/** @type {Page} */ page) => {
    const all = [];
    for (const view of views.flatMap((view) => [view, `${view}&visitors=true`])) {
      await show(page, `${view}&systemView=box`);
      all.push({ values: await boxFigures(page), places: await page.locator(".spread .note").allTextContents() });
    }
    return all;
  };
  const show = (/** @type {Page} */ page, /** @type {string} */ view) => visit(page, `tab=explorer&${view}`);
  /** @type {Awaited<ReturnType<typeof figures>>} */
  let exact = [];
  await withPage(context, ["wide"], async (page) => {
    await openTab(page, "Explorer");
    assert.equal(await page.locator("text=Summarised").count(), 0);
    exact = await figures(page);
    assert.deepEqual(
      exact.slice(-2).map(({ places }) => places[5]),
      ["over 2,000 locations", "over 1,000 locations"],
    );
  });
  await withPage(context, ["--max-size", "1", "wide"], async (page, file) => {
    assert.ok(statSync(file).size <= 1e6);
    await openTab(page, "Explorer");
    await assertTree(page, "metric", tree("--metrics", "wide"));
    await assertTree(page, "call", tree("-m", "comp", "wide"));
    await show(page, "call=5&callOpen=0,3&systemOpen=0");
    assert.match(
      await page.innerText("#system-pane .remark"),
      /^Summarised: 2,000 locations in \d+ groups.* range from/,
    );
    const hosts = tree("-m", "comp", "--system", "-f", "solve", "wide").filter(({ depth }) => depth === 1);
    const shown = (await rows(page, "system")).slice(1);
    assert.equal(shown.length, 10);
    shown.forEach(({ name, value }, at) => assertSum(value, hosts[at].inclusive, name));
    (await figures(page)).forEach(({ values, places }, view) => {
      assert.deepEqual([values.length, places], [7, exact[view].places]);
      values.forEach((value, at) => assertSum(value, exact[view].values[at], `figure ${at} of view ${view}`));
    });
    await show(page, "call=4,5&callOpen=0,3&systemView=box");
    assert.match(await page.innerText("#system-pane .canvas"), /known only for one metric at one call path/);

    // A formula is applied to the exact sums of each host. Its extremes over single threads are not in the page.
    const ratio = `derived=comp/time&metric=${tree("--metrics", "wide").length}`;
    await show(page, `${ratio}&call=5&callOpen=0,3&systemOpen=0`);
    const times = tree("-m", "time", "--system", "-f", "solve", "wide").filter(({ depth }) => depth === 1);
    const ratios = (await rows(page, "system")).slice(1);
    times.forEach(({ inclusive }, at) => assertSum(ratios[at].value, hosts[at].inclusive / inclusive));
    assert.match(await page.innerText("#system-pane .remark"), /extremes of a derived metric are not known/);

    // For the whole call tree, the page has each location's value. The system tree is then long, and must scroll to the
    // row that the keys select.
    await show(page, "call=0&callOpen=");
    assert.equal(await page.locator("text=Summarised").count(), 0);
    await atRoot(page, "system", "*");
    await page.keyboard.press("End");
    const last = (await rows(page, "system")).at(-1);
    assert.deepEqual([last?.name, last?.isSelected], ["OMP thread 1", true]);
    assertSum(last?.value ?? NaN, tree("-m", "comp", "--system", "wide").at(-1)?.inclusive ?? NaN);
  });
});
