// What each of the three panes hands to `Pane` for drawing. This module has only types, and is no part of the script.

/** @import { Child } from "../base/dom.js" */
/** @import { Mode } from "../data/modes.js" */
/** @import { Metric } from "../data/types.js" */
/** @import { Tree } from "./tree-view.js" */

/**
 * @typedef {object} Content
 * @property {[string, string][]} views The value and the label of each of the pane's tabs.
 * @property {string} view
 * @property {(view: string) => void} choose
 * @property {Mode[]} modes
 * @property {Pick<Tree, "forest" | "open" | "selected" | "name" | "title" | "remark" | "change" | "hide">} tree
 * @property {(id: number) => boolean} isHidden
 * @property {(id: number) => void} [unhide] Brings a hidden row back, and selects it.
 * @property {(id: number) => number} value The value that a row shows.
 * @property {(id: number) => number} weight What a row is sorted by, which does not change when it is expanded.
 * @property {(id: number) => Metric} metric
 * @property {number} total The value of the selected rows together.
 * @property {string} scope Says over which locations that value is summed.
 * @property {Child[]} [tools] Controls above the tree.
 * @property {Child} [remark] A note below the tree.
 * @property {string[]} [caption] The lines that are written above a chart when it is saved.
 * @property {(height: number, shown: Tree["shown"]) => Child[]} [picture] Draws a chart in place of the tree.
 */

export {};
