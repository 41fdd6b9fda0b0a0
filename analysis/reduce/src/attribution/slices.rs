//! Puts the time of a rank's threads into the job's time slices, by time class.
//!
//! Each thread has recorded its time as spans on slices of its own, which may be narrower than the job's.

use std::collections::BTreeMap;

use popmeter_metrics::TimeClass;
use popmeter_recording::{SLICES, SliceTime, time_classes};

use super::profile::{MASTER, RankProfile};
use super::split::{split, take_from_rest};
use crate::input::ProcessMeasurement;
use crate::parameters::JobParameters;
use crate::stream::cell::{CellPosition, ProfileCell};

/// The rank's cells of the table of time slices, sorted by row.
pub fn cells(
    measurement: &ProcessMeasurement,
    profile: &RankProfile,
    rank: u32,
    parameters: &JobParameters,
) -> Vec<ProfileCell> {
    let recording = &measurement.recording;
    let mut sums = BTreeMap::<CellPosition, u64>::new();
    for (recorded, thread) in recording.threads.iter().zip(0..) {
        // A rank that reaches MPI_Finalize before the last one spends the rest of the window in it.
        let wait_at_end = measurement.closing_call.filter(|_| thread == MASTER).map(|node| {
            let [_, class_in_call] = time_classes(&recording.nodes, node);
            SliceTime::whole(class_in_call, recorded.nanos(), parameters.window_nanos)
        });
        let cell = |slice, class| CellPosition::Slice { slice, class, rank, thread };
        for span in recorded.spans.iter().copied().chain(wait_at_end) {
            for (slice, nanos) in parts(span, parameters.slice_nanos).filter(|&(_, nanos)| nanos > 0) {
                *sums.entry(cell(slice, span.class)).or_default() += nanos;
            }
        }
        // The time in which the thread did not compute is taken from the slices with the fewest samples.
        let Some(&not_computing) = profile.not_computing.get(&thread) else { continue };
        let useful = |slice| sums.get(&cell(slice, TimeClass::Useful)).copied().unwrap_or(0);
        let mut times = Vec::from_iter((0..SLICES as u8).map(|slice| (useful(slice), 0)));
        for (slice, nanos) in recorded.sampled_spans.iter().flat_map(|&span| parts(span, parameters.slice_nanos)) {
            times[usize::from(slice)].1 += nanos;
        }
        for ((taken, &(useful, _)), slice) in take_from_rest(not_computing, &times).into_iter().zip(&times).zip(0..) {
            sums.insert(cell(slice, TimeClass::Useful), useful.saturating_sub(taken));
            if thread == MASTER {
                sums.insert(cell(slice, TimeClass::ThreadWait), taken.min(useful));
            }
        }
    }
    sums.into_iter().filter(|&(_, value)| value > 0).map(|(position, value)| ProfileCell { position, value }).collect()
}

/// The slices that `span` touches, each with its nanoseconds. What lies beyond the last slice goes to that slice.
///
/// A span that crosses the edge of a slice, as on a host whose clock ticks at another rate, is divided in proportion to
/// its overlap with each slice.
fn parts(span: SliceTime, slice_nanos: u64) -> impl Iterator<Item = (u8, u64)> {
    let (start, end) = (span.start, span.end.max(span.start + 1));
    let slices = start / slice_nanos..=(end - 1) / slice_nanos;
    let overlaps = slices.clone().map(move |slice| end.min((slice + 1) * slice_nanos) - start.max(slice * slice_nanos));
    slices.map(|slice| slice.min(SLICES as u64 - 1) as u8).zip(split(span.nanos, overlaps))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_divided_by_its_overlap_with_each_slice() {
        let span = SliceTime { class: TimeClass::Mpi, start: 90, end: 210, nanos: 60 };
        assert_eq!(Vec::from_iter(parts(span, 100)), [(0, 5), (1, 50), (2, 5)]);
    }
}
