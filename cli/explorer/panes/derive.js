// The field in which the user writes the formula of a derived metric. It is not made anew when the page is drawn, so
// that what is being typed stays.

/** @import { MetricSelection } from "../data/metric-selection.js" */
/** @import { Context } from "../views/links.js" */
import { button, html } from "../base/dom.js";
import { parseFormula } from "../data/formula.js";

export class DeriveField {
  constructor() {
    const input = () => (this.error.textContent = "");
    const typing = { autocapitalize: "off", autocomplete: "off", spellcheck: "false" };
    this.field = html("input", { ...typing, placeholder: "comp / visits", "aria-label": "Formula", input });
    this.error = html("p", { class: "error", role: "alert" });
    this.remover = button("Remove", () => this.remove(), { title: "Remove the selected derived metric" });
    const title = "Add a metric from others' names, numbers, + - * / and brackets";
    const adder = button("Derive", () => this.add(), { title });
    this.element = html("span", { class: "derive" }, this.field, adder, this.remover, this.error);
    this.field.addEventListener("keydown", ({ key }) => key === "Enter" && this.add());
    /** @type {{context: Context, metrics: MetricSelection} | null} */
    this.shown = null;
  }

  /**
   * @param {Context} context
   * @param {MetricSelection} metrics
   */
  show(context, metrics) {
    this.shown = { context, metrics };
    this.remover.hidden = !metrics.isDerived;
  }

  /** The formulas that the page has now. */
  formulas() {
    return this.shown?.context.state.derived.split(";").filter(Boolean) ?? [];
  }

  /** Adds the formula in the field and selects it, or says what is wrong with it. */
  add() {
    if (!this.shown) return;
    const { run, update } = this.shown.context;
    const stored = run.description.metrics;
    const text = this.field.value.trim().replace(/\s+/g, " ");
    const formula = text ? parseFormula(text, stored) : "Write a formula first, such as comp / visits.";
    this.error.textContent = typeof formula === "string" ? formula : "";
    if (typeof formula === "string") return;
    const all = [...new Set([...this.formulas(), text])];
    this.field.value = "";
    update({ derived: all.join(";"), metric: [stored.length + all.indexOf(text)] });
  }

  /** Removes the selected formula. It goes back into the field, where it can be changed. */
  remove() {
    if (!this.shown) return;
    const { context, metrics } = this.shown;
    this.field.value = metrics.last.name;
    this.field.focus();
    context.update({
      derived: this.formulas()
        .filter((text) => text !== metrics.last.name)
        .join(";"),
      metric: null,
    });
  }
}
