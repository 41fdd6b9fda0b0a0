//! Divides what the replay has charged to computation among the functions that were sampled in that computation.
//!
//! The replay knows computation only as the *interval* between two calls. The samples have divided each interval's time
//! into *parts*, one for each call path. Time on the critical path is divided in the same proportions. A delay cost is
//! divided by where the thread has taken longer than other threads, since that is what has made them wait.

use std::collections::BTreeMap;

use popmeter_transport::{BinomialTree, Outcome};
use serde::{Deserialize, Serialize};

use crate::attribution::profile::RankProfile;
use crate::attribution::split::split;
use crate::paths::tree::PathId;

/// The time in each part of each interval, summed over all threads of the job.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JobComputation {
    /// The key is the hash of the interval's call path.
    intervals: BTreeMap<u64, IntervalTotals>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct IntervalTotals {
    /// How many threads have computed in this interval.
    threads: u64,
    /// The nanoseconds of those threads, by the hash of the part's call path.
    parts: BTreeMap<u64, u64>,
}

/// The nanoseconds in one part of an interval.
#[derive(Clone, Copy)]
struct PartTimes {
    on_this_thread: u64,
    on_all_threads: u64,
}

impl JobComputation {
    /// Gives every rank the sums of all ranks.
    pub async fn agree(tree: &BinomialTree<'_>, profile: &RankProfile) -> Outcome<Self> {
        let mut own = Self::default();
        for (&(_, interval), parts) in &profile.computation_parts {
            let parts = parts.iter().map(|(&part, &nanos)| (profile.tree.path_hash(part), nanos)).collect();
            own.add(profile.tree.path_hash(interval), IntervalTotals { threads: 1, parts });
        }
        let merge = |all: &mut Self, other: Self| {
            for (interval, totals) in other.intervals {
                all.add(interval, totals);
            }
        };
        tree.allreduce(own, merge).await
    }

    fn add(&mut self, interval: u64, added: IntervalTotals) {
        let totals = self.intervals.entry(interval).or_default();
        totals.threads += added.threads;
        for (part, nanos) in added.parts {
            *totals.parts.entry(part).or_default() += nanos;
        }
    }

    /// Divides a delay cost that the replay has charged to `path` on `thread`. If `path` is a call, and not an interval
    /// of computation, it keeps the whole cost. `cost` and `sample_period` are nanoseconds.
    pub fn divide_cost(
        &self,
        profile: &RankProfile,
        thread: u32,
        path: PathId,
        cost: u64,
        sample_period: u64,
    ) -> Vec<(PathId, u64)> {
        let own_parts = profile.computation_parts.get(&(thread, path));
        let Some((own_parts, totals)) = own_parts.zip(self.intervals.get(&profile.tree.path_hash(path))) else {
            return vec![(path, cost)];
        };
        let times_of = |(&part, &on_this_thread)| PartTimes {
            on_this_thread,
            on_all_threads: totals.parts[&profile.tree.path_hash(part)],
        };
        let times: Vec<_> = own_parts.iter().map(times_of).collect();
        own_parts.keys().copied().zip(divide_by_excess(cost, &times, totals.threads, sample_period)).collect()
    }
}

/// Gives `cost` to the parts in which this thread has spent longer than the mean of all `threads`, by more than the
/// sampling error. What those excesses do not explain, as when the ranks take turns in being late, goes to all parts in
/// proportion to their time.
fn divide_by_excess(cost: u64, parts: &[PartTimes], threads: u64, sample_period: u64) -> Vec<u64> {
    let excesses = parts.iter().map(|part| {
        // A time that rests on n samples has a standard deviation of sqrt(n) periods.
        let sampling_error = (u128::from(part.on_this_thread) * u128::from(sample_period)).isqrt() as u64;
        let excess = part.on_this_thread.saturating_sub(part.on_all_threads / threads);
        if excess > sampling_error { excess } else { 0 }
    });
    // The other threads together cannot have waited for longer than the excess times the number of threads.
    let explained = cost.min(excesses.clone().sum::<u64>().saturating_mul(threads));
    let unexplained = split(cost - explained, parts.iter().map(|part| part.on_this_thread));
    split(explained, excesses).zip(unexplained).map(|(explained, unexplained)| explained + unexplained).collect()
}

/// Divides `value`, which the replay has charged to `path` on `thread`, in proportion to the thread's time in each
/// part. If `path` is a call, and not an interval of computation, it keeps the whole value.
pub fn divide_by_time(profile: &RankProfile, thread: u32, path: PathId, value: u64) -> Vec<(PathId, u64)> {
    match profile.computation_parts.get(&(thread, path)) {
        Some(parts) => parts.keys().copied().zip(split(value, parts.values().copied())).collect(),
        None => vec![(path, value)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Divides `cost` on one of two threads, with a sample period of 10 ns.
    fn divide(cost: u64, times: [(u64, u64); 2]) -> Vec<u64> {
        let parts = times.map(|(on_this_thread, on_all_threads)| PartTimes { on_this_thread, on_all_threads });
        divide_by_excess(cost, &parts, 2, 10)
    }

    #[test]
    fn an_excess_takes_only_the_cost_that_it_can_have_caused() {
        assert_eq!(divide(600, [(600, 1200), (600, 600)]), [0, 600]);
        assert_eq!(divide(1100, [(900, 1800), (100, 100)]), [900, 200]);
    }

    #[test]
    fn an_excess_within_sampling_error_takes_no_more_than_its_share() {
        assert_eq!(divide(64, [(310, 540), (10, 16)]), [62, 2]);
    }
}
