//! Accumulates one rank's results during the passes.

use std::collections::BTreeMap;

use popmeter_metrics::WaitState;

use super::activity::ActivitySite;
use super::findings::{
    Findings, Measure, PartnerTotals, QualityCounts, ReplaySummary, Severity, WORST_KEPT, WaitInstance,
};
use super::hash::ReplayMap;

/// The instances of one wait state.
#[derive(Default)]
struct WaitInstances {
    count: u64,
    /// At most [`WORST_KEPT`] instances, the longest first.
    worst: Vec<WaitInstance>,
}

/// The sums from which a rank's [`Findings`] are made.
#[derive(Default)]
pub struct RankTotals {
    /// The few measures that each site has. The key is the activity in the upper half and the location in the lower.
    /// Sums are `f64` because costs are fractions. Whole nanoseconds stay exact in that for 100 days.
    values: ReplayMap<u64, Vec<(Measure, f64)>>,
    /// The key is the other rank.
    pub pairs: ReplayMap<u32, PartnerTotals>,
    instances: BTreeMap<WaitState, WaitInstances>,
    pub quality: QualityCounts,
    /// The number of calls that have been replayed.
    pub events: u64,
}

impl RankTotals {
    #[inline]
    pub fn add(&mut self, measure: Measure, ActivitySite { activity, location }: ActivitySite, value: f64) {
        let values = self.values.entry(u64::from(activity) << 32 | u64::from(location)).or_default();
        match values.iter_mut().find(|(known, _)| *known == measure) {
            Some((_, sum)) => *sum += value,
            None => values.push((measure, value)),
        }
    }

    /// Drops all values of the measures that `is_unwanted` selects.
    pub fn discard(&mut self, is_unwanted: impl Fn(Measure) -> bool) {
        for values in self.values.values_mut() {
            values.retain(|&(measure, _)| !is_unwanted(measure));
        }
    }

    /// Counts an instance of a wait state, and keeps it if it is among the longest.
    #[inline]
    pub fn add_instance(&mut self, state: WaitState, instance: WaitInstance) {
        let WaitInstances { count, worst } = self.instances.entry(state).or_default();
        *count += 1;
        if worst.get(WORST_KEPT - 1).is_none_or(|least| least.length < instance.length) {
            worst.insert(worst.partition_point(|other| other.length >= instance.length), instance);
            worst.truncate(WORST_KEPT);
        }
    }

    pub fn instance_counts(&self) -> BTreeMap<WaitState, u64> {
        self.instances.iter().map(|(&state, instances)| (state, instances.count)).collect()
    }

    /// Rounds the sums, and replaces each activity's id by its entry in `identities`.
    pub fn into_findings(self, identities: &[u64], summary: ReplaySummary) -> Findings {
        let mut values = Vec::new();
        for (site, sums) in self.values {
            let (activity, location) = (identities[(site >> 32) as usize], site as u32);
            for (measure, sum) in sums {
                values.push(Severity { measure, activity, location, value: sum.round() as u64 });
            }
        }
        values.retain(|value| value.value > 0);
        values.sort_by_key(|value| (value.measure, value.activity, value.location));
        let worst = self.instances.into_iter().map(|(state, instances)| (state, instances.worst)).collect();
        Findings { values, pairs: self.pairs.into_iter().collect(), worst, summary }
    }
}
