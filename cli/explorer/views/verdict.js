// The verdict on a scaling table: the efficiencies that lose time, the one that loses most first.

/** @import { Loss, Table } from "../data/types.js" */
import { card, html, note } from "../base/dom.js";
import { efficiency, percent, seconds } from "../base/format.js";
import { shortPath } from "../base/names.js";

/** @param {string[]} texts */
function distinct(texts) {
  return [...new Set(texts)];
}

/**
 * What one efficiency loses.
 * @param {Table} table
 * @param {Loss[]} losses Its losses at each size, the largest first.
 */
function item({ checks }, [{ metric, name, size, value, lost, share, meaning, ...loss }, ...others]) {
  const failed = checks.find((check) => check.verdict === "fails" && check.metric === metric && check.size === size);
  const grown = loss.functions.at(0);
  const sentences = [
    `It is ${efficiency(value)} at ${size}: ${meaning}.`,
    loss.within_spread && "This may be chance, since the best of the repeats loses under 5%.",
    failed && `At this size, a value under ${efficiency(failed.threshold)} is a sign of ${failed.issue}.`,
    others.length > 0 && `It is ${others.map(({ value, size }) => `${efficiency(value)} at ${size}`).join(", ")}.`,
    grown &&
      `The computation has grown most in ${shortPath(grown.path)}, by ${seconds(grown.extra)} as a sum over all threads.`,
  ];
  const cost = `Costs ${seconds(lost)} per thread, ${percent(share)} of the runtime at ${size}`;
  return html(
    "li",
    {},
    html("h3", {}, html("span", {}, name), html("span", { class: "saving" }, cost)),
    html("p", {}, sentences.filter(Boolean).join(" ")),
    html("p", { class: "cure" }, html("strong", {}, "Cure "), loss.cure),
  );
}

/** @param {Table} table */
export function verdict(table) {
  const { losses, checks, healthy } = table;
  const items = distinct(losses.map(({ metric }) => metric)).map((metric) =>
    item(
      table,
      losses.filter((loss) => loss.metric === metric),
    ),
  );
  const none = healthy
    ? "Healthy: no efficiency in the table loses 5% or more."
    : "No efficiency that was measured loses 5% or more. That does not show that the program scales, as it takes " +
      "Global Efficiency at every size, and two sizes with different numbers of threads.";
  const unmeasured = checks.filter((check) => check.verdict === "not_measured");
  const remarks = distinct(unmeasured.map(({ cure }) => cure ?? "")).map((cure) => {
    const alike = unmeasured.filter((check) => (check.cure ?? "") === cure);
    const [names, sizes] = [alike.map(({ name }) => name), alike.map(({ size }) => size)].map(distinct);
    return note(`Not measured: ${names.join(", ")} at ${sizes.join(", ")}. ${cure}`);
  });
  return card(
    "Verdict",
    items.length > 0 ? html("ol", { class: "findings" }, items) : html("p", { class: "verdict" }, none),
    items.length > 1 && note("Losses may overlap, so savings do not add up."),
    remarks,
  );
}
