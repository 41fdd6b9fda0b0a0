//! Where the master thread has been, for the recent past whose device work has not been settled yet.

use std::hash::{DefaultHasher, Hash, Hasher};

use popmeter_recording::{HostState, Interval};

/// The most changes of state that are kept. They take 4 MiB.
const MAX_CHANGES: usize = 1 << 18;

#[derive(Clone, Default)]
pub struct HostTimeline {
    /// Each state with the time from which it holds, in ascending order. The first also holds for all time before it.
    changes: Vec<(u64, HostState)>,
    /// Whether some short states have been merged into their neighbours.
    pub(crate) is_thinned: bool,
}

impl HostTimeline {
    pub const fn new() -> Self {
        Self { changes: Vec::new(), is_thinned: false }
    }

    /// Whether the next [`Self::push`] needs neither memory nor a long time.
    pub fn has_room(&self) -> bool {
        self.changes.len() < self.changes.capacity().min(MAX_CHANGES)
    }

    /// Notes that the thread is in `state` from `time` on.
    pub fn push(&mut self, time: u64, state: HostState) {
        if self.changes.len() == MAX_CHANGES {
            self.thin();
        }
        self.changes.push((time.max(self.changes.last().map_or(0, |&(last, _)| last)), state));
    }

    /// Merges pairs of short neighbours. Each pair gets one of its two states, chosen with a probability in proportion to
    /// their lengths, so that no state gains or loses time on average. At least a quarter of all changes go.
    #[inline(never)]
    fn thin(&mut self) {
        let changes = &mut self.changes;
        let longest_merged = (changes[changes.len() - 1].0 - changes[0].0) / changes.len() as u64 * 4 + 4;
        let (mut kept, mut index) = (0, 0);
        while index < changes.len() {
            let mut change = changes[index];
            if let [(start, _), (middle, second), (end, _), ..] = changes[index..]
                && end - start <= longest_merged
            {
                let mut hasher = DefaultHasher::new();
                (start, end).hash(&mut hasher);
                if hasher.finish() % (end - start).max(1) >= middle - start {
                    change.1 = second;
                }
                index += 1;
            }
            changes[kept] = change;
            (kept, index) = (kept + 1, index + 1);
        }
        changes.truncate(kept);
        self.is_thinned = true;
    }

    /// Splits off the timeline up to `horizon`. The state at that time stays in both parts.
    pub fn take_before(&mut self, horizon: u64) -> Self {
        let count = self.changes.partition_point(|&(time, _)| time < horizon).max(1).min(self.changes.len());
        let earlier = Self { changes: self.changes[..count].to_vec(), is_thinned: self.is_thinned };
        self.changes.drain(..count.saturating_sub(1));
        earlier
    }

    /// The states between two times. The state is `None` if the timeline is empty.
    pub(crate) fn during(&self, start: u64, end: u64) -> impl Iterator<Item = Interval<Option<HostState>>> {
        let mut index = self.changes.partition_point(|&(time, _)| time <= start).saturating_sub(1);
        let mut from = start;
        std::iter::from_fn(move || {
            let to = self.changes.get(index + 1).map_or(end, |&(next, _)| next.min(end));
            let label = self.changes.get(index).map(|&(_, state)| state);
            let part = (from < end).then_some(Interval { start: from, end: to, label });
            (index, from) = (index + 1, to);
            part
        })
    }

    pub(crate) fn first_state(&self) -> Option<HostState> {
        self.changes.first().map(|&(_, state)| state)
    }
}
