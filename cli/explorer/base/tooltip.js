// The tooltip. It shows the `data-tip` attribute of the element that is under the pointer, has been tapped, or has the
// keyboard's focus.

import { html } from "./dom.js";

/** The distance of the tooltip from the pointer, in pixels. */
const GAP = 14;

export function installTooltip() {
  const box = html("div", { class: "tooltip", role: "tooltip", hidden: true });
  document.body.append(box);
  let isTouch = false;
  let followsFocus = false;
  const show = (/** @type {EventTarget | null} */ target, /** @type {number} */ x, /** @type {number} */ y) => {
    const text = target instanceof Element && target.closest("[data-tip]")?.getAttribute("data-tip");
    box.hidden = !text;
    followsFocus = false;
    if (!text) return;
    box.textContent = text;
    const left = Math.max(0, Math.min(x + GAP, innerWidth - box.offsetWidth - GAP));
    const top = y + GAP + box.offsetHeight > innerHeight ? y - GAP - box.offsetHeight : y + GAP;
    box.style.translate = `${left}px ${Math.max(0, top)}px`;
  };
  const hide = () => show(null, 0, 0);
  const showAtFocus = () => {
    const target = document.activeElement;
    if (!target?.matches(":focus-visible")) return;
    const { left, bottom } = target.getBoundingClientRect();
    show(target, left, bottom);
    followsFocus = true;
  };
  addEventListener("pointerdown", ({ pointerType }) => (isTouch = pointerType !== "mouse"), true);
  addEventListener("pointermove", (event) => show(event.target, event.clientX, event.clientY));
  addEventListener("click", (event) => show(isTouch ? event.target : null, event.clientX, event.clientY), true);
  addEventListener("focusin", showAtFocus);
  addEventListener("scroll", () => (followsFocus ? showAtFocus() : hide()), true);
  addEventListener("keydown", hide, true);
  addEventListener("keyup", ({ key }) => key !== "Escape" && showAtFocus());
  addEventListener("popstate", hide);
}
