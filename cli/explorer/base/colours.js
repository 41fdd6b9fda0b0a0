// The colour scales for values. The lightness of each only falls or only rises, so that it reads the same with any
// colour vision, and in grey. The scales become CSS variables, which lets the theme change without a new drawing.

import { html } from "./dom.js";

/** The number of colours in a scale. */
export const SHADES = 32;

/**
 * The red, green and blue of each scale at even steps, from a share of 0 to one of 1. `usual` is for ordinary values,
 * and `more` and `less` are for positive and negative differences.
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

/**
 * The CSS variables of one scale: each shade, a colour for text on that shade, and the stops for a gradient.
 * @param {[string, number[][]]} scale Its name and its stops.
 */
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

/** Adds the variables of all scales to the document, for both themes. */
export function defineShades() {
  const [light, dark] = [STOPS.light, STOPS.dark].map((scales) => Object.entries(scales).map(variables).join(""));
  document.head.append(html("style", {}, `:root { ${light} } @media screen { :root[data-theme="dark"] { ${dark} } }`));
}

/**
 * The name of the shade for a share. `--shade-NAME` is its colour, and `--ink-NAME` that of text on it.
 * @param {number} share From 0 to 1. Its sign is ignored.
 * @param {number | null} difference In a difference of two profiles, the value, whose sign chooses the scale.
 */
export function shadeOf(share, difference = null) {
  const scale = difference === null ? "usual" : difference < 0 ? "less" : "more";
  return `${scale}-${Math.round(Math.min(Math.abs(share) || 0, 1) * (SHADES - 1))}`;
}

/** The colour scale for peers spans at least this share of their largest value, and for times a microsecond. */
const [LEAST_SPAN, LEAST_SECONDS] = [0.2, 1e-6];

/**
 * The values at the ends of a colour scale for peers that range from `least` to `most`. If those are close, the scale
 * is wider than they are, so that values which are nearly equal look so.
 * @param {number} least
 * @param {number} most
 * @param {string} unit
 * @returns {[number, number]}
 */
export function colourRange(least, most, unit) {
  const span = Math.max(most - least, LEAST_SPAN * Math.max(most, -least), unit === "sec" ? LEAST_SECONDS : 0);
  const low = Math.min(least, Math.max(most - span, least < 0 ? -Infinity : 0));
  return [low, Math.max(most, low + span)];
}

/**
 * The name of a time class's colour, without the leading `--`. The command defines these when it writes the page.
 * @param {string} key
 */
export function timeClassColour(key) {
  return `time-${key}`;
}
