// The left pane: the metric tree.

/** @import { Mode } from "../data/modes.js" */
/** @import { MetricSelection } from "../data/metric-selection.js" */
/** @import { Context } from "../views/links.js" */
/** @import { Content } from "./types.js" */
import { note } from "../base/dom.js";
import { scopeOf } from "./footer.js";

/**
 * @param {Context} context
 * @param {MetricSelection} metrics
 * @param {Mode[]} modes
 * @returns {Content}
 */
export function metricContent({ run, update }, metrics, modes) {
  return {
    views: [["tree", "Metrics"]],
    view: "tree",
    choose: () => {},
    modes,
    tree: {
      forest: run.metricTree,
      open: metrics.open,
      selected: metrics.ids,
      name: (id) => run.metrics[id].title,
      title: (id) => run.metrics[id].name,
      remark: () => "",
      change: ({ selected = metrics.ids, open = [...metrics.open] }) => update({ metric: selected, metricOpen: open }),
    },
    isHidden: () => false,
    value: (id) => metrics.value(id),
    weight: (id) => run.totals[id] ?? 0,
    metric: (id) => run.metrics[id],
    total: metrics.total,
    scope: scopeOf(metrics),
    remark:
      metrics.hasRefused &&
      note("Only parts of one metric add up, so the last choice stands alone. To combine others, derive a metric."),
  };
}
