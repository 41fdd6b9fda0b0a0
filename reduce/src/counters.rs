//! Places what the counters have shown on the call paths that the computation has gone to.

use std::collections::BTreeMap;

use popmeter_pop::convention::counter::{COVERED_TIME, ESTIMATED_TIME};
use popmeter_profile::{Counted, NodeId, Rate, Recording, ThreadRecording};
use popmeter_transport::{Outcome, Transport, Tree};
use serde::{Deserialize, Serialize};

use crate::calltree::PathId;
use crate::metrics;
use crate::placement::Placed;
use crate::sharing::split;

/// The events of the job.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Events {
    /// The metric and the title of those that all ranks have counted. A missing count is not zero.
    pub shared: Vec<(String, String)>,
    pub left_out: Vec<String>,
}

impl Events {
    pub async fn agree(tree: &Tree<'_, impl Transport>, recording: Option<&Recording>) -> Outcome<Self> {
        let merge = |all: &mut Option<Self>, other: Option<Self>| match (all, other) {
            (Some(all), Some(other)) => all.merge(other),
            (all, other) => *all = all.take().or(other),
        };
        Ok(tree.agree(recording.map(Self::of), merge).await?.unwrap_or_default())
    }

    fn of(recording: &Recording) -> Self {
        let mut events = Self::default();
        for (event, counter) in recording.counters.iter().enumerate() {
            let mut counted = recording.threads.iter().flat_map(|thread| &thread.counted);
            match counted.any(|counted| counted.rates[event].nanos > 0) {
                true => events.shared.push((counter.metric.clone(), counter.title.clone())),
                false => events.left_out.push(counter.title.clone()),
            }
        }
        events
    }

    fn merge(&mut self, other: Self) {
        let only_other = other.shared.iter().filter(|event| !self.shared.contains(event)).cloned().collect::<Vec<_>>();
        let only_own = self.shared.extract_if(.., |event| !other.shared.contains(event));
        self.left_out.extend(only_own.chain(only_other).map(|(_, title)| title).chain(other.left_out));
        self.left_out.sort();
        self.left_out.dedup();
    }
}

/// One thread's counts, for the job's events.
pub struct Counts {
    by_start: BTreeMap<NodeId, Counted>,
    /// By event of the job: its place among the rank's, and its rate in all of the thread's computation.
    events: Vec<(usize, Rate)>,
}

/// Part of the computation after one call path.
#[derive(Default)]
pub struct Place {
    pub nanos: u64,
    /// From its samples, by event of the rank. `None` for what samples do not account for.
    pub rates: Option<Vec<Rate>>,
}

pub fn add_rates(sums: &mut Vec<Rate>, rates: &[Rate]) {
    sums.resize(rates.len(), Rate::default());
    sums.iter_mut().zip(rates).for_each(|(sum, &rate)| sum.add(rate));
}

impl Counts {
    pub fn new(recording: &Recording, totals: &ThreadRecording, job: &Events) -> Self {
        let (mut by_start, mut overall) = (BTreeMap::<_, Counted>::new(), Vec::new());
        for counted in &totals.counted {
            let all = by_start.entry(counted.after).or_default();
            (all.covered, all.span) = (all.covered + counted.covered, all.span + counted.span);
            add_rates(&mut all.rates, &counted.rates);
            add_rates(&mut overall, &counted.rates);
        }
        let find = |(metric, _): &(String, String)| {
            let event = recording.counters.iter().position(|counter| counter.metric == *metric)?;
            Some((event, *overall.get(event).filter(|rate| rate.nanos > 0)?))
        };
        Self { by_start, events: job.shared.iter().map(find).collect::<Option<_>>().unwrap_or_default() }
    }

    /// Computation that was never read, as on a thread that has got no counters, gets nothing and is not covered.
    pub fn place(&self, after: NodeId, places: &BTreeMap<PathId, Place>, thread: u32, placed: &mut Placed) {
        let Some(counted) = self.by_start.get(&after).filter(|_| !self.events.is_empty()) else { return };
        let times = places.values().map(|place| place.nanos);
        let nanos: u64 = times.clone().sum();
        let mut share_out = |metric, parts: &mut dyn Iterator<Item = u64>| {
            places.keys().zip(parts).for_each(|(&path, part)| placed.add(metric, path, thread, part));
        };
        share_out(metrics::named(COVERED_TIME), &mut times.clone());
        let running = self.events.iter().map(|&(event, _)| counted.rates[event].nanos).min().unwrap_or(0);
        let read = Rate { count: counted.covered, nanos: counted.span }.over(running.min(counted.span)).unwrap_or(0);
        share_out(metrics::named(ESTIMATED_TIME), &mut split(nanos.saturating_sub(read), times.clone()));
        for (number, &(event, overall)) in self.events.iter().enumerate() {
            let own = Some(counted.rates[event]).filter(|rate| rate.nanos > 0).unwrap_or(overall);
            // A thread that sleeps counts nothing, so what samples do not account for gets a share only if that is all.
            let expected = |place: &Place| {
                let sampled = place.rates.as_ref()?.get(event).and_then(|rate| rate.over(place.nanos));
                sampled.or(own.over(place.nanos))
            };
            let mut weights: Vec<_> = places.values().map(|place| expected(place).unwrap_or(0)).collect();
            if weights.iter().all(|&weight| weight == 0) {
                weights = times.clone().collect();
            }
            let total = own.over(counted.counting_time(nanos)).unwrap_or(0);
            share_out(metrics::of_event(number), &mut split(total, weights.iter().copied()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_events_that_all_ranks_have_are_kept() {
        let events = |names: &[&str]| Events {
            shared: names.iter().map(|&name| (name.into(), name.into())).collect(),
            left_out: Vec::new(),
        };
        let mut all = events(&["a", "b", "c"]);
        all.merge(events(&["d", "c", "a"]));
        assert_eq!((all.shared, all.left_out), (events(&["a", "c"]).shared, vec!["b".into(), "d".into()]));
    }
}
