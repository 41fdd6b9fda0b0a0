//! One thread's account of its time. It knows no clock and no stack: ticks and call paths are passed in.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use popmeter_callpath::{FastMap, Hit, Key, OutOfMemory, try_leak};
use popmeter_counters::TickRate;

use crate::shared::{List, Sum, Tail};
use crate::{CallTotals, Computation, Count, NodeId, ROOT, ThreadRecording};

/// Calls that follow each other in ever new orders could make the square of the call paths.
const MAX_GAPS: usize = 1 << 16;

/// A location of the profile: a thread outside any team, or a place in a team.
pub(crate) type Slot = u32;

/// One thread's totals for one call path and slot.
#[derive(Debug)]
#[repr(C, align(64))]
pub struct Tally {
    pub(crate) ticks: Sum,
    node: NodeId,
    slot: Slot,
    counts: [Sum; Count::LEN],
}

impl Tally {
    fn new(node: NodeId, slot: Slot) -> Self {
        Self { node, slot, ticks: Sum::default(), counts: std::array::from_fn(|_| Sum::default()) }
    }

    /// Only the thread that this was lent to may add.
    #[inline(always)]
    pub fn add(&self, count: Count, amount: u64) {
        self.counts[count as usize].add(amount);
    }
}

/// The computation between the end of one call and the start of the next.
struct Gap {
    from: NodeId,
    to: NodeId,
    slot: Slot,
    ticks: Sum,
}

/// A call path as its thread holds it.
pub(crate) struct Point {
    pub tally: &'static Tally,
    pub node: NodeId,
    pub slot: Slot,
    state: u64,
    /// The gap that last led here, and from where. In a loop it is the next one too.
    gap: Cell<Option<(&'static Point, &'static Gap)>>,
    /// The call that last followed this one, for the same reason.
    pub successor: Cell<Option<(Key, Hit<&'static Point>)>>,
    /// For a parallel region, once known: its body and its closing barrier.
    pub parts: Cell<Option<[&'static Point; 2]>>,
}

/// The part of a ledger that other threads may read.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Account {
    /// When the present interval began. A reader that comes between the stores of this and of `state` misplaces that
    /// one interval.
    since: Sum,
    /// The node and slot that the thread is in or has last left, with [`INSIDE`].
    state: Sum,
    tallies: List<Tally>,
    gaps: List<Gap>,
    /// When and where the thread was first seen.
    first: OnceLock<(u64, NodeId)>,
    /// Those that the thread has forked and not yet joined.
    pub open_regions: Sum,
    pub checked_paths: Sum,
    pub wrong_paths: Sum,
    pub abandoned_calls: Sum,
    pub repaired_regions: Sum,
}

const INSIDE: u64 = 1 << 63;

fn state_of(tally: &Tally) -> u64 {
    u64::from(tally.node) | u64::from(tally.slot) << 32
}

const NOWHERE: NodeId = NodeId::MAX;

pub(crate) struct Ledger {
    pub account: &'static Account,
    pub since: u64,
    /// The call that the thread is in, or last left.
    pub last: &'static Point,
    pub inside: bool,
    /// All computation so far.
    pub computed: u64,
    /// Time inside this point is not this thread's to count. A ledger starts there.
    pause: &'static Point,
    points: FastMap<(NodeId, Slot), &'static Point>,
    gaps: FastMap<(NodeId, NodeId, Slot), &'static Gap>,
    tally_list: Tail<Tally>,
    gap_list: Tail<Gap>,
}

#[cold]
#[inline(never)]
fn stood_still(since: u64) -> u64 {
    std::hint::black_box(since)
}

fn new_point(tally: &'static Tally) -> Result<&'static Point, OutOfMemory> {
    Ok(try_leak(Point {
        tally,
        node: tally.node,
        slot: tally.slot,
        state: state_of(tally),
        gap: Cell::new(None),
        successor: Cell::new(None),
        parts: Cell::new(None),
    })?)
}

impl Ledger {
    pub fn new(account: &'static Account) -> Result<Self, OutOfMemory> {
        let (tally_list, gap_list) = (Tail(&account.tallies), Tail(&account.gaps));
        let (points, gaps) = Default::default();
        let pause = new_point(try_leak(Tally::new(NOWHERE, 0))?)?;
        Ok(Self {
            account,
            since: 0,
            last: pause,
            inside: true,
            computed: 0,
            pause,
            points,
            gaps,
            tally_list,
            gap_list,
        })
    }

    #[inline]
    pub fn point(&mut self, node: NodeId, slot: Slot) -> Result<&'static Point, OutOfMemory> {
        self.points.get(&(node, slot)).copied().map_or_else(|| self.add_point(node, slot), Ok)
    }

    #[cold]
    fn add_point(&mut self, node: NodeId, slot: Slot) -> Result<&'static Point, OutOfMemory> {
        self.points.try_reserve(1)?;
        let point = new_point(self.tally_list.push(Tally::new(node, slot))?)?;
        Ok(self.points.entry((node, slot)).or_insert(point))
    }

