//! Step 6 of the reduction: runs the replay of the event logs, and adds what it finds to each rank's profile.
//!
//! The analysis itself (wait states, delay costs, the critical path, the ideal networks) is in the crate
//! `popmeter-replay`, which knows neither names nor the metric tree. This folder translates in both directions:
//!
//! - `call_kinds` tells the replay how to treat each recorded call, and `call_times` how long those have taken;
//! - `findings` turns its results into values of the profile, and `measures` says which metric each belongs to;
//! - `sub_metrics` moves waiting time out of the call time that the recorder has measured;
//! - `delays` divides what is charged to computation among the sampled functions;
//! - `ideal_time` adds the time that an ideal network does not change;
//! - `overview` holds the results that are no values of metrics, and `progress` keeps the user informed meanwhile.
//!
//! The replay charges time to *activities*: a call, or the computation between two calls. It knows an activity by the
//! hash of its named call path, which is the same on all ranks.

mod call_kinds;
mod call_times;
mod delays;
mod findings;
mod ideal_time;
mod measures;
pub mod overview;
pub mod progress;
mod sub_metrics;

use std::time::Duration;

use popmeter_metrics::LocationKind;
use popmeter_recording::{NodeId, ROOT};
use popmeter_replay::{ProgressObserver, ReplayInput, ReplayedLog, Tuning};
use popmeter_transport::{BinomialTree, Outcome, Transport};

use self::delays::JobComputation;
use self::findings::{ActivityPaths, FindingsContext, InitTimes, RankReplay};
use crate::attribution::Attribution;
use crate::input::ProcessLog;

/// Replays the logs, and adds the findings to `attribution.profile`. All ranks must call this together.
///
/// If it fails on any rank, it fails on all, and every profile stays as it was.
pub async fn run(
    link: &dyn Transport,
    process_log: ProcessLog,
    attribution: &mut Attribution<'_>,
    time_for_other_work: Duration,
    observer: &mut dyn ProgressObserver,
) -> Outcome<(RankReplay, ReplayedLog)> {
    let ProcessLog {
        log,
        timebase,
        clock_domain,
        clock_uncertainty,
        lead,
        opening,
        last_polls,
        rendezvous,
        time_limit,
        ..
    } = process_log;
    let Attribution { measurement, paths, profile } = attribution;
    let recording = &measurement.recording;
    let tree = BinomialTree::new(link);
    let init = InitTimes::agree(&tree, opening).await?;

    // The replay also asks about activities that turn out to take no time. Those must not get a path in the profile, so
    // their hashes come from a copy of its tree.
    let mut scratch_tree = profile.tree.clone();
    let mut activities = ActivityPaths::new(paths);
    let [start, end] = recording.window.map(|ticks| timebase.time(ticks));
    let (last_poll_node, poll_ticks) = last_polls;
    let nodes = 0..recording.nodes.len() as NodeId;
    let input = ReplayInput {
        log,
        clock_domain,
        clock_uncertainty,
        call_times: call_times::of(recording, paths, &mut scratch_tree),
        start: start.saturating_sub(lead),
        end,
        last_node: measurement.closing_call.unwrap_or(ROOT),
        last_polls: (last_poll_node, timebase.length(poll_ticks)),
        kinds: nodes.map(|node| call_kinds::of(paths.nodes.operation(node))).collect(),
        identify: &mut |activity| activities.identify(activity, &mut scratch_tree),
        location_ids: recording.threads.iter().map(|thread| thread.location_id).collect(),
        workers: recording.count(LocationKind::Worker),
        rendezvous,
        timebase,
        time_limit,
        time_for_other_work,
        tuning: Tuning::default(),
    };
    let (findings, log) = popmeter_replay::replay(link, input, observer).await?;
    let job_computation = JobComputation::agree(&tree, profile).await?;

    // The findings go into a copy of the profile, which replaces the original only if all ranks have succeeded.
    let mut extended = profile.clone();
    let context =
        FindingsContext { rank: tree.rank(), recording, activities, init, job_computation, clock_uncertainty };
    let result = tree.step(Ok(context), |context| context.add_findings(findings, &mut extended, observer));
    let own_failure = result.as_ref().err().cloned();
    if let Some(failure) = tree.allreduce(own_failure, |first, other| *first = first.take().or(other)).await? {
        return Err(failure);
    }
    *profile = extended;
    Ok((result?, log))
}
