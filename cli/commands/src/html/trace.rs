//! What the page shows of a run's trace: the usual predictions, and the timeline around each of the longest waits.

use std::ops::Range;

use popmeter_pop::Report;
use popmeter_whatif::{Excerpt, Predictor, SPEED_UP, TOLERATED_SLOWDOWN, TracedRun};
use serde_json::{Value, json};

/// How many of the longest waits get an excerpt. The overview marks as many.
const WAITS: usize = 10;
/// An excerpt has so many calls of the waiting thread on each side of the wait, unless it then has too many slices.
const CALLS_AROUND_WAIT: usize = 120;
const MOST_SLICES: usize = 5000;
/// It has as many ranks as have about so many threads, within these bounds.
const THREADS: usize = 24;
const RANKS: (usize, usize) = (2, 16);

/// The two parts of `TraceData` in `explorer/data/types.js`.
pub struct PageTrace {
    pub predictions: Value,
    pub excerpts: Vec<Value>,
}

pub fn describe(run: &TracedRun<'_>, predictor: Result<&Predictor<'_>, String>, report: &Report) -> PageTrace {
    let predictions = match predictor {
        Ok(predictor) => json!({
            "runtime": run.runtime(),
            "speedUp": SPEED_UP,
            "slowdown": TOLERATED_SLOWDOWN,
            "survey": predictor.survey(true),
        }),
        Err(why) => json!({"whyNot": why}),
    };
    let most_ranks = (THREADS * report.ranks / report.locations.max(1)).clamp(RANKS.0, RANKS.1);
    let mut excerpts = Vec::from_iter(report.longest_waits().into_iter().take(WAITS).filter_map(|(title, wait)| {
        let place = run.around(wait, CALLS_AROUND_WAIT, most_ranks)?;
        let excerpt = small_excerpt(run, &place.ranks, place.time, place.wait.end)?;
        let about = json!({"title": title, "recorded": wait, "time": from_start(&excerpt, &place.wait)});
        Some(packed(&excerpt, about))
    }));
    if excerpts.is_empty() {
        let ranks = Vec::from_iter((0..run.description.ranks).take(most_ranks));
        let times = run.traced_times();
        let middle = times.get(times.len() / 2);
        let excerpt = middle.and_then(|time| small_excerpt(run, &ranks, time.clone(), time.start.midpoint(time.end)));
        excerpts.extend(excerpt.map(|excerpt| packed(&excerpt, Value::Null)));
    }
    PageTrace { predictions, excerpts }
}

/// Narrows `time` around `centre` until the excerpt is small enough for the page.
fn small_excerpt(run: &TracedRun<'_>, ranks: &[u32], mut time: Range<u64>, centre: u64) -> Option<Excerpt> {
    loop {
        let excerpt = run.excerpt(ranks, time.clone())?;
        let slices: usize = excerpt.tracks.iter().map(|track| track.slices.len()).sum();
        // Each track has a few slices however short the time is.
        let most = MOST_SLICES.max(20 * excerpt.tracks.len());
        if slices <= most {
            return Some(excerpt);
        }
        let reach = (centre - time.start).max(time.end - centre) / slices.div_ceil(most) as u64;
        time = centre.saturating_sub(reach).max(time.start)..centre.saturating_add(reach).min(time.end);
    }
}

/// Times in the page count from the start of their excerpt, since its numbers lose nanoseconds after some months.
fn from_start(excerpt: &Excerpt, time: &Range<u64>) -> [u64; 2] {
    [time.start, time.end].map(|time| time.clamp(excerpt.time.start, excerpt.time.end) - excerpt.time.start)
}

fn packed(excerpt: &Excerpt, wait: Value) -> Value {
    let tracks = excerpt.tracks.iter().map(|track| {
        let slices = track.slices.iter().map(|slice| {
            let [start, end] = from_start(excerpt, &(slice.start..slice.end));
            json!([start, end - start, slice.kind, slice.depth, slice.name, slice.detail])
        });
        json!({"rank": track.rank, "thread": track.thread, "name": track.name, "slices": Vec::from_iter(slices)})
    });
    let path = excerpt.critical_path.iter().map(|segment| {
        let [start, end] = from_start(excerpt, &(segment.start..segment.end));
        json!([segment.track, start, end])
    });
    json!({
        "wait": wait,
        "start": excerpt.time.start as f64 / 1e9,
        "length": excerpt.time.end - excerpt.time.start,
        "texts": excerpt.texts,
        "tracks": Vec::from_iter(tracks),
        "arrows": Vec::from_iter(excerpt.arrows.iter().map(|arrow| json!([arrow.from, arrow.to, arrow.bytes]))),
        "criticalPath": Vec::from_iter(path),
        "lacksDeviceWork": excerpt.lacks_device_work,
    })
}
