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
    /// Where it cannot, as when the ranks take turns in being late, it goes to all.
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
        let excess = |(&part, &nanos): (&PathId, &u64)| {
            let chance = if part == home { 0 } else { (u128::from(nanos) * u128::from(period)).isqrt() as u64 };
            nanos.saturating_sub(totals[&placed.tree.identity(part)] / threads + chance)
        };
        match parts.iter().map(excess).collect::<Vec<_>>() {
            excesses if excesses.iter().any(|&excess| excess > 0) => {
                parts.keys().copied().zip(split(cost, excesses.into_iter())).collect()
            }
            _ => spread(placed, thread, home, cost),
        }
    }
}

/// In proportion to the thread's time.
pub fn spread(placed: &Placed, thread: u32, home: PathId, value: u64) -> Vec<(PathId, u64)> {
    match placed.shares.get(&(thread, home)) {
        Some(parts) => parts.keys().copied().zip(split(value, parts.values().copied())).collect(),
        None => vec![(home, value)],
    }
}
