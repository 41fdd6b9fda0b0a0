//! Step 1 of the reduction: the few figures that all ranks must have alike before each can work on its own recording.

use popmeter_recording::{Counter, Recording, SLICES};
use popmeter_transport::{BinomialTree, Outcome};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct JobParameters {
    /// The length of the job's measured window, which is that of the longest rank's.
    pub window_nanos: u64,
    /// The width of the time slices into which the window is cut.
    pub slice_nanos: u64,
    pub events: JobEvents,
    /// Whether any rank has had work on a GPU.
    pub has_devices: bool,
}

impl JobParameters {
    /// Gives every rank the same parameters. `recording` is `None` on a rank without a measurement.
    pub async fn agree(tree: &BinomialTree<'_>, recording: Option<&Recording>) -> Outcome<Self> {
        let own = recording.and_then(|own| Some([own.threads.first()?.nanos(), own.slice_nanos])).unwrap_or_default();
        let has_devices = recording.is_some_and(|own| !own.gpu.devices.is_empty());
        let merge = |(all, any): &mut ([u64; 2], bool), (other, has_devices): ([u64; 2], bool)| {
            *all = [all[0].max(other[0]), all[1].max(other[1])];
            *any |= has_devices;
        };
        let largest = tree.allreduce((own, has_devices), merge).await;
        // A failure of the first exchange is returned only after the second, in which all ranks must take part.
        let events = JobEvents::agree(tree, recording).await?;
        let ([window_nanos, widest_slice], has_devices) = largest?;
        Ok(Self { window_nanos, slice_nanos: slice_width(widest_slice, window_nanos), events, has_devices })
    }
}

/// Doubles the widest slice of any rank until [`SLICES`] slices cover the window. The recorder also widens slices by
/// doubling, so each edge of the job's slices is an edge of every thread's own slices too.
fn slice_width(widest: u64, window: u64) -> u64 {
    widest.max(1) * window.div_ceil(widest.max(1) * SLICES as u64).next_power_of_two()
}

/// The hardware and software events that the job has counted.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JobEvents {
    /// The events that all ranks have counted. Only these become metrics, since a missing count would read as zero.
    pub shared: Vec<Counter>,
    /// The titles of the events for which some rank has no count.
    pub left_out: Vec<String>,
    /// Whether all of the ranks have opened events, but none has a count.
    is_without_counts: bool,
}

impl JobEvents {
    async fn agree(tree: &BinomialTree<'_>, recording: Option<&Recording>) -> Outcome<Self> {
        // A rank without a measurement contributes `None`, which takes no event away from the others.
        let merge = |all: &mut Option<Self>, other: Option<Self>| match (all, other) {
            (Some(all), Some(other)) => all.merge(other),
            (all, other) => *all = all.take().or(other),
        };
        Ok(tree.allreduce(recording.map(Self::of_rank), merge).await?.unwrap_or_default())
    }

    fn of_rank(recording: &Recording) -> Self {
        let mut events = Self::default();
        for (event, counter) in recording.counters.iter().enumerate() {
            let mut readings = recording.threads.iter().flat_map(|thread| &thread.counted);
            if readings.any(|counted| counted.counts[event].is_some()) {
                events.shared.push(counter.clone());
            } else {
                events.left_out.push(counter.title.clone());
            }
        }
        events.is_without_counts = events.shared.is_empty() && !recording.counters.is_empty();
        events
    }

    fn merge(&mut self, other: Self) {
        // A rank on an efficiency core counts nothing, and takes no event away from the others. Its time is missing from
        // the time that the counts stand for.
        match (self.is_without_counts, other.is_without_counts) {
            (false, true) => return,
            (true, false) => return *self = other,
            _ => {}
        }
        let only_other = other.shared.iter().filter(|event| !self.shared.contains(event)).cloned().collect::<Vec<_>>();
        let only_own = self.shared.extract_if(.., |event| !other.shared.contains(event));
        self.left_out.extend(only_own.chain(only_other).map(|event| event.title).chain(other.left_out));
        self.left_out.sort();
        self.left_out.dedup();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slices_cover_the_window() {
        assert_eq!([6400, 6401, 30_000].map(|window| slice_width(100, window)), [100, 200, 800]);
    }

    #[test]
    fn only_events_that_all_ranks_have_are_kept() {
        let events = |names: &[&str]| JobEvents {
            shared: names.iter().map(|&name| Counter { metric: name.into(), title: name.into() }).collect(),
            left_out: Vec::new(),
            is_without_counts: names.is_empty(),
        };
        let mut all = events(&["a", "b", "c"]);
        all.merge(events(&["d", "c", "a"]));
        // A rank that has counted nothing takes no event away, whether it comes first or last.
        all.merge(events(&[]));
        let (mut all, others) = (events(&[]), all);
        all.merge(others);
        assert_eq!((all.shared, all.left_out), (events(&["a", "c"]).shared, vec!["b".into(), "d".into()]));
    }
}