    pub fn owns(&self, tally: &Tally) -> bool {
        self.points.get(&(tally.node, tally.slot)).is_some_and(|point| std::ptr::eq(point.tally, tally))
    }

    pub fn pause_point(&self) -> &'static Point {
        self.pause
    }

    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        std::ptr::eq(self.last, self.pause)
    }

    /// Starts the account at `now`, as if a call at `point` had just ended.
    pub fn open(&mut self, now: u64, point: &'static Point) {
        self.account.first.get_or_init(|| (now, point.node));
        self.resume(now, point, false);
    }

    /// Ends the present interval and returns its length. Time never runs backwards, whatever the clock says.
    #[inline(always)]
    pub fn resume(&mut self, mut now: u64, point: &'static Point, inside: bool) -> u64 {
        // A branch, not a maximum: the stores below need not wait for a comparison that never fails.
        if now < self.since {
            now = stood_still(self.since);
        }
        let elapsed = now - std::mem::replace(&mut self.since, now);
        (self.last, self.inside) = (point, inside);
        self.account.since.set(now);
        self.account.state.set(point.state | if inside { INSIDE } else { 0 });
        elapsed
    }

    #[inline(always)]
    pub fn pause(&mut self) {
        self.resume(self.since, self.pause, true);
    }

    /// Like [`Self::switch`] into a call, for a thread that is computing and has come this way before. It cannot panic.
    #[inline(always)]
    pub fn try_enter(&mut self, now: u64, point: &'static Point) -> bool {
        let Some((_, gap)) = point.gap.get().filter(|&(from, _)| std::ptr::eq(from, self.last)) else { return false };
        point.tally.add(Count::Visits, 1);
        let elapsed = self.resume(now, point, true);
        gap.ticks.add(elapsed);
        self.computed = self.computed.wrapping_add(elapsed);
        true
    }

    /// Charges the present interval to the call that the thread is in, or to the gap up to `point`.
    #[inline(always)]
    pub fn switch(&mut self, now: u64, point: &'static Point, inside: bool) -> Result<(), OutOfMemory> {
        let from = self.last;
        if self.inside {
            from.tally.ticks.add(self.resume(now, point, inside));
            return Ok(());
        }
        let gap = match point.gap.get() {
            Some((known, gap)) if std::ptr::eq(known, from) => gap,
            _ => self.gap_before(point)?,
        };
        let elapsed = self.resume(now, point, inside);
        gap.ticks.add(elapsed);
        self.computed = self.computed.wrapping_add(elapsed);
        Ok(())
    }

    #[inline(always)]
    pub fn enter(&mut self, now: u64, point: &'static Point) -> Result<(), OutOfMemory> {
        if self.is_paused() {
            self.open(now, point);
        }
        point.tally.add(Count::Visits, 1);
        self.switch(now, point, true)
    }

    #[inline(always)]
    pub fn leave(&mut self, now: u64) {
        let point = self.last;
        point.tally.ticks.add(self.resume(now, point, false));
    }

    /// Takes `ticks` of popmeter's own work out of the computation that is going on.
    pub fn set_aside(&mut self, ticks: u64) {
        if !self.inside {
            self.last.tally.add(Count::Overhead, ticks);
            self.resume(self.since + ticks, self.last, false);
        }
    }

    #[inline(never)]
    fn gap_before(&mut self, point: &'static Point) -> Result<&'static Gap, OutOfMemory> {
        let mut key = (self.last.node, point.node, point.slot);
        if self.gaps.len() >= MAX_GAPS && !self.gaps.contains_key(&key) {
            key.0 = point.node;
        }
        let gap = match self.gaps.get(&key) {
            Some(gap) => gap,
            None => {
                self.gaps.try_reserve(1)?;
                let gap = self.gap_list.push(Gap { from: key.0, to: key.1, slot: key.2, ticks: Sum::default() })?;
                *self.gaps.entry(key).or_insert(gap)
            }
        };
        point.gap.set(Some((self.last, gap)));
        Ok(gap)
    }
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
    /// from `start` to `end` has computed before its first call and after its last.
    pub fn read(
        &self,
        own: Slot,
        start: Option<u64>,
        end: u64,
        rate: TickRate,
        slots: &mut BTreeMap<Slot, ThreadRecording>,
    ) {
        let (state, open) = (self.state.get(), end.saturating_sub(self.since.get()));
        for tally in self.tallies.iter() {
            let is_open = state == state_of(tally) | INSIDE;
            let nanos = rate.nanos(tally.ticks.get() + if is_open { open } else { 0 });
            let mut counts = tally.counts.each_ref().map(Sum::get);
            Count::TIMES.iter().for_each(|&time| counts[time as usize] = rate.nanos(counts[time as usize]));
            if nanos > 0 || counts != [0; Count::LEN] {
                slots.entry(tally.slot).or_default().calls.push(CallTotals { node: tally.node, nanos, counts });
            }
        }
        let lead_in =
            start.zip(self.first.get()).map(|(start, &(first, to))| (ROOT, to, own, first.saturating_sub(start)));
        // A thread that is in a team is alive, and its computation belongs to the region.
        let (node, slot) = node_and_slot(state);
        let in_team = slot != own || self.open_regions.get() > 0;
        let is_computing = state & INSIDE == 0 && self.since.get() > 0 && (in_team || start.is_some());
        let lead_out = is_computing.then_some((node, if in_team { node } else { ROOT }, slot, open));
        let gaps = self.gaps.iter().map(|gap| (gap.from, gap.to, gap.slot, gap.ticks.get()));
        for (from, to, slot, ticks) in lead_in.into_iter().chain(gaps).chain(lead_out).filter(|gap| gap.3 > 0) {
            slots.entry(slot).or_default().computation.push(Computation { from, to, nanos: rate.nanos(ticks) });
        }
    }
}

