//! The results of one rank while they grow.

use std::collections::BTreeMap;

use popmeter_metrics::WaitState;

use crate::{Activity, Doubts, FastMap, Findings, Instance, Measure, Pair, Summary, Value, WORST_KEPT};

/// Calls that follow each other in ever new orders could make the square of the call paths.
const MAX_REMEMBERED: usize = 1 << 16;

/// A rank's own number for all activities that have one identity.
pub type ActivityId = u32;

pub struct Activities<'a> {
    identify: &'a mut dyn FnMut(Activity) -> u64,
    of_calls: Vec<Option<ActivityId>>,
    of_gaps: FastMap<u64, ActivityId>,
    by_identity: FastMap<u64, ActivityId>,
    pub identities: Vec<u64>,
}

impl<'a> Activities<'a> {
    pub fn new(identify: &'a mut dyn FnMut(Activity) -> u64, nodes: usize) -> Self {
        let (of_gaps, by_identity, identities) = Default::default();
        Self { identify, of_calls: vec![None; nodes], of_gaps, by_identity, identities }
    }

    #[cold]
    fn intern(&mut self, activity: Activity) -> ActivityId {
        let identity = (self.identify)(activity);
        *self.by_identity.entry(identity).or_insert_with(|| {
            self.identities.push(identity);
            self.identities.len() as ActivityId - 1
        })
    }

    #[inline]
    pub fn call(&mut self, node: u32) -> ActivityId {
        let id = self.of_calls[node as usize].unwrap_or_else(|| self.intern(Activity::Call(node)));
        self.of_calls[node as usize] = Some(id);
        id
    }

    #[inline]
    pub fn computation(&mut self, from: u32, to: u32) -> ActivityId {
        let key = u64::from(from) << 32 | u64::from(to);
        self.of_gaps.get(&key).copied().unwrap_or_else(|| {
            if self.of_gaps.len() >= MAX_REMEMBERED {
                self.of_gaps.clear();
            }
            let id = self.intern(Activity::Computation { from, to });
            self.of_gaps.insert(key, id);
            id
        })
    }

    #[inline]
    pub fn with_identity(&self, identity: u64) -> Option<ActivityId> {
        self.by_identity.get(&identity).copied()
    }
}

/// Where something is charged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Spot {
    pub activity: ActivityId,
    pub location: u32,
}

#[derive(Default)]
pub struct Totals {
    /// By spot, the few measures that it has. Costs are fractions, and whole numbers stay exact for 100 days.
    values: FastMap<u64, Vec<(Measure, f64)>>,
    pub pairs: FastMap<u32, Pair>,
    /// With their count.
    worst: BTreeMap<WaitState, (u64, Vec<Instance>)>,
    pub doubts: Doubts,
    pub events: u64,
}

impl Totals {
    #[inline]
    pub fn add(&mut self, measure: Measure, Spot { activity, location }: Spot, value: f64) {
        let values = self.values.entry(u64::from(activity) << 32 | u64::from(location)).or_default();
        match values.iter_mut().find(|(known, _)| *known == measure) {
            Some((_, sum)) => *sum += value,
            None => values.push((measure, value)),
        }
    }

    pub fn forget(&mut self, is_unwanted: impl Fn(Measure) -> bool) {
        self.values.values_mut().for_each(|values| values.retain(|&(measure, _)| !is_unwanted(measure)));
    }

    #[inline]
    pub fn note_instance(&mut self, state: WaitState, instance: Instance) {
        let (count, worst) = self.worst.entry(state).or_default();
        *count += 1;
        if worst.get(WORST_KEPT - 1).is_none_or(|least| least.length < instance.length) {
            worst.insert(worst.partition_point(|other| other.length >= instance.length), instance);
            worst.truncate(WORST_KEPT);
        }
    }

    pub fn instances(&self) -> BTreeMap<WaitState, u64> {
        self.worst.iter().map(|(&state, &(count, _))| (state, count)).collect()
    }

    pub fn into_findings(self, identities: &[u64], summary: Summary) -> Findings {
        let mut values = Vec::new();
        for (spot, sums) in self.values {
            let (activity, location) = (identities[(spot >> 32) as usize], spot as u32);
            values.extend(sums.iter().map(|&(measure, sum)| Value {
                measure,
                activity,
                location,
                value: sum.round() as u64,
            }));
        }
        values.retain(|value| value.value > 0);
        values.sort_by_key(|value| (value.measure, value.activity, value.location));
        let worst = self.worst.into_iter().map(|(state, (_, worst))| (state, worst)).collect();
        Findings { values, pairs: self.pairs.into_iter().collect(), worst, summary }
    }
}
