//! Long-term delay costs: hands the cost of each wait on to the waits that led to it, and in the end to the first
//! delay.
//!
//! Suppose that this rank has caused a wait W, and has itself waited in W's synchronisation interval. Each nanosecond
//! of its own waiting there then accounts for `share` nanoseconds of W, and for `share * factor` of what W caused in
//! turn. So an own wait's propagation factor is final once the factors of all caused waits whose intervals cover it
//! have arrived.

use std::ops::Range;

use super::encoding::{LoggedChunk, LoggedWait};
use super::messages::BackwardMessage;
use crate::delay::{CausedWaits, WaitId};
use crate::exchange::driven::Outbox;
use crate::model::activity::ActivitySite;
use crate::model::findings::Measure;
use crate::model::in_place::PushInPlace;
use crate::model::totals::RankTotals;

/// Says that each nanosecond that `location` has waited in `interval` has led to `rate` nanoseconds of further waiting.
pub struct PropagatedCost {
    location: u32,
    interval: Range<u64>,
    rate: f64,
}

impl PropagatedCost {
    /// Raises the factor of a wait that ends inside the interval, by the share of the wait that lies inside it.
    fn apply(&self, wait: &mut OwnWait) {
        let inside = wait.time.end - wait.time.start.max(self.interval.start);
        wait.factor += self.rate * inside as f64 / (wait.time.end - wait.time.start) as f64;
    }
}

/// A wait of this rank in the present chunk.
pub struct OwnWait {
    /// The number by which its causer knows it.
    number: u32,
    time: Range<u64>,
    pub logged: LoggedWait,
    /// Its propagation factor so far.
    factor: f64,
    /// The number of caused waits whose intervals cover this wait, and whose factors have not arrived yet.
    missing_factors: u32,
}

/// Returns the indexes of the waits that end strictly inside `interval`.
fn ending_inside(waits: &[OwnWait], interval: &Range<u64>) -> Range<usize> {
    let first = waits.partition_point(|wait| wait.time.end <= interval.start);
    first..first + waits[first..].iter().take_while(|wait| wait.time.end < interval.end).count()
}

/// Sorts a chunk's waits by location, and gives them the times of the waiting segments. `starts` is as in
/// [`ChunkCosts`].
fn own_waits(chunk: &LoggedChunk, starts: &[u64]) -> Vec<Vec<OwnWait>> {
    let mut waits: Vec<Vec<OwnWait>> = starts.iter().map(|_| Vec::new()).collect();
    for (&logged, number) in chunk.waits.iter().zip(0..) {
        waits[logged.location as usize].push_with(|| OwnWait {
            number,
            time: 0..0,
            logged,
            factor: 0.0,
            missing_factors: 0,
        });
    }
    for ((waits, timeline), mut time) in waits.iter_mut().zip(&chunk.timelines).zip(starts.iter().copied()) {
        let mut waits = waits.iter_mut();
        for &(state, length) in &timeline.segments {
            if state.is_waiting() {
                waits.next().expect("each waiting segment has a logged wait").time = time..time + length;
            }
            time += length;
        }
    }
    waits
}

/// Sums up the costs that have the same location and interval, so that their number stays small.
fn merge_alike(costs: &mut Vec<PropagatedCost>) {
    costs.sort_by_key(|cost| (cost.location, cost.interval.start, cost.interval.end));
    costs.dedup_by(|next, kept| {
        let is_alike = (next.location, &next.interval) == (kept.location, &kept.interval);
        if is_alike {
            kept.rate += next.rate;
        }
        is_alike
    });
}

/// One rank's work on the long-term costs of one chunk.
pub struct ChunkCosts<'a> {
    /// The costs whose intervals reach back beyond this chunk. They are applied to earlier chunks as those are opened.
    reaching_back: &'a mut Vec<PropagatedCost>,
    caused: CausedWaits,
    /// The number of caused waits whose factors have not arrived yet.
    missing_factors: usize,
    /// The waits of each location, in the order of time.
    pub waits: Vec<Vec<OwnWait>>,
    /// For each location, the time at which its first segment of this chunk starts.
    starts: Vec<u64>,
    /// The location and the index of each wait whose factor is final, and has not been sent yet.
    ready: Vec<(u32, usize)>,
    /// The time that goes into the results.
    counted: Range<u64>,
}

