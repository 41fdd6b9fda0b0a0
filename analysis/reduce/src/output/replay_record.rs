//! Converts the overview of the replay to the record that the profile stores as JSON and that the report reads.

use popmeter_metrics::{IdealNetwork, WaitState};
use popmeter_pop::{RecordedWait, ReplayRecord, ReplayStatistics};

use crate::paths::tree::CnodeId;
use crate::replay::overview::{LongWait, ReplayOverview};

/// `cnode_of` has the number in the profile of each call path of the job's tree.
pub fn of(overview: &ReplayOverview, cnode_of: &[CnodeId]) -> ReplayRecord {
    let seconds = |nanos: u64| nanos as f64 / 1e9;
    let ratio = |part: u64, whole: u64| (whole > 0).then(|| (part as f64 / whole as f64).min(1.0));
    let summary = &overview.summary;
    let is_whole_run = summary.cut.is_none();
    let ideal_nanos = summary.ideal[IdealNetwork::Rendezvous].min(summary.covered);
    let replay = ReplayStatistics {
        coverage: if is_whole_run { 1.0 } else { ratio(summary.covered, summary.span).unwrap_or(0.0) },
        seconds: overview.seconds,
        events: summary.events,
        log_bytes: summary.log_bytes,
        serialisation: ratio(summary.most_outside_mpi, ideal_nanos),
        transfer: ratio(ideal_nanos, summary.covered),
        // Only the end of a run shows that an operation has no counterpart.
        unmatched: is_whole_run.then_some(summary.quality.unmatched),
        left_out: summary.quality.left_out,
        foreign: summary.quality.foreign,
        ambiguous: summary.quality.ambiguous,
        clock_violations: summary.quality.violations,
        clock_uncertainty: seconds(overview.clock_uncertainty),
    };
    let instance = |&LongWait { nanos, start, rank, thread, partner, path }: &LongWait| {
        let path = cnode_of[path as usize] as usize;
        RecordedWait { length: seconds(nanos), start: seconds(start), rank, thread, partner, path }
    };
    // The record knows a wait state by the unique name of its metric.
    let key = |state: &WaitState| state.metric().name().to_owned();
    let longest_waits = overview.longest_waits.iter();
    ReplayRecord {
        replay,
        instances: summary.instances.iter().map(|(state, &count)| (key(state), count)).collect(),
        worst: longest_waits.map(|(state, waits)| (key(state), waits.iter().map(instance).collect())).collect(),
    }
}
