// The colour scales. The lightness of each only falls or only rises, so it reads the same with any colour vision, and in grey.

import { html } from "./dom.js";

export const SHADES = 32;

/**
 * Red, green and blue at even steps, from nothing to all: the usual scale, and those for the two signs of a difference.
 * @type {Record<"light" | "dark", Record<string, number[][]>>}
 */
// prettier-ignore
const STOPS = {
  light: {
    usual: [[252, 244, 205], [250, 196, 108], [236, 120, 88], [178, 54, 122], [74, 24, 112]],
    more: [[250, 240, 226], [244, 164, 66], [150, 66, 0]],
    less: [[230, 240, 250], [100, 168, 226], [8, 62, 140]],
  },
  dark: {
    usual: [[52, 48, 88], [122, 56, 134], [204, 78, 118], [248, 150, 96], [252, 236, 164]],
    more: [[66, 54, 44], [200, 116, 20], [255, 206, 128]],
    less: [[44, 56, 76], [48, 124, 204], [164, 214, 255]],
  },
};

/** @param {[string, number[][]]} scale Its name and its stops. */
function variables([name, stops]) {
  const shade = (/** @type {unknown} */ _, /** @type {number} */ number) => {
    const place = (number / (SHADES - 1)) * (stops.length - 1);
    const [from, to] = [stops[Math.floor(place)], stops[Math.ceil(place)]];
    const [red, green, blue] = from.map((part, index) => Math.round(part + (place % 1) * (to[index] - part)));
    const ink = 0.3 * red + 0.59 * green + 0.11 * blue > 135 ? "#14161c" : "#fff";
    return `--shade-${name}-${number}: rgb(${red} ${green} ${blue}); --ink-${name}-${number}: ${ink};`;
  };
  const colours = stops.map((stop) => `rgb(${stop.join(" ")})`).join(", ");
  return `${Array.from({ length: SHADES }, shade).join("")} --stops-${name}: ${colours};`;
}

export function defineShades() {
  const [light, dark] = [STOPS.light, STOPS.dark].map((scales) => Object.entries(scales).map(variables).join(""));
  document.head.append(html("style", {}, `:root { ${light} } @media screen { :root[data-theme="dark"] { ${dark} } }`));
}

/**
 * What follows `--shade-` and `--ink-` in the names of a share's colours.
 * @param {number} share Its sign does not count.
 * @param {number | null} difference The value, if it is a difference, whose sign then shows.
 */
export function shadeOf(share, difference = null) {
  const scale = difference === null ? "usual" : difference < 0 ? "less" : "more";
  return `${scale}-${Math.round(Math.min(Math.abs(share) || 0, 1) * (SHADES - 1))}`;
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
