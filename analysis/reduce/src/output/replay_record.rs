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
    let sample = summary.sample.as_ref();
    let ideal_nanos = summary.ideal[IdealNetwork::Rendezvous].min(summary.span);
    let replay = ReplayStatistics {
        coverage: sample.and_then(|sample| ratio(sample.covered, summary.span)).unwrap_or(1.0),
        sampled: sample.is_some(),
        windows: sample.map_or(0, |sample| sample.windows as u64),
        error: sample.and_then(|sample| ratio(sample.ideal_error, summary.span)).unwrap_or(0.0),
        seconds: overview.seconds,
        events: summary.events,
        log_bytes: summary.log_bytes,
        serialisation: ratio(summary.most_outside_mpi, ideal_nanos),
        transfer: ratio(ideal_nanos, summary.span),
        unmatched: Some(summary.quality.unmatched),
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
        errors: sample
            .iter()
            .flat_map(|sample| &sample.wait_errors)
            .map(|(state, &error)| (key(state), seconds(error)))
            .collect(),
        runtime: sample.map(|_| seconds(summary.span)),
        worst: longest_waits.map(|(state, waits)| (key(state), waits.iter().map(instance).collect())).collect(),
    }
}
