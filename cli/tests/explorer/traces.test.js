// The timeline and the predictions of the run in cli/tests/traced: in the page, and in Perfetto.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { openInPerfetto } from "./perfetto.js";
import { launch, openTab, popmeter, withPage } from "./support.js";

const { browser, context } = await launch();
after(() => browser.close());

test("Perfetto reads the timeline without a complaint, and has the arrow of every message", async () => {
  popmeter("timeline", "--from", "0", "-o", "traced.pftrace", "traced");
  const query = await openInPerfetto("traced.pftrace");
  assert.deepEqual(query("select name a, value b, 0 c from stats where severity != 'info' and value > 0"), []);
  assert.deepEqual(query("select count(*) a, 0 b, 0 c from slice where dur < 0"), [[0, 0, 0]]);
  // Rank 0's receives begin before rank 1 sends.
  const flows = `select sent.process_name a, sent.name || ' to ' || got.name b, count(*) || ', late: ' || sum(got.ts < sent.ts) c
    from flow join named sent on slice_out = sent.id join slice arrival on slice_in = arrival.id
    join named got on arrival.parent_id = got.id group by a, b`;
  const named = `with named as (select slice.*, process.name process_name from slice
    join thread_track on track_id = thread_track.id join thread using (utid) join process using (upid))`;
  assert.deepEqual(query(`${named} ${flows}`), [
    ["changes, rank 0", "MPI_Isend to MPI_Waitall", "20, late: 0"],
    ["changes, rank 1", "MPI_Isend to MPI_Waitall", "20, late: 20"],
  ]);
  const waits = `select name a, extract_arg(arg_set_id, 'debug.detail') b, count(*) c from slice
    where category = 'wait' and dur > 5e6 group by a, b`;
  assert.deepEqual(query(waits), [
    ["Late Sender: rank 1", "Waiting for rank 1, which came from assemble to MPI_Isend", 20],
    ["Wait at OpenMP Barrier: thread 1", "Waiting for thread 1, which came from solve to the end of the region", 40],
  ]);
});

test("each of the longest waits leads to its excerpt, which has its messages and the critical path", async () => {
  await withPage(context, ["traced"], async (page) => {
    assert.match(await page.innerText(".findings"), /Predicted from the trace: if that work is spread evenly/);
    const links = await page.$$eval(".wait", (marks) => marks.map((mark) => mark.closest("a")?.getAttribute("href")));
    assert.ok(links.length >= 5 && new Set(links).size === links.length, String(links));
    assert.ok(links.every((link) => link?.includes("tab=timeline")));
    await openTab(page, "Timeline");
    assert.match(await page.innerText("[aria-label=Wait] option"), /Late Sender, rank 0 for rank 1/);
    const counts = () => Promise.all([".track", ".chosen", ".message"].map((part) => page.locator(part).count()));
    while (await page.isEnabled("text=Zoom out")) await page.click("text=Zoom out");
    assert.deepEqual(await counts(), [4, 1, 40]);
    assert.ok(((await page.getAttribute(".critical", "d")) ?? "").split("L").length >= 40);
    await page.click("text=Zoom in");
    assert.ok(Math.abs((await counts())[2] - 20) <= 2);
  });
});

test("the page predicts what the command does", async () => {
  const { functions } = JSON.parse(popmeter("whatif", "--json", "traced"));
  await withPage(context, ["traced"], async (page) => {
    await openTab(page, "Predictions");
    const first = await page.locator(".functions tbody tr").first().locator("th, td").allTextContents();
    assert.deepEqual(first.slice(0, 2), ["solve", `${Math.round(functions[0].gain * 1000)} ms`]);
    const dots = (/** @type {string} */ chart) => page.locator(`svg[aria-label="${chart}"] circle`).count();
    assert.deepEqual([await dots("Gain against speed-up"), await dots("Runtime against latency")], [14, 7]);
  });
  await withPage(context, ["small"], async (page) => {
    assert.equal(await page.locator("[role=tab]:is([data-control=Timeline], [data-control=Predictions])").count(), 0);
  });
});
