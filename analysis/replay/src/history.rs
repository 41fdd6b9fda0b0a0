//! The timelines of a rank's locations, and the waits in them.

use crate::operation::Entry;
use crate::timeline::{State, Timeline};
use crate::totals::{ActivityId, Spot, Totals};
use crate::{Delay, Measure};

/// A segment of waiting. It lasts until `cause`, or as long as its call if that is earlier.
#[derive(Clone, Copy)]
pub struct Wait {
    pub location: u32,
    pub start: u64,
    pub end: u64,
    pub cause: Entry,
    /// `None` if its cause is not to be charged.
    pub delay: Option<Delay>,
    /// The last time at which the two are known to have been in step.
    pub since: u64,
}

pub struct History {
    /// By location.
    pub timelines: Vec<Timeline>,
    /// Those of the present stretch.
    pub waits: Vec<Wait>,
    /// By location and activity.
    work: Vec<Vec<u64>>,
}

impl History {
    pub fn new(locations: usize, start: u64) -> Self {
        let timelines = (0..locations).map(|_| Timeline::starting_at(start)).collect();
        Self { timelines, waits: Vec::new(), work: vec![Vec::new(); locations] }
    }

    #[inline]
    pub fn end(&self, location: u32) -> u64 {
        self.timelines[location as usize].end()
    }

    /// Time that is no waiting, but no work either.
    #[inline]
    pub fn manage(&mut self, location: u32, activity: ActivityId, end: u64) -> u64 {
        self.timelines[location as usize].extend(State::working(activity), end)
    }

    #[inline]
    pub fn work(&mut self, location: u32, activity: ActivityId, end: u64) {
        let length = self.manage(location, activity, end);
        let work = &mut self.work[location as usize];
        if work.len() <= activity as usize {
            work.resize(activity as usize + 1, 0);
        }
        work[activity as usize] += length;
    }

    /// Returns the wait, unless the location is past `end` already.
    #[inline]
    pub fn wait(
        &mut self,
        location: u32,
        state: State,
        end: u64,
        cause: Entry,
        delay: Option<Delay>,
        since: u64,
    ) -> Option<Wait> {
        let length = self.timelines[location as usize].extend(state, end);
        let wait = (length > 0).then(|| Wait { location, start: end - length, end, cause, delay, since })?;
        self.waits.push(wait);
        Some(wait)
    }

    pub fn charge(&self, totals: &mut Totals) {
        for (work, location) in self.work.iter().zip(0..) {
            for (&nanos, activity) in work.iter().zip(0..).filter(|&(&nanos, _)| nanos > 0) {
                totals.add(Measure::Work, Spot { activity, location }, nanos as f64);
            }
        }
    }
}
