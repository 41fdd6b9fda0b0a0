//! Shares each thread's computation, whose length is exact, out over the places where its samples have found it.

use std::collections::{BTreeMap, HashMap};

use popmeter_pop::convention::SAMPLES_METRIC;
use popmeter_recording::{Computation, NodeId, Sample, ThreadRecording};

use crate::calltree::PathId;
use crate::counters::{Counts, Place, add_rates};
use crate::metrics;
use crate::paths::Paths;
use crate::placement::Placed;

/// By thread and by the path that computation has without samples: where it has gone.
pub type Shares = HashMap<(u32, PathId), BTreeMap<PathId, u64>>;

/// Parts that add up to `total` exactly. The weights must not all be zero.
pub fn split(total: u64, weights: impl Iterator<Item = u64> + Clone) -> impl Iterator<Item = u64> {
    let all: u128 = weights.clone().map(u128::from).sum();
    weights.scan((0, 0), move |(so_far, given), weight| {
        *so_far += u128::from(weight);
        let due = (u128::from(total) * *so_far / all.max(1)) as u64;
        Some(due - std::mem::replace(given, due))
    })
}

/// How much of `wall` some samples account for: all of it, unless their CPU time falls short by more than chance.
fn accounted(wall: u64, count: u64, cpu: u64) -> u64 {
    let chance = cpu / count.max(1) * ((4 * count).isqrt() + 1);
    if wall <= cpu + chance { wall * count.min(1) } else { cpu }
}

pub fn place(totals: &ThreadRecording, thread: u32, counts: &Counts<'_>, paths: &Paths<'_>, placed: &mut Placed) {
    // A sample knows the call before it, but not yet the next.
    let mut after = BTreeMap::<NodeId, (Vec<&Computation>, Vec<&Sample>)>::new();
    totals.computation.iter().for_each(|gap| after.entry(gap.from).or_default().0.push(gap));
    totals.samples.iter().for_each(|sample| after.entry(sample.after).or_default().1.push(sample));
    for (after, (gaps, samples)) in after.into_iter().filter(|(_, (gaps, _))| !gaps.is_empty()) {
        let (mut places, mut counted) = (BTreeMap::<PathId, u64>::new(), BTreeMap::<PathId, Place>::new());
        for sample in &samples {
            let path = paths.sample(sample.node, &mut placed.tree);
            *places.entry(path).or_default() += sample.nanos.max(1);
            add_rates(counted.entry(path).or_default().rates.get_or_insert_default(), &sample.rates);
            placed.add(metrics::named(SAMPLES_METRIC), path, thread, sample.count);
        }
        let (lengths, count) = (gaps.iter().map(|gap| gap.nanos), samples.iter().map(|sample| sample.count).sum());
        let sampled = split(accounted(lengths.clone().sum(), count, places.values().sum()), lengths);
        for (gap, sampled) in gaps.iter().zip(sampled) {
            let (home, sampled) = (paths.computation(gap.from, gap.to, &mut placed.tree), sampled.min(gap.nanos));
            let parts = places.keys().copied().zip(split(sampled, places.values().copied()));
            for (path, nanos) in parts.chain([(home, gap.nanos - sampled)]).filter(|&(_, nanos)| nanos > 0) {
                *placed.shares.entry((thread, home)).or_default().entry(path).or_default() += nanos;
                placed.add(metrics::named("comp"), path, thread, nanos);
                counted.entry(path).or_default().nanos += nanos;
            }
        }
        counts.place(after, &counted, thread, placed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_add_up_exactly() {
        assert_eq!(split(10, [1, 1, 1, 0].into_iter()).collect::<Vec<_>>(), [3, 3, 4, 0]);
    }

    #[test]
    fn samples_account_for_time_that_is_short_by_chance_but_not_for_a_sleep() {
        assert_eq!(
            [(1200, 100, 1000), (700, 100, 1000), (10_000, 100, 1000), (50, 0, 0)]
                .map(|(wall, count, cpu)| accounted(wall, count, cpu)),
            [1200, 700, 1000, 0]
        );
    }
}
