//! Time profiles: how the time of an interval divides among activities, with work and waiting kept apart.

use crate::model::activity::ActivityId;

/// What a location does during a segment: an activity, and whether it is waiting in that.
///
/// The lowest bit is set for waiting, and the others hold the activity's id plus 1. So states are dense, and index an
/// array.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SegmentState(pub u32);

impl SegmentState {
    /// The state of a worker without a team. It counts as waiting, and has no activity.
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

    /// Returns `None` for [`Self::IDLE`].
    pub fn activity(self) -> Option<ActivityId> {
        (self.0 >> 1).checked_sub(1)
    }
}

/// Nanoseconds by state. One is filled and cleared for every wait, so both cost only as much as the states that occur.
#[derive(Default)]
pub struct TimeProfile {
    /// The time of every state, indexed by the state's number.
    nanos: Vec<u64>,
    /// The states whose time is not zero.
    states: Vec<SegmentState>,
}

impl TimeProfile {
    #[inline]
    pub fn add(&mut self, state: SegmentState, nanos: u64) {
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
    pub fn get(&self, state: SegmentState) -> u64 {
        self.nanos.get(state.0 as usize).copied().unwrap_or(0)
    }

    /// Iterates over the states that have any time, each with its nanoseconds.
    pub fn parts(&self) -> impl Iterator<Item = (SegmentState, u64)> {
        self.states.iter().map(|&state| (state, self.nanos[state.0 as usize]))
    }

    #[inline]
    pub fn clear(&mut self) {
        for state in self.states.drain(..) {
            self.nanos[state.0 as usize] = 0;
        }
    }
}
