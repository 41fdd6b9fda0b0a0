//! Charges each wait to its cause, in the short term.
//!
//! The waiter sends what it has done since the two were last in step, and the causer compares. Where the causer has
//! spent longer, it has delayed the waiter. Where it has waited itself, the cost is passed on by the backward pass.

use std::error::Error;
use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use crate::exchange::{Mail, Outbox};
use crate::history::{History, Wait};
use crate::operation::{Key, Message};
use crate::timeline::{Split, State};
use crate::totals::{Activities, ActivityId, Spot, Totals};
use crate::{Delay, FastMap, Measure};

/// A wait, as its causer keeps it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Claim {
    /// The waiter's rank, and the wait's number among those of the stretch there.
    pub wait: (u32, u32),
    pub location: u32,
    pub delay: Delay,
    pub until: u64,
    /// How long before that the two were last in step.
    pub interval: u64,
    /// The part of each excess, and of each wait of the causer's own, that the wait accounts for.
    pub share: f64,
    /// Its place in [`Claims::excesses`].
    pub excesses: Range<u32>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Claims {
    /// In the order of their `wait`.
    pub claims: Vec<Claim>,
    /// How much longer the causer has worked in an activity than the waiter has spent in it.
    pub excesses: Vec<(ActivityId, u64)>,
}

#[derive(BorshSerialize, BorshDeserialize)]
enum Complaint {
    Wait {
        number: u32,
        location: u32,
        delay: Delay,
        until: u64,
        interval: u64,
        length: u64,
    },
    /// A part of the waiter's time, for the wait before.
    Spent {
        activity: Key,
        nanos: u64,
    },
}

#[derive(Default)]
pub struct Delays {
    /// By rank, when one of the two has stopped waiting for the other: in this stretch, and once before it.
    in_step: FastMap<u32, Vec<u64>>,
    pub own: Split,
    waiters: Split,
}

fn is_between_ranks(wait: &Wait) -> bool {
    !matches!(wait.delay, None | Some(Delay::TeamBarrier | Delay::IdleThreads))
}

impl Delays {
    pub fn note(&mut self, partner: u32, time: u64) {
        self.in_step.entry(partner).or_default().push(time);
    }

    pub fn tell_causers(&mut self, history: &History, outbox: &mut Outbox) {
        for wait in history.waits.iter().filter(|wait| is_between_ranks(wait)) {
            self.note(wait.cause.rank, wait.end);
            outbox.send(wait.cause.rank, Message::Waited { time: wait.end });
        }
    }

    pub fn complain(&mut self, history: &History, activities: &Activities<'_>, outbox: &mut Outbox) {
        self.in_step.values_mut().for_each(|times| times.sort());
        for (wait, number) in history.waits.iter().zip(0..) {
            let Some(delay) = wait.delay else { continue };
            let times = self.in_step.get(&wait.cause.rank).filter(|_| is_between_ranks(wait));
            let last = times.and_then(|times| times[..times.partition_point(|&time| time <= wait.start)].last());
            let since = wait.since.max(last.copied().unwrap_or(0)).min(wait.start);
            let (location, until) = (wait.cause.location, wait.end);
            let complaint =
                Complaint::Wait { number, location, delay, until, interval: until - since, length: until - wait.start };
            outbox.send(wait.cause.rank, complaint);
            history.timelines[wait.location as usize].split(since, wait.start, &mut self.own);
            for (activity, nanos) in self.own.parts().filter_map(|(state, nanos)| Some((state.activity()?, nanos))) {
                let activity = activities.identities[activity as usize];
                outbox.send(wait.cause.rank, Complaint::Spent { activity, nanos });
            }
            self.own.clear();
        }
        self.in_step.values_mut().for_each(|times| _ = times.drain(..times.len() - 1));
    }

    pub fn settle(
        &mut self,
        mail: &Mail,
        history: &History,
        activities: &Activities<'_>,
        totals: &mut Totals,
    ) -> Result<Claims, Box<dyn Error>> {
        // Until it is settled, a claim's share is the length of its wait, and its range is one of `spent`.
        let (mut claims, mut spent) = (Vec::<Claim>::new(), Vec::new());
        mail.read(|from, complaint| match complaint {
            Complaint::Wait { number, location, delay, until, interval, length } => {
                let (share, excesses) = (length as f64, spent.len() as u32..spent.len() as u32);
                claims.push(Claim { wait: (from, number), location, delay, until, interval, share, excesses });
            }
            Complaint::Spent { activity, nanos } => {
                spent.extend(activities.with_identity(activity).map(|activity| (activity, nanos)));
                claims.last_mut().into_iter().for_each(|claim| claim.excesses.end = spent.len() as u32);
            }
        })?;
        // All who have waited in one collective operation ask about the same interval.
        let interval = |claim: &Claim| (claim.location, claim.until, claim.interval);
        let mut order: Vec<_> = claims.iter().map(interval).zip(0..).collect();
        order.sort();
        let mut excesses = Vec::new();
        for alike in order.chunk_by(|a, b| a.0 == b.0) {
            let (location, until, interval) = alike[0].0;
            history.timelines[location as usize].split(until - interval, until, &mut self.own);
            for &(_, index) in alike {
                let claim: &mut Claim = &mut claims[index];
                self.compare(claim, &spent, &mut excesses);
                for &(activity, nanos) in &excesses[claim.excesses.start as usize..] {
                    totals.add(
                        Measure::ShortTermCost(claim.delay),
                        Spot { activity, location },
                        nanos as f64 * claim.share,
                    );
                }
            }
            self.own.clear();
        }
        Ok(Claims { claims, excesses })
    }

    fn compare(&mut self, claim: &mut Claim, spent: &[(ActivityId, u64)], excesses: &mut Vec<(ActivityId, u64)>) {
        for &(activity, nanos) in &spent[claim.excesses.start as usize..claim.excesses.end as usize] {
            self.waiters.add(State::working(activity), nanos);
        }
        let (first, mut total) = (excesses.len() as u32, 0);
        for (state, nanos) in self.own.parts() {
            let excess = nanos.saturating_sub(self.waiters.get(state));
            total += excess;
            excesses.extend(
                state.activity().filter(|_| excess > 0 && !state.is_waiting()).map(|activity| (activity, excess)),
            );
        }
        self.waiters.clear();
        (claim.share, claim.excesses) = ((claim.share / total.max(1) as f64).min(1.0), first..excesses.len() as u32);
    }
}
