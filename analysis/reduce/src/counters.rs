//! Places what the counters have shown on the call paths that the computation has gone to.

use std::collections::BTreeMap;

use popmeter_pop::convention::counter::{COVERED_TIME, ESTIMATED_TIME};
use popmeter_recording::{Counted, NodeId, Rate, Recording, ThreadRecording};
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
            match counted.any(|counted| counted.counts[event].is_some()) {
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
pub struct Counts<'a> {
    by_start: BTreeMap<NodeId, Vec<&'a Counted>>,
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

impl<'a> Counts<'a> {
    pub fn new(recording: &Recording, totals: &'a ThreadRecording, job: &Events) -> Self {
        let mut by_start = BTreeMap::<_, Vec<_>>::new();
        totals.counted.iter().for_each(|counted| by_start.entry(counted.after).or_default().push(counted));
        let find = |(metric, _): &(String, String)| {
            let event = recording.counters.iter().position(|counter| counter.metric == *metric)?;
            let mut overall = Rate::default();
            for counted in &totals.counted {
                counted.counts[event].inspect(|&count| overall.add(Rate { count, nanos: counted.nanos }));
            }
            (overall.nanos > 0).then_some((event, overall))
        };
        Self { by_start, events: job.shared.iter().map(find).collect::<Option<_>>().unwrap_or_default() }
    }

    /// Computation that was never read, as on a thread that has got no counters, gets nothing and is not covered.
    pub fn place(&self, after: NodeId, places: &BTreeMap<PathId, Place>, thread: u32, placed: &mut Placed) {
        let times: Vec<_> = places.values().map(|place| place.nanos).collect();
        let all: u64 = times.iter().sum();
        let Some(counted) = self.by_start.get(&after).filter(|_| !self.events.is_empty() && all > 0) else { return };
        let mut share_out = |metric, total, weights: &[u64]| {
            let parts = places.keys().zip(split(total, weights.iter().copied()));
            parts.for_each(|(&path, part)| placed.add(metric, path, thread, part));
        };
        let sum = |of: &dyn Fn(&Counted) -> u64| counted.iter().map(|&counted| of(counted)).sum::<u64>();
        let nanos = sum(&|counted| counted.nanos).min(all);
        let read = sum(&|counted| counted.read).min(nanos);
        share_out(metrics::named(COVERED_TIME), read, &times);
        share_out(metrics::named(ESTIMATED_TIME), nanos - read, &times);
        for (number, &(event, overall)) in self.events.iter().enumerate() {
            let count = sum(&|counted| counted.counts[event].or(overall.over(counted.nanos)).unwrap_or(0));
            // A thread that sleeps counts nothing, so what samples do not account for gets a share only if that is all.
            let expected = |place: &Place| {
                let sampled = place.rates.as_ref()?.get(event).and_then(|rate| rate.over(place.nanos));
                sampled.or(Rate { count, nanos }.over(place.nanos))
            };
            let weights: Vec<_> = places.values().map(|place| expected(place).unwrap_or(0)).collect();
            share_out(
                metrics::of_event(number),
                count,
                if weights.iter().any(|&weight| weight > 0) { &weights } else { &times },
            );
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
