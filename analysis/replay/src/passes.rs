//! Runs the three passes in order, on the whole run or on one window of it.

use std::collections::BTreeSet;

use popmeter_eventlog::Log;
use popmeter_transport::Outcome;

use crate::backward::pass::run_backward_pass;
use crate::exchange::rounds::Exchange;
use crate::forward::pass::{ForwardPass, ForwardResults};
use crate::model::activity::Activities;
use crate::model::call::CallEntry;
use crate::model::context::ReplayContext;
use crate::model::hash::MatchKey;
use crate::model::per_network::IdealTimes;
use crate::model::totals::RankTotals;
use crate::prepass::{RequestOutcomes, find_request_outcomes};
use crate::time_limit::TimeLimit;

/// If more channels and communicators than this have unmatched operations, the replay fails: it would mean little.
const MAX_EXCLUDED: usize = 1 << 16;

/// What the passes have found on one rank.
#[derive(Default)]
pub struct PassResults {
    pub totals: RankTotals,
    /// How long the master takes on each ideal network.
    pub ideal: IdealTimes,
    /// The time that the master has spent outside MPI.
    pub outside_mpi: u64,
    /// Why there are no critical path and no long-term costs, if there are none.
    pub no_path: Option<String>,
}

/// What to do about operations that lack their counterpart at the end.
#[derive(Clone, Copy)]
pub enum Unmatched<'a> {
    /// Their channels and communicators are left out. This is for a whole run.
    LeaveOut,
    /// They are only counted, since a window always ends with some. The given channels and communicators are left out.
    Count(&'a BTreeSet<MatchKey>),
}

/// Replays `log`. If any rank runs out of time or memory in the first two passes, all return the reason instead.
pub async fn run_passes(
    exchange: &mut Exchange<'_>,
    context: &ReplayContext,
    log: &mut Log,
    unmatched: Unmatched<'_>,
    activities: &mut Activities<'_>,
    time_limit: &mut TimeLimit<'_>,
) -> Outcome<Result<PassResults, String>> {
    let mut check = || time_limit.check_prepass();
    let outcomes = exchange.local(|_, _| Ok(find_request_outcomes(log, &mut check).map_err(|error| error.to_string())));
    let own_stop = outcomes.as_ref().and_then(|outcomes| outcomes.as_ref().err().cloned());
    if let Some(reason) = exchange.allreduce(own_stop, |all, other| *all = all.take().or(other)).await? {
        return Ok(Err(reason));
    }
    let outcomes = outcomes.and_then(Result::ok).unwrap_or_default();

    let forward = run_forward_pass(exchange, context, log, &outcomes, unmatched, activities, time_limit).await?;
    let ForwardResults { mut totals, mut backward_log, ideal, outside_mpi, master_end } = match forward {
        Ok(results) => results,
        Err(reason) => return Ok(Err(reason)),
    };

    // The critical path ends on the master that finishes last, or on one that is at work where a window ends.
    let time = if context.is_cut { master_end } else { context.end };
    let own_end = CallEntry { time, rank: context.rank, location: 0 };
    let path_end = exchange.allreduce(own_end, |all, other| *all = other.max(*all)).await?;
    let is_hosted = context.ranks <= context.tuning.hosted_ranks;
    let no_path =
        run_backward_pass(exchange, is_hosted, path_end, &mut backward_log, &log.store, &mut totals, time_limit)
            .await?;
    Ok(Ok(PassResults { totals, ideal, outside_mpi, no_path }))
}

/// Runs the forward pass once or twice.
///
/// If a channel lacks one send or receive, all later ones on it are paired wrongly, and likewise on a communicator that
/// lacks a collective call. Only the end of the run shows that. The pass is then repeated without those.
async fn run_forward_pass(
    exchange: &mut Exchange<'_>,
    context: &ReplayContext,
    log: &mut Log,
    outcomes: &RequestOutcomes,
    on_unmatched: Unmatched<'_>,
    activities: &mut Activities<'_>,
    time_limit: &mut TimeLimit<'_>,
) -> Outcome<Result<ForwardResults, String>> {
    let mut excluded = BTreeSet::new();
    let mut unmatched = 0;
    let store_usage = log.store.usage.clone();
    loop {
        // A second attempt takes over the room that the first one's backward-pass log has used.
        log.store.usage = store_usage.clone();
        let (left_out, may_repeat) = match on_unmatched {
            Unmatched::LeaveOut => (&excluded, excluded.is_empty()),
            Unmatched::Count(left_out) => (left_out, false),
        };
        let mut pass = ForwardPass::new(exchange, context, log, outcomes, left_out);
        if let Some(reason) = pass.run(exchange, activities, time_limit).await? {
            return Ok(Err(reason));
        }
        if excluded.is_empty() {
            unmatched = pass.unmatched().map(|(_, count)| count as u64).sum();
        }
        let own = pass.unmatched().map(|(key, _)| key).filter(|_| may_repeat).collect();
        let lacking = union_of_all_ranks(exchange, own).await?;
        if lacking.is_empty() {
            let results = exchange.local(|_, _| Ok(pass.finish()));
            exchange.barrier().await?;
            let mut results = results.expect("the barrier has reported any failure");
            results.totals.quality.unmatched = unmatched;
            return Ok(Ok(results));
        }
        drop(pass);
        excluded = lacking;
    }
}

/// Gives every rank the channels and communicators to exclude. It fails if there are more than [`MAX_EXCLUDED`].
pub async fn union_of_all_ranks(exchange: &mut Exchange<'_>, own: BTreeSet<MatchKey>) -> Outcome<BTreeSet<MatchKey>> {
    let merge = |all: &mut BTreeSet<MatchKey>, other: BTreeSet<MatchKey>| {
        all.extend(other.into_iter().take((MAX_EXCLUDED + 1).saturating_sub(all.len())))
    };
    let excluded = exchange.allreduce(own, merge).await?;
    if excluded.len() > MAX_EXCLUDED {
        exchange.local::<()>(|_, _| Err(format!("over {MAX_EXCLUDED} channels lack sends or receives").into()));
        exchange.barrier().await?;
    }
    Ok(excluded)
}
