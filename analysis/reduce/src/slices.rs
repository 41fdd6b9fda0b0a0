//! Puts all threads' time on one grid of slices.

use std::collections::BTreeMap;

use popmeter_metrics::TimeClass;
use popmeter_recording::{SLICES, Span};

use crate::Measurement;
use crate::calltree::PathId;
use crate::metrics::MetricId;
use crate::sharing::split;
use crate::stream::Cell;

/// In place of a metric, and after all real ones. The row is the slice and the class.
pub const SLICED: MetricId = MetricId::MAX - 1;

/// Doubling keeps the edges of the threads' own slices.
pub fn width(widest: u64, window: u64) -> u64 {
    widest.max(1) * window.div_ceil(widest.max(1) * SLICES as u64).next_power_of_two()
}

/// The slice and the class of a row.
pub fn of_row(row: PathId) -> (usize, TimeClass) {
    (row as usize / TimeClass::COUNT, TimeClass::ALL[row as usize % TimeClass::COUNT])
}

/// A span that crosses an edge, as on a host whose clock ticks at another rate, is shared in proportion.
fn parts(span: Span, width: u64) -> impl Iterator<Item = (u64, u64)> {
    let (start, end) = (span.start, span.end.max(span.start + 1));
    let slices = start / width..=(end - 1) / width;
    let overlaps = slices.clone().map(move |slice| end.min((slice + 1) * width) - start.max(slice * width));
    slices.map(|slice| slice.min(SLICES as u64 - 1)).zip(split(span.nanos, overlaps))
}

pub fn cells(measurement: &Measurement, rank: u32, window: u64, width: u64) -> Vec<Cell> {
    let (recording, mut sums) = (&measurement.recording, BTreeMap::<_, u64>::new());
    for (totals, thread) in recording.threads.iter().zip(0..) {
        let closing = measurement
            .closing_call
            .filter(|_| thread == 0)
            .map(|node| popmeter_recording::time_classes(&recording.nodes, node)[1]);
        let waiting = closing.map(|class| Span::whole(class, totals.nanos(), window));
        for span in totals.spans.iter().copied().chain(waiting) {
            for (slice, nanos) in parts(span, width).filter(|&(_, nanos)| nanos > 0) {
                *sums
                    .entry((slice as PathId * TimeClass::COUNT as PathId + span.class as PathId, thread))
                    .or_default() += nanos;
            }
        }
    }
    sums.into_iter().map(|((row, thread), value)| Cell { row: (SLICED, row), rank, thread, value }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_shared_by_its_overlap_and_the_grid_covers_the_window() {
        let span = Span { class: TimeClass::Mpi, start: 90, end: 210, nanos: 60 };
        assert_eq!(Vec::from_iter(parts(span, 100)), [(0, 5), (1, 50), (2, 5)]);
        assert_eq!([6400, 6401, 30_000].map(|window| width(100, window)), [100, 200, 800]);
    }
}
