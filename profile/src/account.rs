//! The totals that a thread's ledger writes, and how any thread reads them.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use popmeter_counters::TickRate;
use popmeter_metrics::{Count, TimeClass};
use popmeter_recording::{CallTotals, Computation, LastSeen, NodeId, ROOT, Span, ThreadRecording};

use crate::meter::Metered;
use crate::shared::{List, Sum};
use crate::slices::Slices;

/// A location of the profile: a thread outside any team, or a place in a team.
pub(crate) type Slot = u32;

/// One thread's totals for one call path and slot.
#[derive(Debug)]
#[repr(C, align(64))]
pub struct Tally {
    pub(crate) ticks: Sum,
    pub(crate) node: NodeId,
    pub(crate) slot: Slot,
    counts: [Sum; Count::COUNT],
    pub(crate) classes: [TimeClass; 2],
    pub(crate) metered: Option<&'static Metered>,
}

impl Tally {
    pub(crate) fn new(node: NodeId, slot: Slot, classes: [TimeClass; 2], metered: Option<&'static Metered>) -> Self {
        Self { node, slot, ticks: Sum::default(), counts: std::array::from_fn(|_| Sum::default()), classes, metered }
    }

    #[inline(always)]
    pub(crate) fn get(&self, count: Count) -> u64 {
        self.counts[count as usize].get()
    }

    /// Only the thread that this was lent to may add.
    #[inline(always)]
    pub fn add(&self, count: Count, amount: u64) {
        self.counts[count as usize].add(amount);
    }
}

/// The computation between the end of one call and the start of the next.
pub(crate) struct Gap {
    pub(crate) from: NodeId,
    pub(crate) to: NodeId,
    pub(crate) slot: Slot,
    pub(crate) ticks: Sum,
}

/// The part of a ledger that other threads may read.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Account {
    /// When the present interval began. A reader that comes between the stores of this and of `state` misplaces that
    /// one interval.
    pub(crate) since: Sum,
    /// The node and slot that the thread is in or has last left, with [`INSIDE`].
    pub(crate) state: Sum,
    pub(crate) tallies: List<Tally>,
    pub(crate) gaps: List<Gap>,
    pub(crate) slices: List<Slices>,
    /// When and where the thread was first seen.
    pub(crate) first: OnceLock<(u64, NodeId)>,
    /// Those that the thread has forked and not yet joined.
    pub open_regions: Sum,
    pub checked_paths: Sum,
    pub wrong_paths: Sum,
    pub abandoned_calls: Sum,
    pub repaired_regions: Sum,
}

pub(crate) const INSIDE: u64 = 1 << 63;

pub(crate) fn state_of(tally: &Tally) -> u64 {
    u64::from(tally.node) | u64::from(tally.slot) << 32
}

/// What is read, and how.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    /// Of the slices.
    pub origin: u64,
    pub start: u64,
    pub end: u64,
    pub rate: TickRate,
    pub events: usize,
}

/// The node and the slot of what [`Account::computing_after`] gives.
pub(crate) fn node_and_slot(state: u64) -> (NodeId, Slot) {
    (state as NodeId, (state >> 32) as Slot)
}

impl Account {
    /// If the thread is computing, the call that it has left last. Safe in a signal handler.
    pub fn computing_after(&self) -> Option<u64> {
        Some(self.state.get()).filter(|state| state & INSIDE == 0 && self.since.get() > 0)
    }

    /// Adds the totals up to `end` to their slots. `own` is the thread's slot. A thread that is known to have lived
    /// through the whole window has computed before its first call and after its last.
    pub fn read(
        &self,
        own: Slot,
        is_whole: bool,
        Window { origin, start, end, rate, events }: Window,
        slots: &mut BTreeMap<Slot, ThreadRecording>,
    ) {
        let (state, since) = (self.state.get(), self.since.get());
        let (open, (node, slot)) = (end.saturating_sub(since), node_and_slot(state));
        // A thread that is in a team is alive, and its computation belongs to the region.
        let in_team = slot != own || self.open_regions.get() > 0;
        let is_computing = state & INSIDE == 0 && since > 0 && (in_team || is_whole);
        let span = |class, from: u64, to: u64| {
            Span::whole(class, rate.nanos(from.saturating_sub(origin)), rate.nanos(to.saturating_sub(origin)))
        };
        for tally in self.tallies.iter() {
            let is_open = state == state_of(tally) | INSIDE;
            let nanos = rate.nanos(tally.ticks.get() + if is_open { open } else { 0 });
            let mut counts = tally.counts.each_ref().map(Sum::get);
            Count::TIMES.iter().for_each(|&time| counts[time as usize] = rate.nanos(counts[time as usize]));
            if nanos > 0 || counts != [0; Count::COUNT] {
                slots.entry(tally.slot).or_default().calls.push(CallTotals { node: tally.node, nanos, counts });
            }
            if open > 0 && (is_open || (is_computing && state == state_of(tally))) {
                let thread = slots.entry(tally.slot).or_default();
                thread.spans.push(span(tally.classes[usize::from(is_open)], since, end));
                thread.last_seen = Some(LastSeen { node, is_inside: is_open, nanos: rate.nanos(open), sample: None });
            }
            if let Some(counted) = tally.metered.and_then(|metered| metered.read(tally.node, events, rate)) {
                slots.entry(tally.slot).or_default().counted.push(counted);
            }
        }
        let first = self.first.get().filter(|_| is_whole);
        let lead_in = first.map(|&(first, to)| (ROOT, to, own, first.saturating_sub(start)));
        let lead_out = is_computing.then_some((node, if in_team { node } else { ROOT }, slot, open));
        let gaps = self.gaps.iter().map(|gap| (gap.from, gap.to, gap.slot, gap.ticks.get()));
        for (from, to, slot, ticks) in lead_in.into_iter().chain(gaps).chain(lead_out).filter(|gap| gap.3 > 0) {
            slots.entry(slot).or_default().computation.push(Computation { from, to, nanos: rate.nanos(ticks) });
        }
        for slices in self.slices.iter() {
            let lead_in = first.filter(|_| slices.slot == own).map(|&(first, _)| span(TimeClass::Useful, start, first));
            let spans = slices.spans(end, rate).chain(lead_in).filter(|span| span.nanos > 0);
            spans.for_each(|span| slots.entry(slices.slot).or_default().spans.push(span));
        }
    }
}
