// The field "Hide below", which folds small call paths into their callers. It is not made anew when the page is drawn,
// so it can act on every key without losing the caret.

/** @import { Update } from "../base/state.js" */
import { html } from "../base/dom.js";

export class Threshold {
  /** @param {Update} update */
  constructor(update) {
    const input = () => update({ below: this.percent() });
    const limits = { type: "number", min: 0, max: 100, step: "any" };
    this.field = html("input", { ...limits, placeholder: "0", "data-control": "below", input });
    const title = "What has less of the selected metric is folded into its caller";
    this.element = html("label", { title }, "Hide below", this.field, "%");
  }

  /** @returns {number} */
  percent() {
    return Math.max(0, Math.min(100, this.field.valueAsNumber || 0));
  }

  /**
   * Shows `percent`, unless the field has that value already. Text that is still being typed, such as `0.`, then stays.
   * @param {number} percent
   */
  set(percent) {
    if (percent !== this.percent()) this.field.value = percent ? String(percent) : "";
  }
}
