//! Takes what the replay has charged to computation down to the functions that were sampled there.

use std::collections::BTreeMap;

use popmeter_transport::{Outcome, Transport, Tree};

use crate::calltree::PathId;
use crate::placement::Placed;
use crate::sharing::split;

/// The time in each sampled part of each stretch of computation, over all threads that have that stretch.
pub struct Means {
    /// By the identity of the stretch: how many threads have it, and their sums by the identity of the part.
    totals: BTreeMap<u64, (u64, BTreeMap<u64, u64>)>,
}

impl Means {
    pub async fn agree(tree: &Tree<'_, impl Transport>, placed: &Placed) -> Outcome<Self> {
        let merge = |all: &mut BTreeMap<u64, (u64, BTreeMap<u64, u64>)>,
                     other: BTreeMap<u64, (u64, BTreeMap<u64, u64>)>| {
            for (home, (threads, parts)) in other {
                let all = all.entry(home).or_default();
                all.0 += threads;
                parts.into_iter().for_each(|(part, nanos)| *all.1.entry(part).or_default() += nanos);
            }
        };
        let mut own = BTreeMap::new();
        for (&(_, home), parts) in &placed.shares {
            let parts = parts.iter().map(|(&part, &nanos)| (placed.tree.identity(part), nanos)).collect();
            merge(&mut own, [(placed.tree.identity(home), (1, parts))].into());
        }
        Ok(Self { totals: tree.agree(own, merge).await? })
    }

    /// A cost goes to the parts in which the thread has spent longer than the mean, as far as sampling can tell.
    /// What that does not explain, as when the ranks take turns in being late, goes to all.
    pub fn spread_cost(
        &self,
        placed: &Placed,
        thread: u32,
        home: PathId,
        cost: u64,
        period: u64,
    ) -> Vec<(PathId, u64)> {
        let Some((parts, (threads, totals))) =
            placed.shares.get(&(thread, home)).zip(self.totals.get(&placed.tree.identity(home)))
        else {
            return vec![(home, cost)];
        };
        let times: Vec<_> = parts.iter().map(|(&part, &nanos)| (nanos, totals[&placed.tree.identity(part)])).collect();
        parts.keys().copied().zip(blame(cost, &times, *threads, period)).collect()
    }
}

/// `times` holds each part's time on this thread, and its sum over `threads`.
fn blame(cost: u64, times: &[(u64, u64)], threads: u64, period: u64) -> Vec<u64> {
    let excesses = times.iter().map(|&(nanos, total)| {
        let chance = (u128::from(nanos) * u128::from(period)).isqrt() as u64;
        Some(nanos.saturating_sub(total / threads)).filter(|&excess| excess > chance).unwrap_or(0)
    });
    // That is the most that the other threads can have waited for it.
    let explained = cost.min(excesses.clone().sum::<u64>().saturating_mul(threads));
    let rest = split(cost - explained, times.iter().map(|&(nanos, _)| nanos));
    split(explained, excesses).zip(rest).map(|(explained, rest)| explained + rest).collect()
}

/// In proportion to the thread's time.
pub fn spread(placed: &Placed, thread: u32, home: PathId, value: u64) -> Vec<(PathId, u64)> {
    match placed.shares.get(&(thread, home)) {
        Some(parts) => parts.keys().copied().zip(split(value, parts.values().copied())).collect(),
        None => vec![(home, value)],
    }
}

#[cfg(test)]
mod tests {
    use super::blame;

    #[test]
    fn an_excess_takes_only_the_cost_that_it_can_have_caused() {
        assert_eq!(blame(600, &[(600, 1200), (600, 600)], 2, 10), [0, 600]);
        assert_eq!(blame(1100, &[(900, 1800), (100, 100)], 2, 10), [900, 200]);
    }

    #[test]
    fn an_excess_within_sampling_error_takes_no_more_than_its_share() {
        assert_eq!(blame(64, &[(310, 540), (10, 16)], 2, 10), [62, 2]);
    }
}
