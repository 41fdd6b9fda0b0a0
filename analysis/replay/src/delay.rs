//! Short-term delay costs: charges each wait to the activities that made its causer late, after Böhme et al.
//!
//! The *causer* is the location that a wait has waited for. The two were last in step at their previous
//! *synchronisation point*: when one of them last stopped waiting for the other, or when they were last together in a
//! collective call or an OpenMP barrier. The time from there to the end of the wait is the *synchronisation interval*.
//!
//! The waiter sends its time profile of that interval, and the causer compares it with its own:
//!
//! ```text
//! causer   |-------------solve 50-------------|---waits 20--|-pack 10-| sends
//! waiter   |---solve 20--|-pack 10-|-------------waits 50-------------|
//! ```
//!
//! The causer's *excess* in an activity is how much longer it worked there than the waiter spent there: 30 in `solve`.
//! The wait is shared out in proportion over the excesses and the causer's own waiting. So `solve` gets a short-term
//! cost of 30 here. The other 20 belong to whoever made the causer wait, and the backward pass hands them on as a
//! long-term cost.

use std::error::Error;
use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::exchange::batches::{ReceivedBatches, SendBuffers};
use crate::messages::ForwardMessage;
use crate::model::activity::{Activities, ActivityId, ActivitySite};
use crate::model::context::counted_share;
use crate::model::findings::{DelayKind, Measure};
use crate::model::hash::ReplayMap;
use crate::model::in_place::PushInPlace;
use crate::model::totals::RankTotals;
use crate::timeline::history::{RankHistory, WaitInterval};
use crate::timeline::profile::{SegmentState, TimeProfile};

/// Identifies a wait among those of all ranks in one chunk.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaitId {
    /// The rank that has waited.
    pub rank: u32,
    /// The wait's index among that rank's waits in the chunk.
    pub number: u32,
}

/// A wait that this rank has caused. It is kept for the backward pass.
pub struct CausedWait {
    pub id: WaitId,
    /// The location on this rank that was waited for.
    pub location: u32,
    pub delay: DelayKind,
    /// The time at which the wait, and with it the synchronisation interval, ended.
    pub end: u64,
    pub interval_length: u64,
    pub length: u64,
    /// The sum of the causer's excesses and of its own waiting in the interval.
    pub causer_nanos: u64,
    /// The range of [`CausedWaits::excesses`] that belongs to this wait.
    pub excesses: Range<u32>,
}

impl CausedWait {
    /// The synchronisation interval.
    pub fn interval(&self) -> Range<u64> {
        self.end - self.interval_length..self.end
    }

    /// The cost of each nanosecond of the causer's excesses and own waiting.
    pub fn share(&self) -> f64 {
        (self.length as f64 / self.causer_nanos.max(1) as f64).min(1.0)
    }

    /// The share of the wait that lies in `counted`, the time that goes into the results. Only that has a cost.
    pub fn counted_share(&self, counted: &Range<u64>) -> f64 {
        f64::from(counted_share(counted, self.end - self.length, self.end) as f32)
    }
}

/// All waits that this rank has caused in one chunk.
#[derive(Default)]
pub struct CausedWaits {
    /// These are sorted by their `id`.
    pub waits: Vec<CausedWait>,
    /// The excesses for all those waits: an activity, and how many nanoseconds longer the causer worked in it.
    pub excesses: Vec<(ActivityId, u64)>,
}

/// What a waiter sends its causer: one `Wait`, followed by one `Spent` for each part of its time profile.
#[derive(BorshSerialize, BorshDeserialize)]
enum WaitReport {
    /// The fields are those of [`CausedWait`].
    Wait { number: u32, location: u32, delay: DelayKind, end: u64, interval_length: u64, length: u64 },
    /// The waiter has spent `nanos` of the interval before its wait in the activity that has this identity.
    Spent { identity: u64, nanos: u64 },
}

/// The times at which this rank or one other stopped waiting for the other of the two.
#[derive(Default)]
struct SynchronisationPoints {
    /// All in the present chunk, and the last one before it.
    times: Vec<u64>,
    has_new: bool,
}

/// One rank's state for the delay analysis, in which it is both a waiter and a causer.
#[derive(Default)]
pub struct DelayAnalyzer {
    synchronisation_points: ReplayMap<u32, SynchronisationPoints>,
    /// The ranks with which this one has a point in the present chunk.
    new_partners: Vec<u32>,
    /// Scratch space for a time profile of one of this rank's locations. It is empty between calls.
    pub own_profile: TimeProfile,
    /// Scratch space for the time profile that a waiter has sent.
    waiter_profile: TimeProfile,
}

fn is_in_mpi(wait: &WaitInterval) -> bool {
    wait.delay.is_some_and(DelayKind::is_mpi)
}

impl DelayAnalyzer {
    pub fn add_synchronisation_point(&mut self, partner: u32, time: u64) {
        let points = self.synchronisation_points.entry(partner).or_default();
        points.times.push(time);
        if !std::mem::replace(&mut points.has_new, true) {
            self.new_partners.push(partner);
        }
    }

    /// Notes the end of each of the chunk's MPI waits as a synchronisation point, both here and on the causer's rank.
    pub fn send_synchronisation_points(&mut self, history: &RankHistory, outgoing: &mut SendBuffers) {
        for wait in history.waits.iter().filter(|wait| is_in_mpi(wait)) {
            self.add_synchronisation_point(wait.cause.rank, wait.end);
            outgoing.send(wait.cause.rank, ForwardMessage::Waited { time: wait.end });
        }
    }