impl<'a> ChunkCosts<'a> {
    /// Takes the caused waits out of `chunk`, and applies the costs that reach into it from later chunks.
    pub fn new(chunk: &mut LoggedChunk, reaching_back: &'a mut Vec<PropagatedCost>) -> Self {
        let starts: Vec<_> = chunk.timelines.iter().map(|timeline| timeline.start()).collect();
        let mut waits = own_waits(chunk, &starts);
        merge_alike(reaching_back);
        for cost in &*reaching_back {
            let waits = &mut waits[cost.location as usize];
            for index in ending_inside(waits, &cost.interval) {
                cost.apply(&mut waits[index]);
            }
        }
        reaching_back.retain(|cost| cost.interval.start < starts[cost.location as usize]);

        let caused = std::mem::take(&mut chunk.caused);
        for caused in &caused.waits {
            let waits = &mut waits[caused.location as usize];
            for index in ending_inside(waits, &caused.interval()) {
                waits[index].missing_factors += 1;
            }
        }
        let mut ready = Vec::new();
        for (waits, location) in waits.iter().zip(0..) {
            ready.extend(
                (0..waits.len()).filter(|&index| waits[index].missing_factors == 0).map(|index| (location, index)),
            );
        }
        Self {
            reaching_back,
            missing_factors: caused.waits.len(),
            caused,
            waits,
            starts,
            ready,
            counted: chunk.counted.clone(),
        }
    }

    /// Takes in the propagation factor of a wait that this rank has caused. That charges the wait's long-term cost to
    /// this rank's excesses, and raises the factors of this rank's own waits in the wait's interval.
    pub fn receive_factor(&mut self, id: WaitId, factor: f64, totals: &mut RankTotals) {
        let index = self.caused.waits.binary_search_by_key(&id, |caused| caused.id).expect("it was reported");
        let caused = &self.caused.waits[index];
        let (location, share) = (caused.location, caused.share());
        if factor > 0.0 {
            for &(activity, nanos) in
                &self.caused.excesses[caused.excesses.start as usize..caused.excesses.end as usize]
            {
                let site = ActivitySite { activity, location };
                totals.add(Measure::LongTermCost(caused.delay), site, nanos as f64 * share * factor);
            }
        }
        let rate = share * (caused.counted_share(&self.counted) + factor);
        let mut cost = PropagatedCost { location, interval: caused.interval(), rate };
        let waits = &mut self.waits[location as usize];
        for index in ending_inside(waits, &cost.interval) {
            cost.apply(&mut waits[index]);
            waits[index].missing_factors -= 1;
            if waits[index].missing_factors == 0 {
                self.ready.push((location, index));
            }
        }
        let start = self.starts[location as usize];
        if cost.interval.start < start {
            // No wait of an earlier chunk ends after `start`. Cutting the interval there changes no result, but lets
            // `merge_alike` merge more.
            cost.interval.end = cost.interval.end.min(start + 1);
            self.reaching_back.push(cost);
        }
        self.missing_factors -= 1;
    }

    /// Sends the factors that have become final to the causers of their waits.
    pub fn send_final_factors(&mut self, outgoing: &mut impl Outbox<BackwardMessage>) {
        for (location, index) in self.ready.drain(..) {
            let OwnWait { number, logged, factor, .. } = self.waits[location as usize][index];
            if logged.is_reported {
                outgoing.send(logged.cause_rank, BackwardMessage::Propagation { number, factor });
            }
        }
    }

    /// Whether the factors of all waits that this rank has caused in the chunk have arrived.
    pub fn is_done(&self) -> bool {
        self.missing_factors == 0
    }
}
