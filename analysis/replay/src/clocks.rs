//! One time for the whole job: that of rank 0's host.
//!
//! Each rank ties its ticks to that time at the start and at the end, and times in between are interpolated.

use std::collections::BTreeMap;

use popmeter_transport::{Failure, Outcome, Transport, Tree};
use serde::{Deserialize, Serialize};

const ROUND_TRIPS: usize = 40;

/// What to add to a host's nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Offset {
    /// The most by which it can be wrong: half of each round trip that it rests on.
    pub uncertainty: u64,
    pub nanos: i64,
}

impl Offset {
    pub fn apply(self, nanos: u64) -> u64 {
        nanos.saturating_add_signed(self.nanos)
    }
}

/// Measures the offset of the clock `now`. Ranks with the same `domain` read the same clock, and get the same offset.
/// No rank returns before the last has entered.
pub async fn measure_offset(link: &impl Transport, domain: u64, now: impl Fn() -> u64) -> Outcome<Offset> {
    let tree = Tree::new(link);
    let common = tree.agree(Some(domain), |all, other| *all = all.filter(|&all| Some(all) == other)).await?;
    if common.is_some() {
        return Ok(Offset::default());
    }
    let mut own = Offset::default();
    if let Some(parent) = tree.parent() {
        let (parents_domain, parents): (u64, Offset) = tree.receive(parent).await?;
        tree.send(parent, Ok(&(parents_domain != domain))).await?;
        own = if parents_domain == domain { parents } else { ask(&tree, parent, parents, &now).await? };
    }
    for child in tree.children().iter().rev().map(|ranks| ranks.start) {
        tree.send(child, Ok(&(domain, own))).await?;
        for _ in 0..if tree.receive(child).await? { ROUND_TRIPS } else { 0 } {
            tree.receive::<()>(child).await?;
            tree.send(child, Ok(&now())).await?;
        }
    }
    let keep_best = |all: &mut BTreeMap<u64, Offset>, other: BTreeMap<u64, Offset>| {
        other.into_iter().for_each(|(domain, offset)| {
            _ = all.entry(domain).and_modify(|best| *best = offset.min(*best)).or_insert(offset)
        });
    };
    Ok(tree.agree(BTreeMap::from([(domain, own)]), keep_best).await?[&domain])
}

async fn ask(tree: &Tree<'_, impl Transport>, parent: u32, parents: Offset, now: impl Fn() -> u64) -> Outcome<Offset> {
    let mut best = Offset { uncertainty: u64::MAX, nanos: 0 };
    for _ in 0..ROUND_TRIPS {
        let asked = now();
        tree.send(parent, Ok::<_, &Failure>(&())).await?;
        let answer: u64 = tree.receive(parent).await?;
        let half = now().saturating_sub(asked).div_ceil(2);
        let nanos = parents.nanos + answer.wrapping_sub(asked + half) as i64;
        best = best.min(Offset { uncertainty: parents.uncertainty + half, nanos });
    }
    Ok(best)
}

/// Converts a rank's ticks to the job's nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Timebase {
    ticks: u64,
    nanos: u64,
    /// Nanoseconds per tick, with 64 binary places.
    slope: u128,
}

impl Timebase {
    /// The line through two pairs of ticks and the job's nanoseconds.
    pub fn through([ticks, nanos]: [u64; 2], [last_ticks, last_nanos]: [u64; 2]) -> Self {
        let rise = u128::from(last_nanos.saturating_sub(nanos)) << 64;
        Self { ticks, nanos, slope: rise.div_ceil(last_ticks.saturating_sub(ticks).max(1).into()) }
    }

    #[inline]
    pub fn length(self, ticks: u64) -> u64 {
        (u128::from(ticks).wrapping_mul(self.slope) >> 64) as u64
    }

    #[inline]
    pub fn time(self, ticks: u64) -> u64 {
        self.nanos.saturating_add(self.length(ticks.saturating_sub(self.ticks)))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use popmeter_transport::simulate;

    use super::*;

    #[test]
    fn ranks_of_one_host_get_one_offset_which_is_within_its_uncertainty() {
        let time = Cell::new(0);
        let ahead = |rank: u32| u64::from(rank % 3) * 1_000_000_000_000;
        let run = simulate(20, 1, async |link| {
            let now = || time.replace(time.get() + 7) + ahead(link.rank());
            measure_offset(&link, (link.rank() % 3).into(), now).await.unwrap()
        });
        for (offset, rank) in run.results.iter().flatten().zip(0..) {
            assert_eq!(Some(*offset), run.results[rank as usize % 3]);
            assert!(offset.nanos.abs_diff(-(ahead(rank) as i64)) <= offset.uncertainty, "{offset:?}");
            assert!(offset.uncertainty < 100);
        }
    }

    #[test]
    fn drift_is_spread_evenly_over_a_week() {
        let week = 7 * 86_400 * 1_000_000_000;
        let timebase = Timebase::through([50, 1000], [50 + 3 * week, 1000 + week + 600]);
        assert_eq!([0, week, 3 * week].map(|ticks| timebase.time(50 + ticks)), [1000, 1200 + week / 3, 1600 + week]);
    }
}
