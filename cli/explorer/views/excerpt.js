// The tab Timeline: what each thread did around one of the longest waits.

/** @import { Excerpt, Wait } from "../data/types.js" */
/** @import { Context } from "./links.js" */
import { button, card, html, menu, note } from "../base/dom.js";
import { seconds } from "../base/format.js";
import { fragmentOf } from "../base/state.js";
import { trackChart } from "../charts/tracks.js";
import { METRIC } from "../data/metric-names.js";
import { fragmentAt } from "./links.js";

/** At first, the time is halved until a track has about so many slices, as long as the wait fills less than this share. */
const [FIRST_SLICES, FIRST_SHARE] = [50, 0.4];
/** The time is not halved to fewer nanoseconds than this. */
const SHORTEST = 200;

/**
 * The URL's fragment that shows a wait in the timeline, if the page has an excerpt for it.
 * @param {Context} context
 * @param {Wait} wait
 */
export function fragmentOfWait({ run, state }, { rank, start, length }) {
  const excerpt = (run.description.trace?.excerpts ?? []).findIndex(
    ({ wait }) => wait?.recorded.rank === rank && wait.recorded.start === start && wait.recorded.length === length,
  );
  return excerpt < 0 ? undefined : fragmentOf({ ...state, tab: "timeline", excerpt, halvings: -1, middle: -1 });
}

/** @param {Excerpt} excerpt */
function firstHalvings({ tracks, wait, length }) {
  const slices = Math.max(...tracks.map((track) => track.slices.length));
  const waited = wait ? wait.time[1] - wait.time[0] : 0;
  return Math.max(0, Math.floor(Math.log2(Math.min(slices / FIRST_SLICES, (FIRST_SHARE * length) / waited))));
}

/** @param {Excerpt} excerpt */
function nameOf({ wait }) {
  if (!wait) return "The middle of the run";
  const { length, rank, partner } = wait.recorded;
  return `${seconds(length)} ${wait.title}, rank ${rank} for rank ${partner}`;
}

/** @param {Context} context */
export function timelineTab(context) {
  const { run, state, update } = context;
  const excerpts = run.description.trace?.excerpts ?? [];
  const number = state.excerpt in excerpts ? state.excerpt : 0;
  const excerpt = excerpts[number];
  const { wait, length } = excerpt;
  const most = Math.max(0, Math.floor(Math.log2(length / SHORTEST)));
  const halvings = Math.min(most, state.halvings < 0 ? firstHalvings(excerpt) : state.halvings);
  const half = 0.5 / 2 ** halvings;
  const wanted = state.middle >= 0 ? state.middle : wait ? (wait.time[0] + wait.time[1]) / 2 / length : 0.5;
  const middle = Math.min(Math.max(wanted, half), 1 - half);
  const choose = (/** @type {string} */ value) => update({ excerpt: Number(value), halvings: -1, middle: -1 });
  const controls = html(
    "div",
    { class: "timeline-controls" },
    menu(
      "Wait",
      excerpts.map((each, at) => [String(at), nameOf(each)]),
      String(number),
      choose,
    ),
    button("Earlier", () => update({ middle: middle - half }), { disabled: middle <= half }),
    button("Later", () => update({ middle: middle + half }), { disabled: middle >= 1 - half }),
    button("Zoom in", () => update({ halvings: halvings + 1 }), { disabled: halvings >= most }),
    button("Zoom out", () => update({ halvings: halvings - 1 }), { disabled: halvings < 1 }),
  );
  const zoomTo = (/** @type {number} */ time) => update({ halvings: halvings + 1, middle: time / length });
  const place = wait && { metrics: [METRIC.mpi], path: wait.recorded.path, ranks: [wait.recorded.rank] };
  const shown = new Set(excerpt.tracks.map(({ rank }) => rank)).size;
  const ranks = run.description.measured?.report.ranks ?? shown;
  return [
    card(
      "Timeline",
      controls,
      trackChart(excerpt, [(middle - half) * length, (middle + half) * length], zoomTo),
      note(
        place && ["The framed wait is in ", html("a", { href: fragmentAt(context, place) }, place.path.at(-1)), ". "],
        shown < ranks && `These are ${shown} of ${ranks} ranks. `,
        "The times of calls are measured. Computation is named after the function that the samples of the whole run ",
        "have found most often after the same call. A double click zooms in. ",
        excerpt.lacksDeviceWork && "Only the longer kernels and copies are shown. ",
        "The command popmeter timeline writes longer excerpts for Perfetto.",
      ),
    ),
  ];
}
