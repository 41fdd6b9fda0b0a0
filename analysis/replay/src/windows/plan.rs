//! Which windows the ranks replay, in which order, and for how much of the run each stands. Times are system time.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use popmeter_eventlog::{RecordedLog, SamplePoints};
use popmeter_transport::Outcome;

use crate::exchange::rounds::Exchange;

/// The most silences that get a window of their own, and the share of the run that one must last.
const MOST_SILENCES: usize = 16;
const SILENCE_SHARE_DIVISOR: u64 = 10_000;
/// The most silences of which the ranks ask each other whether they have kept them.
const MOST_CANDIDATES: usize = 128;

/// A sample point, and the highest level that has it.
pub type Point = (u64, u32);

/// The points in `run`, in such an order that those up to any one of them are spread evenly over the run.
pub fn coarse_to_fine(points: SamplePoints, run: Range<u64>) -> Vec<Point> {
    let mut all = Vec::from_iter(points.within(run));
    // A point's lowest bits are random.
    all.sort_by_key(|&(point, highest)| (Reverse(highest), point.reverse_bits()));
    all
}

/// Returns the nanoseconds that each of the first `done` points stands for. `all` is from [`coarse_to_fine`] for `level`.
pub fn periods(all: &[Point], done: usize, level: u32) -> impl Iterator<Item = u64> {
    // The level above that of the next point is complete, and some of its periods have a second point.
    let partial = all.get(done).map(|&(_, highest)| highest);
    let seconds = all[..done].iter().filter(|&&(_, highest)| Some(highest) == partial);
    let halved = BTreeSet::from_iter(seconds.map(|&(point, highest)| point >> (highest + 1)));
    all[..done].iter().map(move |&(point, _)| match partial {
        None => 1 << level,
        Some(partial) => 1 << (partial + u32::from(!halved.contains(&(point >> (partial + 1))))),
    })
}

/// Gives all ranks the shortest of their cells around `point`, or `None` if any of them must stop.
pub async fn agree_on_cell(
    exchange: &Exchange<'_>,
    log: &RecordedLog,
    point: u64,
    level: u32,
    must_stop: bool,
) -> Outcome<Option<Range<u64>>> {
    let own = (!must_stop).then(|| log.sections.cell(point, level));
    let shorter = |all: &mut Option<Range<u64>>, other: Option<Range<u64>>| {
        *all = all.take().zip(other).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
    };
    exchange.allreduce(own, shorter).await
}

/// Gives all ranks the longest silences of any rank for which all have kept a window, the longest first. They do not
/// overlap.
pub async fn agree_on_silences(
    exchange: &Exchange<'_>,
    log: &RecordedLog,
    run: &Range<u64>,
) -> Outcome<Vec<Range<u64>>> {
    let length = |silence: &Range<u64>| silence.end.saturating_sub(silence.start);
    let in_run = log.silences.iter().map(|silence| silence.start.max(run.start)..silence.end.min(run.end));
    let own = Vec::from_iter(in_run.filter(|silence| length(silence) > length(run) / SILENCE_SHARE_DIVISOR));
    // A silence that some rank has not kept, such as that of a rank which is idle all the time, must not displace far
    // shorter ones inside it.
    let is_alike =
        |longer: &Range<u64>, other: &Range<u64>| overlap(longer, other) && 2 * length(other) > length(longer);
    let merge = |all: &mut Vec<Range<u64>>, mut both: Vec<Range<u64>>| {
        both.append(all);
        both.sort_by_key(|silence| Reverse(length(silence)));
        *all = distinct(both, MOST_CANDIDATES, is_alike);
    };
    let longest = exchange.allreduce(own, merge).await?;
    let own = Vec::from_iter(longest.iter().map(|silence| log.sections.fits_a_cell(silence)));
    let both = |all: &mut Vec<bool>, other: Vec<bool>| all.iter_mut().zip(other).for_each(|(all, other)| *all &= other);
    let are_kept = exchange.allreduce(own, both).await?;
    let kept = longest.into_iter().zip(are_kept).filter_map(|(silence, is_kept)| is_kept.then_some(silence));
    Ok(distinct(kept.collect(), MOST_SILENCES, overlap))
}

/// The first `most` of `all` that no earlier one of those `displaces`.
fn distinct(
    all: Vec<Range<u64>>,
    most: usize,
    displaces: impl Fn(&Range<u64>, &Range<u64>) -> bool,
) -> Vec<Range<u64>> {
    let mut chosen = Vec::new();
    for silence in all {
        if chosen.len() < most && !chosen.iter().any(|earlier| displaces(earlier, &silence)) {
            chosen.push(silence);
        }
    }
    chosen
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// The part of `cell` that is in none of the `silences`, which count by themselves. If that is two parts, it returns the
/// longer.
pub fn outside(cell: Range<u64>, silences: &[Range<u64>]) -> Range<u64> {
    silences.iter().fold(cell, |cell, silence| match overlap(&cell, silence) {
        false => cell,
        true if silence.start.saturating_sub(cell.start) > cell.end.saturating_sub(silence.end) => {
            cell.start..silence.start
        }
        true => silence.end.min(cell.end)..cell.end,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_points_stand_for_the_whole_run_once() {
        let all = coarse_to_fine(SamplePoints { level: 20 }, 5 << 26..6 << 26);
        for done in 1..=64 {
            assert_eq!(periods(&all, done, 20).sum::<u64>(), 1 << 26, "{done} points");
        }
    }

    #[test]
    fn a_cell_loses_what_lies_in_a_silence() {
        let left = [0..10, 15..25, 22..28, 25..45, 10..32].map(|cell| outside(cell, &[20..30, 50..60]));
        assert_eq!(left, [0..10, 15..20, 28..28, 30..45, 10..20]);
    }
}
