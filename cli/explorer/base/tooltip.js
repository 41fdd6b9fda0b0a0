// The tooltip. It shows the `data-tip` attribute of the element that is under the pointer or has the keyboard's focus.

import { html } from "./dom.js";

/** The distance of the tooltip from the pointer, in pixels. */
const GAP = 14;

export function installTooltip() {
  const box = html("div", { class: "tooltip", role: "tooltip", hidden: true });
  document.body.append(box);
  const show = (/** @type {EventTarget | null} */ target, /** @type {number} */ x, /** @type {number} */ y) => {
    const text = target instanceof Element && target.closest("[data-tip]")?.getAttribute("data-tip");
    box.hidden = !text;
    if (!text) return;
    box.textContent = text;
    const left = Math.max(0, Math.min(x + GAP, innerWidth - box.offsetWidth - GAP));
    const top = y + GAP + box.offsetHeight > innerHeight ? y - GAP - box.offsetHeight : y + GAP;
    box.style.translate = `${left}px ${top}px`;
  };
  addEventListener("pointermove", (event) => show(event.target, event.clientX, event.clientY));
  addEventListener("focusin", ({ target }) => {
    if (!(target instanceof Element) || !target.matches(":focus-visible")) return;
    const { left, bottom } = target.getBoundingClientRect();
    show(target, left, bottom);
  });
  for (const event of ["click", "keydown", "scroll"]) addEventListener(event, () => (box.hidden = true), true);
}
