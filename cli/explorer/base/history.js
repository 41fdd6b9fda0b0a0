// Keeps the page's state in the browser's history. Back and Forward bring a view back with its scroll position, and
// leave alone how the user likes things to look.

/** @import { State } from "./state.js" */
import { fragmentOf, stateOf } from "./state.js";

export class PageHistory {
  /** @param {(scrolled: number) => void} show Is called when a link, Back or Forward leads to another state. */
  constructor(show) {
    this.state = stateOf(location.hash);
    /** The number of the present entry. Each entry that the page has been at has one as its `history.state`. */
    this.entry = Math.random();
    /** @type {Map<number, number>} How far the window was scrolled at each entry. */
    this.scrolled = new Map();
    history.scrollRestoration = "manual";
    this.store("replaceState");
    const arrive = () => {
      if (history.state === this.entry) return;
      this.scrolled.set(this.entry, scrollY);
      const isReturn = typeof history.state === "number";
      const { theme, model, shortNames, widths } = this.state;
      this.state = { ...stateOf(location.hash), ...(isReturn && { theme, model, shortNames, widths }) };
      this.entry = isReturn ? history.state : Math.random();
      this.store("replaceState");
      show(this.scrolled.get(this.entry) ?? 0);
    };
    // Two entries may have the same fragment, and only `popstate` tells of a move between those.
    for (const event of ["popstate", "hashchange"]) addEventListener(event, arrive);
  }

  /**
   * Records a state, as a new entry or in place of the present one.
   * @param {State} state
   * @param {boolean} isStep
   */
  record(state, isStep) {
    this.state = state;
    if (isStep) {
      this.scrolled.set(this.entry, scrollY);
      this.entry = Math.random();
    }
    this.store(isStep ? "pushState" : "replaceState");
  }

  /** @param {"pushState" | "replaceState"} method */
  store(method) {
    try {
      history[method](this.entry, "", fragmentOf(this.state));
    } catch {
      // Browsers refuse to change the URL in previews, and if it changes too often. The view changes regardless.
    }
  }
}