    /// Returns the time at which the synchronisation interval of `wait` starts.
    fn interval_start(&self, wait: &WaitInterval) -> u64 {
        let mut start = wait.last_synchronised;
        if is_in_mpi(wait)
            && let Some(SynchronisationPoints { times, .. }) = self.synchronisation_points.get(&wait.cause.rank)
            && let Some(&last) = times[..times.partition_point(|&time| time <= wait.start)].last()
        {
            start = start.max(last);
        }
        start.min(wait.start)
    }

    /// As the waiter: sends each of the chunk's waits to its causer, with the time profile of its interval.
    pub fn report_waits(&mut self, history: &RankHistory, activities: &Activities<'_>, outgoing: &mut SendBuffers) {
        for &partner in &self.new_partners {
            self.synchronisation_points.entry(partner).or_default().times.sort();
        }
        for (wait, number) in history.waits.iter().zip(0..) {
            let Some(delay) = wait.delay else { continue };
            let since = self.interval_start(wait);
            let report = WaitReport::Wait {
                number,
                location: wait.cause.location,
                delay,
                end: wait.end,
                interval_length: wait.end - since,
                length: wait.end - wait.start,
            };
            outgoing.send(wait.cause.rank, report);
            history.timelines[wait.location as usize].add_to_profile(since, wait.start, &mut self.own_profile);
            for (state, nanos) in self.own_profile.parts() {
                if let Some(activity) = state.activity() {
                    let identity = activities.identities[activity as usize];
                    outgoing.send(wait.cause.rank, WaitReport::Spent { identity, nanos });
                }
            }
            self.own_profile.clear();
        }
        // Later chunks need only the last point with each rank.
        for partner in self.new_partners.drain(..) {
            let SynchronisationPoints { times, has_new } = self.synchronisation_points.entry(partner).or_default();
            times.drain(..times.len() - 1);
            *has_new = false;
        }
    }

    /// As the causer: reads the waiters' reports, and charges each wait's short-term cost to this rank's excesses.
    pub fn charge_short_term_costs(
        &mut self,
        received: &ReceivedBatches,
        history: &RankHistory,
        activities: &Activities<'_>,
        totals: &mut RankTotals,
    ) -> Result<CausedWaits, Box<dyn Error>> {
        // Until `find_excesses` has seen a wait, its `excesses` is the range of `spent` with the waiter's profile.
        let mut waits: Vec<CausedWait> = Vec::new();
        let mut spent = Vec::new();
        received.read(|from, report| match report {
            WaitReport::Wait { number, location, delay, end, interval_length, length } => {
                waits.push_with(|| CausedWait {
                    id: WaitId { rank: from, number },
                    location,
                    delay,
                    end,
                    interval_length,
                    length,
                    causer_nanos: 0,
                    excesses: spent.len() as u32..spent.len() as u32,
                })
            }
            WaitReport::Spent { identity, nanos } => {
                // An activity that this rank has never been in cannot have an excess.
                if let Some(activity) = activities.with_identity(identity) {
                    spent.push((activity, nanos));
                }
                if let Some(wait) = waits.last_mut() {
                    wait.excesses.end = spent.len() as u32;
                }
            }
        })?;
        // All ranks that have waited in one collective operation ask about the same interval. So the waits are grouped
        // by their interval, and this rank's profile is computed once for each group.
        let interval = |wait: &CausedWait| (wait.location, wait.end, wait.interval_length);
        let mut by_interval: Vec<_> = waits.iter().map(interval).zip(0usize..).collect();
        by_interval.sort();
        let mut excesses = Vec::new();
        for group in by_interval.chunk_by(|(a, _), (b, _)| a == b) {
            let ((location, end, interval_length), _) = group[0];
            history.timelines[location as usize].add_to_profile(end - interval_length, end, &mut self.own_profile);
            for &(_, index) in group {
                let wait = &mut waits[index];
                self.find_excesses(wait, &spent, &mut excesses);
                let (share, counted_share) = (wait.share(), wait.counted_share(&history.counted));
                for &(activity, nanos) in &excesses[wait.excesses.start as usize..] {
                    let site = ActivitySite { activity, location };
                    let cost = nanos as f64 * share * counted_share;
                    totals.add(Measure::ShortTermCost(wait.delay), site, cost);
                }
            }
            self.own_profile.clear();
        }
        Ok(CausedWaits { waits, excesses })
    }

    /// Compares `own_profile` with the waiter's, appends the excesses, and gives `wait` its `causer_nanos` and its
    /// final `excesses`.
    fn find_excesses(
        &mut self,
        wait: &mut CausedWait,
        spent: &[(ActivityId, u64)],
        excesses: &mut Vec<(ActivityId, u64)>,
    ) {
        // All of the waiter's time is entered as work. So nothing is subtracted from this rank's own waiting below.
        for &(activity, nanos) in &spent[wait.excesses.start as usize..wait.excesses.end as usize] {
            self.waiter_profile.add(SegmentState::working(activity), nanos);
        }
        let first = excesses.len() as u32;
        let mut total = 0;
        for (state, nanos) in self.own_profile.parts() {
            let excess = nanos.saturating_sub(self.waiter_profile.get(state));
            total += excess;
            if excess > 0
                && !state.is_waiting()
                && let Some(activity) = state.activity()
            {
                excesses.push((activity, excess));
            }
        }
        self.waiter_profile.clear();
        wait.causer_nanos = total;
        wait.excesses = first..excesses.len() as u32;
    }
}
