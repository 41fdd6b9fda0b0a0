//! Measures how far each host's clock is from rank 0's, with messages of popmeter's own.

use std::collections::BTreeMap;

use popmeter_transport::{BinomialTree, Failure, Outcome, Transport};
use serde::{Deserialize, Serialize};

/// How often a rank reads its parent's clock. The reading with the shortest round trip counts.
const ROUND_TRIPS: usize = 40;

/// The difference between the job's clock and one host's. Offsets are ordered by their uncertainty, so the least is the
/// best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClockOffset {
    /// The most by which `nanos` can be wrong: half of each round trip on the way from rank 0.
    pub uncertainty: u64,
    /// What to add to the host's time to get the job's.
    pub nanos: i64,
}

impl ClockOffset {
    /// Converts a time on the host's clock to the job's.
    pub fn apply(self, nanos: u64) -> u64 {
        nanos.saturating_add_signed(self.nanos)
    }
}

/// Measures the offset of this rank's clock, `now`. All ranks must call this, and none returns before the last has
/// entered.
///
/// Ranks with the same `domain` read the same clock, and get the same offset. Offsets pass down the binomial tree: a
/// rank that has another clock than its parent measures the difference by ping-pong messages.
pub async fn measure_offset(transport: &dyn Transport, domain: u64, now: impl Fn() -> u64) -> Outcome<ClockOffset> {
    let tree = BinomialTree::new(transport);
    let common = tree.allreduce(Some(domain), |all, other| *all = all.filter(|&all| Some(all) == other)).await?;
    if common.is_some() {
        return Ok(ClockOffset::default());
    }
    let mut own = ClockOffset::default();
    if let Some(parent) = tree.parent() {
        let (parent_domain, parent_offset): (u64, ClockOffset) = tree.receive(parent).await?;
        tree.send(parent, Ok(&(parent_domain != domain))).await?;
        own =
            if parent_domain == domain { parent_offset } else { ping_pong(&tree, parent, parent_offset, &now).await? };
    }
    for child in tree.children().iter().rev().map(|ranks| ranks.start) {
        tree.send(child, Ok(&(domain, own))).await?;
        let has_other_clock: bool = tree.receive(child).await?;
        if has_other_clock {
            for _ in 0..ROUND_TRIPS {
                tree.receive::<()>(child).await?;
                tree.send(child, Ok(&now())).await?;
            }
        }
    }
    // Several ranks of one domain may have measured. All take the best result, so that their times stay comparable.
    let keep_best = |all: &mut BTreeMap<u64, ClockOffset>, other: BTreeMap<u64, ClockOffset>| {
        for (domain, offset) in other {
            all.entry(domain).and_modify(|best| *best = offset.min(*best)).or_insert(offset);
        }
    };
    Ok(tree.allreduce(BTreeMap::from([(domain, own)]), keep_best).await?[&domain])
}

/// Reads the parent's clock repeatedly, and takes each reading to be from the middle of its round trip.
async fn ping_pong(
    tree: &BinomialTree<'_>,
    parent: u32,
    parent_offset: ClockOffset,
    now: impl Fn() -> u64,
) -> Outcome<ClockOffset> {
    let mut best = ClockOffset { uncertainty: u64::MAX, nanos: 0 };
    for _ in 0..ROUND_TRIPS {
        let asked = now();
        tree.send(parent, Ok::<_, &Failure>(&())).await?;
        let answer: u64 = tree.receive(parent).await?;
        let half = now().saturating_sub(asked).div_ceil(2);
        let nanos = parent_offset.nanos + answer.wrapping_sub(asked + half) as i64;
        best = best.min(ClockOffset { uncertainty: parent_offset.uncertainty + half, nanos });
    }
    Ok(best)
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
        let run = simulate(20, 1, async |transport| {
            let now = || time.replace(time.get() + 7) + ahead(transport.rank());
            measure_offset(&transport, (transport.rank() % 3).into(), now).await.unwrap()
        });
        for (offset, rank) in run.results.iter().flatten().zip(0..) {
            assert_eq!(Some(*offset), run.results[rank as usize % 3]);
            assert!(offset.nanos.abs_diff(-(ahead(rank) as i64)) <= offset.uncertainty, "{offset:?}");
            assert!(offset.uncertainty < 100);
        }
    }
}
