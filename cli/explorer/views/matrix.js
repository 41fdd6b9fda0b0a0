// The tab Communication: the rank-to-rank matrix of messages, bytes or waiting time.

/** @import { Context } from "./links.js" */
import { card, html, note, tabs } from "../base/dom.js";
import { amount, briefAmount } from "../base/format.js";
import { cellGrid } from "../charts/grid.js";

/** What the matrix can show, in the order of the three values in each of its cells. */
const MEASURES = [
  { name: "Messages", unit: "occ", rows: "Sender", columns: "Receiver", verb: "to" },
  { name: "Bytes", unit: "bytes", rows: "Sender", columns: "Receiver", verb: "to" },
  { name: "Waiting", unit: "sec", rows: "Waiting rank", columns: "Rank waited for", verb: "for" },
];
/** What is said in place of a measure that is zero for all pairs. */
const NOTHING = [
  "No point-to-point message was sent. Collective calls have no pairs: the overview lists them.",
  "No bytes were sent from point to point. Collective calls have no pairs: the overview lists them.",
  "No rank was found to wait for another.",
];
/** The tab opens with the first of these measures that has any values. */
const PREFERRED = [1, 0, 2];

/** @param {Context} context */
export function communication({ index, run, state, update }) {
  const { matrix, measured } = run.description;
  if (!matrix) {
    const cure = measured?.report.measured_by
      ? "Only popmeter's own profiles say who has talked to whom."
      : "It comes from popmeter's replay of a run with MPI: measure with POPMETER_REPLAY=on.";
    return [card("Communication matrix", note(`Not available. ${cure}`))];
  }
  const { ranks, block, largest } = matrix;
  const measure = state.pairs in MEASURES ? state.pairs : (PREFERRED.find((at) => largest[at][0] > 0) ?? 1);
  const { name, unit, rows, columns, verb } = MEASURES[measure];
  const cells = matrix.cells
    .map(([row, column, sums]) => ({ row, column, sums, value: sums[measure] }))
    .filter(({ value }) => value > 0);
  const axis = (/** @type {string} */ title) => ({
    title,
    length: Math.ceil(ranks / block),
    name: (/** @type {number} */ at) => String(at * block),
  });
  const who = (/** @type {number} */ at) =>
    block > 1 ? `ranks ${at * block}–${Math.min(ranks, (at + 1) * block) - 1}` : `rank ${at}`;
  const picture =
    cells.length > 0 &&
    cellGrid({
      name: `${name} between ranks`,
      cells,
      rows: axis(rows),
      columns: axis(columns),
      range: [0, cells.reduce((most, { value }) => Math.max(most, value), 0)],
      format: (value) => briefAmount(value, unit),
      tip: ({ row, column, sums }) =>
        MEASURES.map(
          (of, at) => `${of.name} of ${who(row)} ${of.verb} ${who(column)}: ${amount(sums[at], of.unit)}`,
        ).join("\n"),
    });
  const [most, rank, partner] = largest[measure];
  const total = cells.reduce((sum, { value }) => sum + value, 0);
  const facts = html(
    "div",
    {},
    tabs(
      "Measure",
      MEASURES.map((of, at) => [String(at), of.name]),
      String(measure),
      (at) => update({ pairs: Number(at) }),
    ),
    html(
      "p",
      { class: "total" },
      total > 0 ? [html("strong", {}, amount(total, unit)), " summed over all pairs"] : NOTHING[measure],
    ),
    most > 0 && html("p", {}, `Largest: ${amount(most, unit)}, rank ${rank} ${verb} rank ${partner}.`),
    note("Messages and bytes are those of point-to-point calls. Waiting is charged to the rank that was waited for."),
    index.focus.length > 0 && note("The matrix is of the whole run, and not only of the page's focus."),
    total > 0 &&
      note(
        measure === 2
          ? "A full column is a rank that holds up many others."
          : "Cells near the diagonal are neighbours in rank, which usually share a node.",
      ),
    block > 1 && note(`Each cell is the sum over ${block} × ${block} ranks. The total and the largest pair are exact.`),
  );
  return [card("Communication matrix", html("div", { class: "matrix" }, facts, picture))];
}
