// The colour scale. Its lightness only falls or only rises, so it reads the same with any colour vision, and in grey.

import { html } from "./dom.js";

export const SHADES = 32;

/** Red, green and blue at even steps, from nothing to all. */
const STOPS = {
  light: [
    [252, 244, 205],
    [250, 196, 108],
    [236, 120, 88],
    [178, 54, 122],
    [74, 24, 112],
  ],
  dark: [
    [52, 48, 88],
    [122, 56, 134],
    [204, 78, 118],
    [248, 150, 96],
    [252, 236, 164],
  ],
};

/** @param {number[][]} stops */
function variables(stops) {
  const shade = (/** @type {unknown} */ _, /** @type {number} */ number) => {
    const place = (number / (SHADES - 1)) * (stops.length - 1);
    const [from, to] = [stops[Math.floor(place)], stops[Math.ceil(place)]];
    const [red, green, blue] = from.map((part, index) => Math.round(part + (place % 1) * (to[index] - part)));
    const ink = 0.3 * red + 0.59 * green + 0.11 * blue > 135 ? "#14161c" : "#fff";
    return `--shade-${number}: rgb(${red} ${green} ${blue}); --ink-${number}: ${ink};`;
  };
  const ramp = stops.map((stop) => `rgb(${stop.join(" ")})`).join(", ");
  return `${Array.from({ length: SHADES }, shade).join("")} --ramp: linear-gradient(to right, ${ramp});`;
}

export function defineShades() {
  const dark = `@media screen { :root[data-theme="dark"] { ${variables(STOPS.dark)} } }`;
  document.head.append(html("style", {}, `:root { ${variables(STOPS.light)} } ${dark}`));
}

/** @param {number} share Its sign does not count. */
export function shadeOf(share) {
  return Math.round(Math.min(Math.abs(share) || 0, 1) * (SHADES - 1));
}

/** @type {[string, string][]} The classes of time: their keys in a report, which also name their colours, and names. */
export const TIME_CLASSES = [
  ["useful", "Computation"],
  ["mpi", "MPI"],
  ["openmp", "OpenMP"],
  ["idle", "Idle threads"],
  ["io", "File I/O"],
  ["other_runtimes", "Other runtimes"],
  ["overhead", "Measuring"],
];
