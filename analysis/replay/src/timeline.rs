//! What one location has done, without gaps, so that any interval can be split by activity.
//!
//! Recent segments are exact. Older ones are summed into chunks that grow with their age, and an interval that starts
//! inside a chunk gets a share of it. That keeps the memory to the logarithm of the run.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use crate::totals::ActivityId;

/// Of one size. An interval that starts in a chunk has at least three more that are as large or half as large.
const CHUNKS_ALIKE: usize = 4;

/// An activity, and whether the time in it is waiting.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct State(u32);

impl State {
    /// A worker without a team. It counts as waiting, in no activity.
    pub const IDLE: Self = Self(1);

    pub fn working(activity: ActivityId) -> Self {
        Self((activity + 1) << 1)
    }

    pub fn waiting(activity: ActivityId) -> Self {
        Self(Self::working(activity).0 | 1)
    }

    pub fn is_waiting(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn activity(self) -> Option<ActivityId> {
        (self.0 >> 1).checked_sub(1)
    }
}

/// Time by state. It is cheap to fill and to clear however many states there are.
#[derive(Default)]
pub struct Split {
    nanos: Vec<u64>,
    states: Vec<State>,
}

impl Split {
    #[inline]
    pub fn add(&mut self, state: State, nanos: u64) {
        let index = state.0 as usize;
        if index >= self.nanos.len() {
            self.nanos.resize(index + 1, 0);
        }
        if self.nanos[index] == 0 && nanos > 0 {
            self.states.push(state);
        }
        self.nanos[index] += nanos;
    }

    #[inline]
    pub fn get(&self, state: State) -> u64 {
        self.nanos.get(state.0 as usize).copied().unwrap_or(0)
    }

    pub fn parts(&self) -> impl Iterator<Item = (State, u64)> {
        self.states.iter().map(|&state| (state, self.nanos[state.0 as usize]))
    }

    #[inline]
    pub fn clear(&mut self) {
        self.states.drain(..).for_each(|state| self.nanos[state.0 as usize] = 0);
    }
}

struct Chunk {
    start: u64,
    end: u64,
    level: u32,
    parts: Vec<(State, u64)>,
}

/// The segments of one stretch, as their states and lengths.
#[derive(Default, Serialize, Deserialize)]
pub struct Track {
    pub end: u64,
    pub segments: Vec<(State, u64)>,
}

#[derive(Default)]
pub struct Timeline {
    chunks: Vec<Chunk>,
    /// Where the first of `recent` starts.
    start: u64,
    /// Each with its end.
    recent: Vec<(State, u64)>,
    /// How many of those have gone into tracks.
    tracked: usize,
    /// Where in `recent` the last interval has started. The next mostly starts a little later.
    hint: Cell<usize>,
}

impl Timeline {
    pub fn starting_at(start: u64) -> Self {
        Self { start, ..Self::default() }
    }

    #[inline]
    fn start_of(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.start, |before| self.recent[before].1)
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.start_of(self.recent.len())
    }

    /// Returns by how much it has grown.
    #[inline]
    pub fn extend(&mut self, state: State, end: u64) -> u64 {
        let length = end.saturating_sub(self.end());
        if length > 0 {
            self.recent.push((state, end));
        }
        length
    }

    /// Adds the time from `since` to `until` to `split`.
    pub fn split(&self, since: u64, until: u64, split: &mut Split) {
        let overlap = |start: u64, end: u64| end.min(until).saturating_sub(start.max(since));
        for chunk in self.chunks.iter().rev().take_while(|chunk| chunk.end > since) {
            let (share, length) = (u128::from(overlap(chunk.start, chunk.end)), u128::from(chunk.end - chunk.start));
            chunk
                .parts
                .iter()
                .for_each(|&(state, nanos)| split.add(state, (u128::from(nanos) * share / length) as u64));
        }
        let hint = Some(self.hint.get()).filter(|&hint| hint <= self.recent.len() && self.start_of(hint) <= since);
        let nearby =
            hint.and_then(|hint| Some(hint + self.recent[hint..].iter().take(16).position(|&(_, end)| end > since)?));
        let first = nearby.unwrap_or_else(|| self.recent.partition_point(|&(_, end)| end <= since));
        self.hint.set(first);
        let mut start = self.start_of(first);
        for &(state, end) in &self.recent[first..] {
            if start >= until {
                break;
            }
            split.add(state, overlap(std::mem::replace(&mut start, end), end));
        }
    }

    /// What has been added since the last track.
    pub fn track(&mut self) -> Track {
        let new = std::mem::replace(&mut self.tracked, self.recent.len())..self.recent.len();
        let segments = new.map(|index| (self.recent[index].0, self.recent[index].1 - self.start_of(index))).collect();
        Track { end: self.end(), segments }
    }

    /// Sums up what has been tracked, but for the last `exact` segments or a few more.
    pub fn age(&mut self, exact: usize, split: &mut Split) {
        let size = exact.div_ceil(CHUNKS_ALIKE);
        let old = self.tracked.saturating_sub(exact) / size * size;
        for first in (0..old).step_by(size) {
            (first..first + size)
                .for_each(|index| split.add(self.recent[index].0, self.recent[index].1 - self.start_of(index)));
            self.chunks.push(Chunk {
                start: self.start_of(first),
                end: self.start_of(first + size),
                level: 0,
                parts: split.parts().collect(),
            });
            split.clear();
            while let Some(oldest) =
                self.chunks.windows(CHUNKS_ALIKE + 1).position(|run| run[0].level == run[CHUNKS_ALIKE].level)
            {
                let next = self.chunks.remove(oldest + 1);
                let chunk = &mut self.chunks[oldest];
                chunk.parts.iter().chain(&next.parts).for_each(|&(state, nanos)| split.add(state, nanos));
                (chunk.end, chunk.level, chunk.parts) = (next.end, next.level + 1, split.parts().collect());
                split.clear();
            }
        }
        (self.start, self.tracked) = (self.start_of(old), self.tracked - old);
        self.recent.drain(..old);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_past_takes_little_room_and_still_splits_a_steady_loop_rightly() {
        let (mut timeline, mut split) = (Timeline::starting_at(0), Split::default());
        for step in 0..100_000 {
            timeline.extend(State::working(0), 40 * step + 30);
            timeline.extend(State::waiting(1), 40 * step + 40);
            timeline.track();
            timeline.age(16, &mut split);
        }
        assert!(timeline.recent.len() < 20 && timeline.chunks.len() < 70, "{} chunks", timeline.chunks.len());
        timeline.split(400_040, 4_000_000 - 20, &mut split);
        assert_eq!([State::working(0), State::waiting(1)].map(|state| split.get(state)), [2_699_960, 899_980]);
    }
}
