// Makes elements and common controls. Text only ever becomes a text node or an attribute, never markup, so names from a
// profile cannot inject any.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | (() => void)>} Attributes */

/**
 * Gives an element its attributes and children. Those that are null, undefined or false are left out.
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function among them becomes a listener for the event of that name.
 * @param {(Child | Child[])[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Lets `change` replace what is in `parent`, and keeps the keyboard's focus. If a control had it, it passes to the new
 * control with the same `data-control`, or else to the first one.
 * @param {Element} parent
 * @param {() => void} change
 */
export function keepingFocus(parent, change) {
  const focused = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-control");
  change();
  const usable = (/** @type {string} */ selector) => parent.querySelector(`${selector}:not(:disabled)`);
  const successor = focused && (usable(`[data-control="${CSS.escape(focused)}"]`) ?? usable("[data-control]"));
  if (successor instanceof HTMLElement || successor instanceof SVGElement) successor.focus({ preventScroll: true });
}

/**
 * Replaces the children of `parent`, and keeps the keyboard's focus.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function refill(parent, ...children) {
  keepingFocus(parent, () => {
    parent.replaceChildren();
    filled(parent, {}, children);
  });
}

/**
 * The key that was pressed, or nothing if it belongs to the browser, as Alt with ← does.
 * @param {KeyboardEvent} event
 */
export function plainKey({ key, altKey, ctrlKey, metaKey }) {
  return altKey || ctrlKey || metaKey ? "" : key;
}

/**
 * Like `refill`, but only if `key` differs from that of the last call for this parent.
 * @param {string} key A text that changes whenever the children would.
 * @param {HTMLElement} parent
 * @param {() => Child[]} children
 */
export function refillFor(key, parent, children) {
  if (parent.dataset.filledFor !== key) refill(parent, children());
  parent.dataset.filledFor = key;
}

/**
 * A drop-down menu.
 * @param {string} label
 * @param {[string, string][]} choices The value and the label of each choice.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function menu(label, choices, chosen, choose) {
  const options = choices.map(([value, text]) => html("option", { value, selected: value === chosen }, text));
  const element = html("select", { "aria-label": label, title: label, "data-control": label }, options);
  element.addEventListener("change", () => choose(element.value));
  return element;
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => void} set
 */
export function checkbox(label, checked, set) {
  const box = html("input", { type: "checkbox", checked, "data-control": label, change: () => set(!checked) });
  return html("label", { class: "check" }, box, label);
}

/**
 * @param {string} label
 * @param {() => void} click
 * @param {Attributes} [attributes]
 */
export function button(label, click, attributes = {}) {
  return html("button", { type: "button", "data-control": label, click, ...attributes }, label);
}

/**
 * A row of tabs, which the arrow keys move through.
 * @param {string} label
 * @param {[string, string][]} choices The value and the label of each choice.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function tabs(label, choices, chosen, choose) {
  const buttons = choices.map(([value, text]) =>
    button(text, () => choose(value), {
      role: "tab",
      "aria-selected": String(value === chosen),
      tabindex: value === chosen ? 0 : -1,
    }),
  );
  const list = html("div", { role: "tablist", "aria-label": label }, buttons);
  list.addEventListener("keydown", (event) => {
    const key = plainKey(event);
    const step = key === "ArrowRight" ? 1 : key === "ArrowLeft" ? -1 : 0;
    if (step === 0) return;
    const next = (choices.findIndex(([value]) => value === chosen) + step + choices.length) % choices.length;
    buttons[next].focus();
    choose(choices[next][0]);
  });
  return list;
}

/**
 * @param {string} title
 * @param {(Child | Child[])[]} children
 */
export function card(title, ...children) {
  return html("section", { class: "card", "aria-label": title }, html("h2", {}, title), ...children);
}

/** @param {(Child | Child[])[]} children */
export function note(...children) {
  return html("p", { class: "note" }, ...children);
}

/**
 * A box with these warnings, or false if there are none.
 * @param {string[]} texts
 */
export function warnings(texts) {
  const lines = texts.map((text) => html("p", {}, html("strong", {}, "Warning "), text));
  return lines.length > 0 && html("div", { class: "warning" }, lines);
}
