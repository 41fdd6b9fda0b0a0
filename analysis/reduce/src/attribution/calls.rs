//! Attributes the times and counts of measured calls: MPI and file calls, OpenMP constructs, marked regions and
//! instrumented functions.

use popmeter_metrics::{CallClass, Count, Metric};
use popmeter_recording::{CallTotals, Frame, Marker};

use super::devices;
use super::profile::{MASTER, RankProfile};
use crate::input::{ProcessMeasurement, StartUp};
use crate::paths::regions;
use crate::paths::resolver::PathResolver;
use crate::paths::tree::{PathId, ROOT_PATH};

/// Adds the master thread's time before the measured window, below the region `[start-up]`.
pub fn add_start_up(start_up: StartUp, profile: &mut RankProfile) {
    let top = profile.tree.child_named(ROOT_PATH, &regions::start_up());
    profile.add(Metric::Overhead, top, MASTER, start_up.overhead);
    let computation = profile.tree.child_named(top, &regions::unsampled_computation());
    profile.add(Metric::Computation, computation, MASTER, start_up.computation);
    let call = profile.tree.child_named(top, &regions::of_operation(start_up.call));
    profile.add(start_up.call.class.metric(), call, MASTER, start_up.in_call);
    profile.add(Metric::Visits, call, MASTER, 1);
    profile.init_call = Some(call);
}

/// Adds all calls of one thread. `window_nanos` is the length of the job's measured window.
pub fn add(
    measurement: &ProcessMeasurement,
    thread: u32,
    window_nanos: u64,
    paths: &PathResolver<'_>,
    profile: &mut RankProfile,
) {
    let recording = &measurement.recording;
    let recorded = &recording.threads[thread as usize];
    for call in &recorded.calls {
        let path = paths.call(call.node, &mut profile.tree);
        // The only node here without an operation is the root, which has nothing but popmeter's own overhead.
        let class = paths.nodes.operation(call.node).map_or(CallClass::Mark, |operation| operation.class);

        let mut nanos = call.nanos;
        if thread == MASTER && Some(call.node) == measurement.closing_call {
            // A rank that reaches MPI_Finalize before the last one spends the rest of the window in it.
            nanos += window_nanos.saturating_sub(recorded.nanos());
        }
        if let Some(waiting_metric) = class.waiting_metric() {
            let waiting = call.counts[Count::Waiting as usize].min(nanos);
            profile.add(waiting_metric, path, thread, waiting);
            nanos -= waiting;
        }
        if class.may_wait_for_device() {
            nanos -= devices::add_waits(recording, thread, (call.node, class, nanos), path, profile);
        }
        profile.add(class.metric(), path, thread, nanos);

        // A muted function's visits are incomplete, so it gets none, like a function that is only found on the stack.
        let is_muted =
            matches!(paths.nodes.frame(call.node), Frame::Construct(_, code) if recording.muted.contains(&code));
        if is_muted {
            profile.muted_functions.insert(profile.tree.region_of(path).name.clone());
        }
        // An instrumented function that call paths do not show has its caller's path, which must not get its visits.
        let is_hidden = class == CallClass::Function && !paths.nodes.is_shown(call.node, &profile.tree);
        add_counts(call, !is_muted && !is_hidden, path, thread, profile);

        let visits_with = |marker| {
            if paths.nodes.has_marker(call.node, marker) { call.counts[Count::Visits as usize] } else { 0 }
        };
        profile.incomplete_paths.unknown_callers += visits_with(Marker::UnknownCallers);
        profile.incomplete_paths.omitted_frames += visits_with(Marker::OmittedFrames);
        profile.incomplete_paths.pooled += visits_with(Marker::Pooled);
    }
}

fn add_counts(call: &CallTotals, with_visits: bool, path: PathId, thread: u32, profile: &mut RankProfile) {
    for count in Count::ALL {
        if let Some(metric) = count.metric()
            && (with_visits || count != Count::Visits)
        {
            profile.add(metric, path, thread, call.counts[count as usize]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_count_but_waiting_has_a_metric_of_its_own() {
        let metrics = BTreeSet::from_iter(Count::ALL.into_iter().filter_map(Count::metric));
        assert_eq!((Count::Waiting.metric(), metrics.len()), (None, Count::COUNT - 1));
    }
}
