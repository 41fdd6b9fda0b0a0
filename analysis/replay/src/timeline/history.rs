//! The timelines of all locations of a rank, and the waits in them.
//!
//! Each `add_*` method appends a segment from the present end of a location's timeline until the given time.

use std::ops::Range;

use super::profile::SegmentState;
use super::segments::Timeline;
use crate::model::activity::{ActivityId, ActivitySite};
use crate::model::call::CallEntry;
use crate::model::context::counted_nanos;
use crate::model::findings::{DelayKind, Measure};
use crate::model::in_place::PushInPlace;
use crate::model::totals::{RankTotals, SiteNanos};

/// A waiting segment of a timeline, and what it has waited for.
#[derive(Clone, Copy)]
pub struct WaitInterval {
    pub location: u32,
    pub start: u64,
    /// This is `cause.time`, or the end of the waiting call if the clocks put that earlier.
    pub end: u64,
    pub cause: CallEntry,
    /// The kind of delay cost that the causer gets for this wait. With `None` it gets none.
    pub delay: Option<DelayKind>,
    /// The last time before the wait at which a collective operation or an OpenMP construct is known to have
    /// synchronised this location with its causer.
    pub last_synchronised: u64,
}

/// What the locations of one rank have done so far.
pub struct RankHistory {
    /// One timeline for each location.
    pub timelines: Vec<Timeline>,
    /// The waits of the present chunk. A wait's index here is the number by which its causer knows it.
    pub waits: Vec<WaitInterval>,
    /// The nanoseconds of work in the run so far.
    work: SiteNanos,
    /// The time that goes into the results.
    pub counted: Range<u64>,
}

impl RankHistory {
    pub fn new(locations: usize, start: u64, counted: Range<u64>) -> Self {
        let timelines = (0..locations).map(|_| Timeline::starting_at(start)).collect();
        Self { timelines, waits: Vec::new(), work: SiteNanos::default(), counted }
    }

    /// The time up to which the timeline of `location` is known.
    #[inline]
    pub fn end(&self, location: u32) -> u64 {
        self.timelines[location as usize].end()
    }

    /// Appends OpenMP's management of threads. It can be a delay or lie on the critical path, but is not
    /// [`Measure::Work`].
    #[inline]
    pub fn add_management(&mut self, location: u32, activity: ActivityId, end: u64) {
        self.timelines[location as usize].extend(SegmentState::working(activity), end);
    }

    #[inline]
    pub fn add_work(&mut self, location: u32, activity: ActivityId, end: u64) {
        let length = self.timelines[location as usize].extend(SegmentState::working(activity), end);
        self.work.add(ActivitySite { activity, location }, counted_nanos(&self.counted, end - length, end));
    }

    /// Appends a wait and returns it. Returns `None` if the timeline reaches `end` already, so that there was no
    /// waiting.
    #[inline]
    pub fn add_wait(
        &mut self,
        location: u32,
        state: SegmentState,
        end: u64,
        cause: CallEntry,
        delay: Option<DelayKind>,
        last_synchronised: u64,
    ) -> Option<WaitInterval> {
        let length = self.timelines[location as usize].extend(state, end);
        if length == 0 {
            return None;
        }
        let wait = WaitInterval { location, start: end - length, end, cause, delay, last_synchronised };
        self.waits.push_with(|| wait);
        Some(wait)
    }

    /// Adds the work of the whole pass to `totals`.
    pub fn charge_work(&self, totals: &mut RankTotals) {
        for (site, nanos) in self.work.values() {
            totals.add(Measure::Work, site, nanos as f64);
        }
    }
}
