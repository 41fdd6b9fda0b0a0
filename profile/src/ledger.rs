//! One thread's bookkeeping. It knows no clock and no stack: ticks and call paths are passed in.

use std::cell::Cell;
use std::collections::hash_map::Entry;

use popmeter_callpath::{FastMap, Hit, Key, OutOfMemory, try_leak};

use crate::account::{Account, Gap, INSIDE, Slot, Tally, state_of};
use crate::meter::{Gauge, Meter, Metered, Rates};
use crate::shared::{Sum, Tail};
use crate::slices::Slices;
use crate::{Count, NodeId, TimeClass};

/// Calls that follow each other in ever new orders could make the square of the call paths.
const MAX_GAPS: usize = 1 << 16;

/// What a ledger must ask, on its slow paths.
pub(crate) trait Surroundings {
    /// The tick at which the window starts, once it has.
    fn origin(&self) -> Option<u64>;
    /// As [`TimeClass::around`].
    fn classes(&self, node: NodeId) -> [TimeClass; 2];
    /// How many are counted.
    fn events(&self) -> usize;
}

/// A call path as its thread holds it.
pub(crate) struct Point {
    pub tally: &'static Tally,
    pub node: NodeId,
    pub slot: Slot,
    state: u64,
    /// Of the computation after it and of the time inside it.
    classes: [TimeClass; 2],
    slices: &'static Slices,
    /// The gap that last led here, and from where. In a loop it is the next one too.
    gap: Cell<Option<(&'static Point, &'static Gap)>>,
    /// The call that last followed this one, for the same reason.
    pub successor: Cell<Option<(Key, Hit<&'static Point>)>>,
    /// For a parallel region, once known: its body and its closing barrier.
    pub parts: Cell<Option<[&'static Point; 2]>>,
    /// For an instrumented function: the length of all its visits.
    pub inclusive: Cell<u64>,
    gauge: Option<Gauge>,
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
    slices_by_slot: FastMap<Slot, &'static Slices>,
    slices_list: Tail<Slices>,
    surroundings: &'static dyn Surroundings,
    pub meter: Option<Meter>,
}

#[cold]
#[inline(never)]
fn stood_still(since: u64) -> u64 {
    std::hint::black_box(since)
}

fn new_point(tally: &'static Tally, slices: &'static Slices) -> Result<&'static Point, OutOfMemory> {
    Ok(try_leak(Point {
        tally,
        node: tally.node,
        slot: tally.slot,
        state: state_of(tally),
        gap: Cell::new(None),
        successor: Cell::new(None),
        parts: Cell::new(None),
        classes: tally.classes,
        slices,
        inclusive: Cell::new(0),
        gauge: tally.metered.map(Gauge::new),
    })?)
}

impl Ledger {
    pub fn new(account: &'static Account, surroundings: &'static dyn Surroundings) -> Result<Self, OutOfMemory> {
        let (tally_list, gap_list) = (Tail(&account.tallies), Tail(&account.gaps));
        let (points, gaps, slices_by_slot) = Default::default();
        let nowhere = Tally::new(NOWHERE, 0, [TimeClass::Stopped; 2], None);
        let pause = new_point(try_leak(nowhere)?, try_leak(Slices::new(0))?)?;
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
            slices_by_slot,
            slices_list: Tail(&account.slices),
            surroundings,
            meter: None,
        })
    }

    #[inline]
    pub fn point(&mut self, node: NodeId, slot: Slot) -> Result<&'static Point, OutOfMemory> {
        self.points.get(&(node, slot)).copied().map_or_else(|| self.add_point(node, slot), Ok)
    }

    #[cold]
    fn add_point(&mut self, node: NodeId, slot: Slot) -> Result<&'static Point, OutOfMemory> {
        self.points.try_reserve(1)?;
        self.slices_by_slot.try_reserve(1)?;
        let slices = match self.slices_by_slot.entry(slot) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => place.insert(self.slices_list.push(Slices::new(slot))?),
        };
        let metered = (self.surroundings.events() > 0).then(|| try_leak(Metered::default())).transpose()?;
        let tally = Tally::new(node, slot, self.surroundings.classes(node), metered.map(|metered| &*metered));
        let point = new_point(self.tally_list.push(tally)?, slices)?;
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
        if self.meter.is_some() {
            self.count(elapsed, point, inside);
        }
        (self.last, self.inside) = (point, inside);
        self.account.since.set(now);
        self.account.state.set(point.state | if inside { INSIDE } else { 0 });
        elapsed
    }

    #[inline(never)]
    fn count(&mut self, elapsed: u64, next: &Point, inside: bool) {
        let Some(meter) = &mut self.meter else { return };
        if let Some(gauge) = self.last.gauge.as_ref().filter(|_| !self.inside) {
            meter.end(gauge, elapsed, self.since);
        }
        meter.begin(next.gauge.as_ref().filter(|_| !inside), self.since);
    }

    pub fn close_meter(&mut self, now: u64) {
        if let Some((mut meter, gauge)) = self.meter.take().zip(self.last.gauge.as_ref().filter(|_| !self.inside)) {
            meter.end(gauge, now.saturating_sub(self.since), now);
        }
    }

    /// For a signal handler that has found the thread computing.
    pub fn count_at_sample(&mut self) -> Option<Rates> {
        self.meter.as_mut()?.sample(self.last.gauge.as_ref()?, self.since)
    }

    /// Charges an interval that [`Self::resume`] has just ended to the call at `point`, or the computation after it.
    #[inline(always)]
    fn slice(&self, point: &Point, inside: bool, elapsed: u64) {
        point.slices.add_latest(point.classes[usize::from(inside)], elapsed, self.since, || self.surroundings.origin());
    }

    /// Charges time to a call that the thread was not seen to be in.
    #[inline(always)]
    pub fn charge(&self, point: &Point, from: u64, to: u64) {
        point.tally.ticks.add(to.saturating_sub(from));
        point.slices.add(point.classes[1], from, to.max(from), || self.surroundings.origin());
    }

    #[inline(always)]
    fn end_gap(&mut self, gap: &Gap, now: u64, point: &'static Point, inside: bool) {
        let (from, elapsed) = (self.last, self.resume(now, point, inside));
        gap.ticks.add(elapsed);
        self.computed = self.computed.wrapping_add(elapsed);
        self.slice(from, false, elapsed);
    }

    #[inline(always)]
    fn end_call(&mut self, now: u64, point: &'static Point, inside: bool) {
        let (call, elapsed) = (self.last, self.resume(now, point, inside));
        call.tally.ticks.add(elapsed);
        self.slice(call, true, elapsed);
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
        self.end_gap(gap, now, point, true);
        true
    }

    /// Charges the present interval to the call that the thread is in, or to the gap up to `point`.
    #[inline(always)]
    pub fn switch(&mut self, now: u64, point: &'static Point, inside: bool) -> Result<(), OutOfMemory> {
        let from = self.last;
        if self.inside {
            self.end_call(now, point, inside);
            return Ok(());
        }
        let gap = match point.gap.get() {
            Some((known, gap)) if std::ptr::eq(known, from) => gap,
            _ => self.gap_before(point)?,
        };
        self.end_gap(gap, now, point, inside);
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
        self.end_call(now, self.last, false);
    }

    /// Takes `ticks` of popmeter's own work out of the computation that is going on.
    pub fn set_aside(&mut self, ticks: u64) {
        if !self.inside {
            self.last.tally.add(Count::Overhead, ticks);
            let class = self.last.classes[0].max(TimeClass::Overhead);
            self.last.slices.add(class, self.since, self.since + ticks, || self.surroundings.origin());
            // As after a call, so that counters leave that work out.
            self.inside = true;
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use popmeter_counters::{Stamp, TickRate};

    use super::*;
    use crate::account::Window;
    use crate::{ROOT, ThreadRecording};

    struct Plain;

    impl Surroundings for Plain {
        fn origin(&self) -> Option<u64> {
            Some(20)
        }

        fn classes(&self, _: NodeId) -> [TimeClass; 2] {
            [TimeClass::Useful, TimeClass::Mpi]
        }

        fn events(&self) -> usize {
            0
        }
    }

    /// Plays calls of (node, entry, exit) at two ticks to the nanosecond.
    fn play(calls: &[(NodeId, u64, Option<u64>)], start: Option<u64>, end: u64) -> ThreadRecording {
        let mut ledger = Ledger::new(Box::leak(Box::default()), &Plain).unwrap();
        for &(node, entry, exit) in calls {
            let point = ledger.point(node, 0).unwrap();
            ledger.enter(2 * entry, point).unwrap();
            exit.inspect(|exit| ledger.leave(2 * exit));
        }
        let rate = TickRate::between(Stamp { ticks: 0, nanos: 0 }, Stamp { ticks: 2, nanos: 1 });
        let mut slots = BTreeMap::new();
        let window = Window { origin: 20, start: 2 * start.unwrap_or(0), end: 2 * end, rate, events: 0 };
        ledger.account.read(0, start.is_some(), window, &mut slots);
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
        let sliced = |class| thread.spans.iter().filter(|span| span.class == class).map(|span| span.nanos).sum::<u64>();
        assert_eq!([TimeClass::Useful, TimeClass::Mpi].map(sliced), [23, 11]);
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
