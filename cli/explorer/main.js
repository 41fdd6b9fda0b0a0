// The explorer: the script of the page that `popmeter html` writes. This module starts it, and draws the page again
// whenever its state changes.
//
// All that the user chooses is in one state object, which is mirrored in the URL's fragment. A control calls `update`
// with its changes, and the tab is then drawn from the new state. Each folder imports only from those listed before it:
//
// - base/ has the state, and helpers for elements, numbers, names and colours.
// - data/ unpacks the runs, and sums their values for a selection. Start at data/types.js.
// - help/ has the texts that explain metrics and efficiencies.
// - charts/ draws the SVG charts.
// - views/ has the header and the tabs Overview, Computation, Communication, Timeline, Predictions and Scaling.
// - panes/ is the tab Explorer, with Cube's three coupled trees.
//
// A new module must be listed in cli/commands/src/html/page/script.rs, which joins them all into one script.

/** @import { Child } from "./base/dom.js" */
/** @import { State } from "./base/state.js" */
/** @import { Index } from "./data/types.js" */
/** @import { Context } from "./views/links.js" */
import { defineShades } from "./base/colours.js";
import { html, refill, refillFor, warnings } from "./base/dom.js";
import { PageHistory } from "./base/history.js";
import { validChoice } from "./base/state.js";
import { installTooltip } from "./base/tooltip.js";
import { refillWithCharts } from "./charts/figure.js";
import { readJson } from "./data/blocks.js";
import { carriedOver } from "./data/carry.js";
import { Run } from "./data/run.js";
import { Explorer } from "./panes/explorer.js";
import { computation, hasComputation } from "./views/computation.js";
import { timelineTab } from "./views/excerpt.js";
import { header } from "./views/header.js";
import { communication } from "./views/matrix.js";
import { overview } from "./views/overview.js";
import { predictionsTab } from "./views/predictions.js";
import { scaling } from "./views/scaling.js";
import { MODELS } from "./help/efficiencies.js";

/** @type {Record<string, ((context: Context) => Child[]) | undefined>} The tabs that show one run. */
const VIEWS = { overview, computation, communication, timeline: timelineTab, predictions: predictionsTab };

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/**
 * Replaces the page's content by a message on what has gone wrong.
 * @param {unknown} error
 */
function fail(error) {
  const cure = "If the file is a copy, copy it again. It needs a browser from mid-2023 or later.";
  refill(main, warnings([`This page cannot be shown (${error}). ${cure}`]));
  main.setAttribute("aria-busy", "false");
}

class Page {
  /** @param {Index} index */
  constructor(index) {
    this.index = index;
    /** @type {number | null} Where the window is to be scrolled to, once the next view has been drawn. */
    this.scrolled = null;
    this.history = new PageHistory((scrolled) => {
      this.scrolled = scrolled;
      this.draw();
    });
    /**
     * The runs that have been unpacked so far, by their number in the index.
     * @type {Map<number, Run>}
     */
    this.runs = new Map();
    this.header = html("header");
    this.explorer = new Explorer((changes) => this.update(changes));
    this.tab = "";
    /** The file and the line that were chosen when the page was last drawn. */
    this.shownLine = "";
    main.before(this.header);
    let width = innerWidth;
    addEventListener("resize", () => {
      // A phone changes the window's height while it scrolls, which matters only to the panes.
      if (this.tab === "explorer" || innerWidth !== width) this.draw();
      width = innerWidth;
    });
    prefersDark.addEventListener("change", () => this.draw());
  }

  /**
   * Changes the state, draws the page, and records the state in the URL. A new tab or run is a step in the history.
   * @param {Partial<State>} changes
   */
  update(changes) {
    this.history.record({ ...this.history.state, ...changes }, "tab" in changes || "run" in changes);
    this.draw();
  }