#[cfg(test)]
mod tests {
    use popmeter_counters::Stamp;

    use super::*;

    /// Plays calls of (node, entry, exit) at two ticks to the nanosecond.
    fn play(calls: &[(NodeId, u64, Option<u64>)], start: Option<u64>, end: u64) -> ThreadRecording {
        let mut ledger = Ledger::new(Box::leak(Box::default())).unwrap();
        for &(node, entry, exit) in calls {
            let point = ledger.point(node, 0).unwrap();
            ledger.enter(2 * entry, point).unwrap();
            exit.inspect(|exit| ledger.leave(2 * exit));
        }
        let rate = TickRate::between(Stamp { ticks: 0, nanos: 0 }, Stamp { ticks: 2, nanos: 1 });
        let mut slots = BTreeMap::new();
        ledger.account.read(0, start.map(|start| 2 * start), 2 * end, rate, &mut slots);
        slots.remove(&0).unwrap()
    }

    fn calls(thread: &ThreadRecording) -> Vec<(NodeId, u64, u64)> {
        thread.calls.iter().map(|call| (call.node, call.nanos, call.counts[Count::Visits as usize])).collect()
    }

    fn gaps(thread: &ThreadRecording) -> Vec<(NodeId, NodeId, u64)> {
        thread.computation.iter().map(|gap| (gap.from, gap.to, gap.nanos)).collect()
    }

    #[test]
    fn every_tick_goes_to_one_call_or_one_gap() {
        let thread = play(
            &[(1, 13, Some(15)), (2, 20, Some(21)), (1, 28, Some(31)), (1, 32, Some(33)), (2, 40, None)],
            Some(10),
            44,
        );
        assert_eq!(calls(&thread), [(1, 6, 3), (2, 5, 2)]);
        assert_eq!(gaps(&thread), [(ROOT, 1, 3), (1, 1, 1), (1, 2, 12), (2, 1, 7)]);
        assert_eq!(thread.nanos(), 44 - 10);
    }

    #[test]
    fn a_thread_of_unknown_lifetime_counts_from_its_first_call_to_its_last() {
        assert_eq!(play(&[(1, 13, Some(15)), (2, 20, Some(21))], None, 44).nanos(), 21 - 13);
    }

    #[test]
    fn a_clock_that_steps_back_adds_no_time() {
        let thread = play(&[(1, 10, Some(8)), (2, 9, Some(12))], None, 12);
        assert_eq!((calls(&thread), gaps(&thread)), (vec![(1, 0, 1), (2, 2, 1)], vec![]));
    }

    #[test]
    fn gaps_past_the_limit_keep_their_time() {
        let nodes = (1..300).flat_map(|first| (1..300).flat_map(move |second| [first, second]));
        let script: Vec<_> = nodes.zip(0..).map(|(node, step)| (node, 2 * step, Some(2 * step + 1))).collect();
        let thread = play(&script, None, u64::MAX / 2);
        assert!(thread.computation.len() <= MAX_GAPS + 300);
        assert_eq!(thread.nanos(), 2 * script.len() as u64 - 1);
    }
}
