//! Accumulates one rank's results during the passes.

use std::collections::BTreeMap;

use popmeter_metrics::WaitState;

use super::activity::ActivitySite;
use super::findings::{Measure, QualityCounts, WORST_KEPT, WaitInstance};
use super::hash::ReplayMap;

/// The instances of one wait state.
#[derive(Default)]
pub struct WaitInstances {
    /// An instance at the edge of a window counts in part.
    pub count: f64,
    /// At most [`WORST_KEPT`] instances, the longest first.
    pub worst: Vec<WaitInstance>,
}

impl WaitInstances {
    /// Keeps `instance` if it is among the longest.
    #[inline]
    pub fn offer(&mut self, instance: WaitInstance) {
        let worst = &mut self.worst;
        if worst.get(WORST_KEPT - 1).is_none_or(|least| least.length < instance.length) {
            worst.insert(worst.partition_point(|other| other.length >= instance.length), instance);
            worst.truncate(WORST_KEPT);
        }
    }
}

/// Nanoseconds by site, for a measure that grows with every segment of a timeline. It adds faster than [`RankTotals`].
#[derive(Default)]
pub struct SiteNanos {
    /// By location, and then by activity.
    nanos: Vec<Vec<u64>>,
}

impl SiteNanos {
    #[inline]
    pub fn add(&mut self, site: ActivitySite, nanos: u64) {
        let sums = self.nanos.get_mut(site.location as usize);
        match sums.and_then(|sums| sums.get_mut(site.activity as usize)) {
            Some(sum) => *sum += nanos,
            None => self.add_new(site, nanos),
        }
    }

    #[cold]
    fn add_new(&mut self, ActivitySite { activity, location }: ActivitySite, nanos: u64) {
        self.nanos.resize(self.nanos.len().max(location as usize + 1), Vec::new());
        let sums = &mut self.nanos[location as usize];
        sums.resize(activity as usize, 0);
        sums.push(nanos);
    }

    /// The sums that are not zero.
    pub fn values(&self) -> impl Iterator<Item = (ActivitySite, u64)> {
        self.nanos.iter().zip(0..).flat_map(|(sums, location)| {
            let sums = sums.iter().zip(0..).filter(|&(&nanos, _)| nanos > 0);
            sums.map(move |(&nanos, activity)| (ActivitySite { activity, location }, nanos))
        })
    }
}

/// One rank's results for a whole run, or for the counted time of one window.
#[derive(Default)]
pub struct RankTotals {
    /// The few measures that each site has. The key is the activity in the upper half and the location in the lower.
    /// Sums are `f64` because costs are fractions. Whole nanoseconds stay exact in that for 100 days.
    values: ReplayMap<u64, Vec<(Measure, f64)>>,
    /// For each other rank, the nanoseconds in all wait states whose cause was there.
    pub waited_for: ReplayMap<u32, f64>,
    pub instances: BTreeMap<WaitState, WaitInstances>,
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

    /// All sums, in no particular order. A sum can be zero.
    pub fn values(&self) -> impl Iterator<Item = (ActivitySite, Measure, f64)> {
        self.values.iter().flat_map(|(&site, sums)| {
            let site = ActivitySite { activity: (site >> 32) as u32, location: site as u32 };
            sums.iter().map(move |&(measure, sum)| (site, measure, sum))
        })
    }
}