  /**
   * The run with this number. If it is not unpacked yet, that begins, and the page is drawn when it is done.
   * @param {number} number
   */
  unpacked(number) {
    const done = (/** @type {Run} */ run) => {
      this.runs.set(number, run);
      this.draw();
    };
    if (!this.runs.has(number)) Run.read(number).then(done).catch(fail);
    return this.runs.get(number);
  }

  /** The number of the run to show. By default it is the one with the most threads, which usually loses most. */
  runNumber() {
    const threads = this.index.runs.map((run) => run.threads ?? 0);
    const { run } = this.history.state;
    return run in threads ? run : threads.indexOf(Math.max(...threads));
  }

  /**
   * Scrolls the source view, if there is one, to its marked line. If the user has just chosen that, the page follows.
   * @param {boolean} isNew
   */
  showSourceLine(isNew) {
    const [view, line] = [".source", ".source .chosen"].map((selector) => main.querySelector(selector));
    if (!view || !line) return;
    view.scrollTop += line.getBoundingClientRect().top - view.getBoundingClientRect().top - view.clientHeight / 2;
    if (!isNew) return;
    view.scrollIntoView({ block: "center" });
    this.scrolled = null;
  }

  draw() {
    const { index } = this;
    const { theme, from, derived } = this.history.state;
    const isDark = theme === "dark" || (theme !== "light" && prefersDark.matches);
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    const number = this.runNumber();
    const run = this.unpacked(number);
    const earlier = run && from in index.runs ? this.unpacked(from) : run;
    main.setAttribute("aria-busy", String(!run || !earlier));
    if (!run || !earlier) return;
    for (const each of [run, earlier]) each.derive(derived);
    if (earlier !== run) this.history.record(carriedOver(this.history.state, earlier, run), false);
    const { state } = this.history;
    const model = validChoice([[index.model ?? "standard", ""], ...MODELS], state.model);
    /** @type {Context} */
    const context = { index, number, run, model, state, update: (changes) => this.update(changes) };
    const table = index.scaling?.[model];
    /** @type {[string, string][]} */
    const tabs = [
      ["overview", "Overview"],
      ["explorer", "Explorer"],
      ["communication", "Communication"],
    ];
    if (hasComputation(run)) tabs.splice(2, 0, ["computation", "Computation"]);
    const { trace } = run.description;
    if (trace?.excerpts.length) tabs.push(["timeline", "Timeline"]);
    if (trace) tabs.push(["predictions", "Predictions"]);
    // The page opens with the first tab. That is Scaling only if the runs have several sizes.
    if (table) tabs.splice(table.columns.length > 1 ? 0 : tabs.length, 0, ["scaling", "Scaling"]);
    const tab = validChoice(tabs, state.tab || (index.model ? "" : "explorer"));
    if (tab !== this.tab) this.scrolled ??= 0;
    refillFor(`${tab} ${number} ${model} ${state.theme}`, this.header, () => header(context, tabs, tab));
    document.body.dataset.tab = tab;
    if (tab === "explorer") {
      if (!this.explorer.element.isConnected) refill(main, this.explorer.element);
      this.explorer.show(context);
    } else {
      const { name, label } = index.runs[number];
      // A saved chart says which run and which focus it is of.
      const about = [
        tab !== "scaling" && `${name}${label ? `, ${label}` : ""}`,
        ...index.focus.map((name) => `in ${name}`),
      ];
      main.dataset.caption = about.filter(Boolean).join(" ");
      const view = VIEWS[tab] ?? overview;
      refillWithCharts(main, tab === "scaling" && table ? scaling(context, table) : view(context));
      this.showSourceLine(state.line > 0 && this.shownLine !== `${state.file} ${state.line}`);
      this.shownLine = `${state.file} ${state.line}`;
    }
    if (this.scrolled !== null) scrollTo(0, this.scrolled);
    this.scrolled = null;
    this.tab = tab;
  }
}

defineShades();
installTooltip();
readJson("index")
  .then((index) => new Page(/** @type {Index} */ (index)).draw())
  .catch(fail);
