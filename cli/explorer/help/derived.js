// The help on a derived metric.

/** @import { Formula } from "../data/formula.js" */

/** @param {Formula | string} formula The formula, or a sentence on why this run cannot compute it. */
export function helpForFormula(formula) {
  if (typeof formula === "string") return { description: `Not available. ${formula}`, hint: "Derive it anew." };
  return {
    description: "A derived metric. In each row, every metric in it is summed first, and the formula applied then.",
    hint: "n/a is a division by zero. Sampled functions have no visits of their own.",
  };
}
