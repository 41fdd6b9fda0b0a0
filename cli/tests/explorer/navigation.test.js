// Tests getting around the page: with the browser's history, with the keyboard, and on a phone.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { choose, launch, openTab, rowNamed, selected, visit, withPage } from "./support.js";

const { browser, context } = await launch();
const phone = await browser.newContext({ viewport: { width: 390, height: 760 }, hasTouch: true, isMobile: true });
after(() => browser.close());

/** @param {Page} page */
function tooltip(page) {
  return page.innerText(".tooltip:visible");
}

test("Back returns to the scroll position, and keeps the theme and the model", () =>
  withPage(context, ["branched"], async (page) => {
    const link = page.locator(".lists a").last();
    await link.scrollIntoViewIfNeeded();
    const scrolled = await page.evaluate(() => scrollY);
    assert.ok(scrolled > 100);
    await link.click();
    await page.waitForSelector(".explorer");
    await choose(page, "Theme", "dark");
    await page.goBack();
    await page.waitForSelector(".lists");
    assert.deepEqual(await page.evaluate(() => [scrollY, document.documentElement.dataset.theme]), [scrolled, "dark"]);
    await choose(page, "Model", "cube");
    await page.goForward();
    await page.waitForSelector(".explorer");
    assert.equal(await page.inputValue("[aria-label=Model]"), "cube");
    assert.match(page.url(), /model=cube&theme=dark/);

    // Alt with an arrow belongs to the browser, whichever control has the focus.
    await openTab(page, "Flame graph");
    const address = page.url();
    for (const selector of ["nav [aria-selected=true]", "[role=separator]", "#metric-pane [role=tree]", ".frame"]) {
      const isLeftAlone = await page.$eval(selector, (control) =>
        control.dispatchEvent(
          new KeyboardEvent("keydown", { key: "ArrowLeft", altKey: true, bubbles: true, cancelable: true }),
        ),
      );
      assert.deepEqual([isLeftAlone, page.url()], [true, address], selector);
    }
  }));

test("the keyboard reaches bars, slices, cells and frames", () =>
  withPage(context, ["branched"], async (page) => {
    /** Goes to a chart from the button after it, presses keys there, and gives the tooltip. */
    const reach = async (/** @type {string} */ chart, /** @type {string[]} */ ...keys) => {
      await page.focus(`[aria-label="Save ${chart} as SVG"]`);
      for (const key of ["Shift+Tab", ...keys]) await page.keyboard.press(key);
      return tooltip(page);
    };
    assert.match(await reach("Time per rank", "ArrowDown"), /^Rank 1\nComputation/);
    assert.match(await reach("Efficiency over time", "Shift+Tab"), /^0 s to .*\nParallel Efficiency/);
    await openTab(page, "Communication");
    assert.match(await reach("Waiting between ranks"), /Waiting of rank 0 for rank 1: 1.50 s/);
    await visit(page, "tab=explorer&callView=flame&systemView=heat");
    assert.equal(await reach("Heat map", "ArrowUp", "ArrowRight"), "MPI Rank 0, OMP thread 1\n2.00 s");
    assert.match(await reach("Flame graph", "ArrowUp", "ArrowRight", "Enter"), /^void app::cg_solve/);
    assert.match((await page.getAttribute(".frame.selected:focus", "aria-label")) ?? "", /^void app::cg_solve/);
  }));

/**
 * Asserts that nothing is wider than the window, and that no chart's text has been shrunk or lies outside its chart.
 * @param {Page} page
 */
async function assertFits(page) {
  const faults = await page.evaluate(() => {
    const box = (/** @type {Element} */ element) => element.getBoundingClientRect();
    const wide = [...document.querySelectorAll("html, nav, .card, .pane")].filter(
      (part) => part.scrollWidth > part.clientWidth + 1 || box(part).right > 390,
    );
    const texts = [...document.querySelectorAll("svg text")].filter((text) => {
      const chart = /** @type {SVGSVGElement} */ (text.closest("svg"));
      const isShrunk = box(chart).width < 0.99 * chart.viewBox.baseVal.width;
      return chart.checkVisibility() && (isShrunk || box(text).right > box(chart).right + 1);
    });
    return [...wide, ...texts].map((part) => `${part.tagName} ${part.textContent?.slice(0, 40)}`);
  });
  assert.deepEqual(faults, []);
}

test("a phone shows one pane with its names, readable charts, and tooltips at a tap", () =>
  withPage(phone, ["--weak", "branched", "wide"], async (page) => {
    await assertFits(page);
    // The names of a table's rows stay in sight however far it is scrolled.
    const [scrolled, moved] = await page.$eval(".scaling", (table) => {
      const left = () => table.querySelector("tbody th")?.getBoundingClientRect().left ?? NaN;
      const [frame, before] = [/** @type {HTMLElement} */ (table.parentElement), left()];
      table.style.minWidth = "900px";
      frame.scrollLeft = 300;
      return [frame.scrollLeft, left() - before];
    });
    assert.ok(scrolled === 300 && Math.abs(moved) <= 2, `the names have moved by ${moved} px`);
    for (const view of [
      "tab=overview",
      "tab=explorer&pane=system&systemView=heat",
      "run=0&tab=communication",
      "run=0&tab=overview",
    ]) {
      await visit(page, view);
      await assertFits(page);
    }
    await page.locator(".bar").first().tap();
    assert.match(await tooltip(page), /^Rank 0\nComputation/);
    await openTab(page, "Communication");
    await page.tap(".cells text");
    assert.match(await tooltip(page), /^Messages of rank 0 to rank 1/);

    await openTab(page, "Explorer");
    await page.tap(".switcher >> text=Metric");
    await rowNamed(page, "metric", "popmeter_page_faults").tap();
    await page.tap(".switcher >> text=Call path");
    assert.equal(await page.locator(".pane:visible").count(), 1);
    assert.deepEqual(await selected(page, "call"), ["kernel"]);
    const name = await rowNamed(page, "call", "kernel").locator(".name").boundingBox();
    assert.ok(name && name.x + name.width < 390 && name.y < 760, "a name at depth 22 is in sight");
    await assertFits(page);
  }));
