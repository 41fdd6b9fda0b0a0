// The source view: the lines of one file, each with its useful time beside it.

/** @import { HotLine, SourceFile } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { card, html, menu, note, warnings } from "../base/dom.js";
import { count, percent, seconds } from "../base/format.js";

/** @param {string} path */
export function fileName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * The cell with a bar that is full for the `largest` value.
 * @param {number} value
 * @param {number} largest
 */
export function barCell(value, largest) {
  return html("td", { class: "bar" }, value > 0 && html("i", { style: `width: ${(100 * value) / largest}%` }));
}

/**
 * The rows of a file's table. A gap between two lines gets a row of its own.
 * @param {SourceFile} file
 * @param {number} chosen The number of the line to mark, or -1 for the hottest.
 */
function rows({ lines, text }, chosen) {
  /** @type {Map<number, HotLine>} */
  const sampled = new Map(lines.map((line) => [line.line, line]));
  const numbers = [...new Set([...sampled.keys(), ...Object.keys(text).map(Number)])].sort((a, b) => a - b);
  const marked = chosen > 0 ? numbers.find((number) => number >= chosen) : lines[0].line;
  const hasText = Object.keys(text).length > 0;
  return numbers.flatMap((number, at) => {
    const line = sampled.get(number);
    const tip = line && `${line.function}${line.library ? `, mostly in ${line.library}` : ""}`;
    const row = html(
      "tr",
      { class: number === marked && "chosen", "data-tip": tip },
      html("td", { class: "figure" }, line && seconds(line.time)),
      barCell(line?.time ?? 0, lines[0].time),
      html("td", { class: "figure optional" }, line && String(line.samples)),
      html("td", { class: "figure optional" }, line?.balance?.toFixed(2)),
      html("th", { scope: "row", class: "figure" }, String(number)),
      html("td", { class: hasText ? "code" : "named" }, hasText ? text[number] : tip),
    );
    const isAfterGap = hasText && at > 0 && numbers[at - 1] < number - 1;
    return isAfterGap ? [html("tr", { class: "gap" }, html("td", { colspan: 6 }, "⋯")), row] : [row];
  });
}

/**
 * @param {Context} context
 * @param {SourceFile[]} files
 * @param {number | null} coverage The share of the useful time that has a line.
 */
export function sourceView({ state, update }, files, coverage) {
  if (files.length === 0) return card("Source", note("No sample has a source line. Build the program with -g."));
  const file = files.find(({ path }) => path === state.file) ?? files[0];
  const hasText = Object.keys(file.text).length > 0;
  /** @type {[string, string][]} */
  const choices = files.map(({ path, lines }) => [
    path,
    `${fileName(path)} · ${seconds(lines.reduce((sum, { time }) => sum + time, 0))}`,
  ]);
  const head = (/** @type {string} */ text, classes = "figure") => html("th", { scope: "col", class: classes }, text);
  const heads = [head("Useful"), html("td"), head("Samples", "figure optional"), head("Balance", "figure optional")];
  return card(
    "Source",
    menu("File", choices, file.path, (file) => update({ file, line: -1 })),
    note(
      `${file.path}, with samples on ${count(file.lines.length, "line")}. `,
      `${percent(coverage ?? 0)} of all useful time has a source line. `,
      !hasText && "The text is not in this page: popmeter html --sources puts it in.",
    ),
    warnings(file.isNewer ? ["This file was changed after the run had started, so its lines may have moved."] : []),
    html(
      "div",
      { class: "source", tabindex: 0, role: "region", "aria-label": `The lines of ${fileName(file.path)}` },
      html(
        "table",
        {},
        html("thead", {}, html("tr", {}, heads, head("Line"), head(hasText ? "Text" : "Function", "named"))),
        html("tbody", {}, rows(file, state.line)),
      ),
    ),
  );
}
