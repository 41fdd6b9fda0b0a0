// Starts the page, and draws it again whenever its state changes.

/** @import { State } from "./base/state.js" */
/** @import { Index } from "./data/types.js" */
/** @import { Context } from "./views/links.js" */
import { defineShades } from "./base/colours.js";
import { html, refill, refillFor, warnings } from "./base/dom.js";
import { among, fragmentOf, stateOf } from "./base/state.js";
import { installTooltip } from "./base/tooltip.js";
import { readJson } from "./data/blocks.js";
import { Run } from "./data/run.js";
import { Explorer } from "./panes/explorer.js";
import { header } from "./views/header.js";
import { communication } from "./views/matrix.js";
import { overview } from "./views/overview.js";
import { scaling } from "./views/scaling.js";
import { MODELS } from "./words/efficiencies.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {unknown} error */
function fail(error) {
  const cure = "If the file is a copy, copy it again. It needs a browser from mid-2023 or later.";
  refill(main, warnings([`This page cannot be shown (${error}). ${cure}`]));
  main.setAttribute("aria-busy", "false");
}

class Page {
  /** @param {Index} index */
  constructor(index) {
    this.index = index;
    this.state = stateOf(location.hash);
    /** @type {Map<number, Run>} */
    this.runs = new Map();
    this.header = html("header");
    this.explorer = new Explorer((changes) => this.update(changes));
    this.tab = "";
    main.before(this.header);
    addEventListener("hashchange", () => {
      this.state = stateOf(location.hash);
      this.draw();
    });
    addEventListener("resize", () => this.tab === "explorer" && this.draw());
    prefersDark.addEventListener("change", () => this.draw());
  }

  /** @param {Partial<State>} changes */
  update(changes) {
    this.state = { ...this.state, ...changes };
    this.draw();
    try {
      history["tab" in changes || "run" in changes ? "pushState" : "replaceState"](null, "", fragmentOf(this.state));
    } catch {
      // Browsers refuse this in previews, and when it comes too often. The view itself has changed.
    }
  }

  /** Unless one is chosen, that with the most threads, which usually loses most. */
  runNumber() {
    const threads = this.index.runs.map((run) => run.threads ?? 0);
    return this.state.run in threads ? this.state.run : threads.indexOf(Math.max(...threads));
  }

  draw() {
    const { index, state } = this;
    const isDark = state.theme === "dark" || (state.theme !== "light" && prefersDark.matches);
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    const number = this.runNumber();
    const run = this.runs.get(number);
    main.setAttribute("aria-busy", String(!run));
    if (!run) {
      Run.read(number)
        .then((run) => this.runs.set(number, run) && this.draw())
        .catch(fail);
      return;
    }
    const model = among([[index.model ?? "standard", ""], ...MODELS], state.model);
    /** @type {Context} */
    const context = { index, number, run, model, state, update: (changes) => this.update(changes) };
    const table = index.scaling?.[model];
    /** @type {[string, string][]} */
    const tabs = [
      ["overview", "Overview"],
      ["explorer", "Explorer"],
      ["communication", "Communication"],
    ];
    // The first tab is the one that opens, and repeats of one size make a poor table.
    if (table) tabs.splice(table.columns.length > 1 ? 0 : tabs.length, 0, ["scaling", "Scaling"]);
    const tab = among(tabs, state.tab || (index.trees ? "" : "explorer"));
    if (tab !== this.tab) scrollTo(0, 0);
    refillFor(`${tab} ${number} ${model} ${state.theme}`, this.header, () => header(context, tabs, tab));
    document.body.dataset.tab = tab;
    if (tab === "explorer") {
      if (!this.explorer.element.isConnected) refill(main, this.explorer.element);
      this.explorer.show(context);
    } else {
      refill(
        main,
        tab === "scaling" && table ? scaling(context, table) : (tab === "overview" ? overview : communication)(context),
      );
    }

    this.tab = tab;
  }
}

defineShades();
installTooltip();
readJson("index")
  .then((index) => new Page(/** @type {Index} */ (index)).draw())
  .catch(fail);
