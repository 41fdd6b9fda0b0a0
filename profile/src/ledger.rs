//! One thread's bookkeeping. It knows no clock and no stack: ticks and call paths are passed in.

use std::cell::Cell;
use std::collections::hash_map::Entry;

use popmeter_callpath::{Hit, Key};
use popmeter_metrics::{Count, TimeClass};
use popmeter_primitives::{FastMap, OutOfMemory, try_leak};
use popmeter_recording::NodeId;

use crate::account::{Account, Gap, INSIDE, Slot, Tally, state_of};
use crate::meter::{Gauge, Meter, Metered, Rates};
use crate::shared::{Sum, Tail};
use crate::slices::Slices;

/// Calls that follow each other in ever new orders could make the square of the call paths.
const MAX_GAPS: usize = 1 << 16;

/// What a ledger must ask, on its slow paths.
pub(crate) trait Surroundings {
    /// The tick at which the window starts, once it has.
    fn origin(&self) -> Option<u64>;
    /// As [`popmeter_recording::time_classes`].
    fn classes(&self, node: NodeId) -> [TimeClass; 2];
    /// How many are counted.
    fn events(&self) -> usize;
}

/// A call path as its thread holds it.
#[repr(align(64))]
pub(crate) struct Point {
    pub tally: &'static Tally,
    pub node: NodeId,
    pub slot: Slot,
    /// For the account: after it and inside it.
    states: [u64; 2],
    /// Of the computation after it and of the time inside it.
    classes: [TimeClass; 2],
    slices: &'static Slices,
    /// Where the computation after it last led, and its gap. In a loop that is the next one too.
    gap: Cell<(*const Point, &'static Gap)>,
    /// The call that last followed this one, for the same reason.
    pub successor: Cell<Option<(Key, Hit<&'static Point>)>>,
    /// For a parallel region, once known: its body and its closing barrier.
    pub parts: Cell<Option<[&'static Point; 2]>>,
    /// For an instrumented function: the length of all its visits.
    pub inclusive: Cell<u64>,
    gauge: Option<Gauge>,
}

const NOWHERE: NodeId = NodeId::MAX;
static NO_GAP: Gap = Gap { from: NOWHERE, to: NOWHERE, slot: 0, ticks: Sum::ZERO };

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
    pub meter: Option<Box<Meter>>,
}

/// The time in a call that has just ended, or since the last task that ran inside it.
#[derive(Clone, Copy)]
pub(crate) struct Stay {
    pub node: NodeId,
    pub enter: u64,
    pub leave: u64,
}

/// A call, or the computation after one.
#[derive(Clone, Copy)]
struct Interval {
    end: u64,
    ticks: u64,
    after: &'static Point,
    was_inside: bool,
}

impl Point {
    #[inline(always)]
    fn gap_to(&self, next: &Self) -> Option<&'static Gap> {
        let (known, gap) = self.gap.get();
        std::ptr::eq(known, next).then_some(gap)
    }
}

fn new_point(tally: &'static Tally, slices: &'static Slices) -> Result<&'static Point, OutOfMemory> {
    Ok(try_leak(Point {
        tally,
        node: tally.node,
        slot: tally.slot,
        states: [state_of(tally), state_of(tally) | INSIDE],
        gap: Cell::new((std::ptr::null(), &NO_GAP)),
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

    /// Time never runs backwards, whatever the clock says.
    #[inline(always)]
    fn interval_up_to(&self, mut now: u64) -> Interval {
        // A branch, not a maximum: what follows need not wait for a comparison that never fails.
        if now < self.since {
            std::hint::cold_path();
            now = std::hint::black_box(self.since);
        }
        Interval { end: now, ticks: now - self.since, after: self.last, was_inside: self.inside }
    }

    /// Ends the present interval, and charges it to nothing.
    #[inline(always)]
    pub fn resume(&mut self, now: u64, point: &'static Point, inside: bool) {
        self.go_on(self.interval_up_to(now), point, inside);
    }

    #[inline(always)]
    fn publish(&mut self, now: u64, point: &'static Point, inside: bool) {
        let account = self.account;
        (self.since, self.last, self.inside) = (now, point, inside);
        account.since.set(now);
        account.state.set(point.states[usize::from(inside)]);
    }

    #[inline(always)]
    fn go_on(
        &mut self,
        Interval { end: now, ticks, after, was_inside }: Interval,
        point: &'static Point,
        inside: bool,
    ) {
        self.publish(now, point, inside);
        if let Some(meter) = &mut self.meter {
            if let Some(gauge) = after.gauge.as_ref().filter(|_| !was_inside) {
                meter.end(gauge, ticks, now);
            }
            meter.begin(point.gauge.as_ref().filter(|_| !inside), now);
        }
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

    #[inline(always)]
    fn slice(&self, Interval { end, ticks, after, was_inside }: Interval) {
        after.slices.add_latest(after.classes[usize::from(was_inside)], ticks, end, || self.surroundings.origin());
    }

    /// Charges time to a call that the thread was not seen to be in.
    #[inline(always)]
    pub fn charge(&self, point: &Point, from: u64, to: u64) {
        point.tally.ticks.add(to.saturating_sub(from));
        point.slices.add(point.classes[1], from, to.max(from), || self.surroundings.origin());
    }

    #[inline(always)]
    fn end_gap(&mut self, gap: &Gap, now: u64, point: &'static Point, inside: bool) {
        let interval = Interval { was_inside: false, ..self.interval_up_to(now) };
        gap.ticks.add(interval.ticks);
        self.computed = self.computed.wrapping_add(interval.ticks);
        self.go_on(interval, point, inside);
        self.slice(interval);
    }

    #[inline(always)]
    fn end_call(&mut self, now: u64, point: &'static Point, inside: bool) -> Interval {
        let interval = Interval { was_inside: true, ..self.interval_up_to(now) };
        interval.after.tally.ticks.add(interval.ticks);
        self.go_on(interval, point, inside);
        self.slice(interval);
        interval
    }

    #[inline(always)]
    pub fn pause(&mut self) {
        self.resume(self.since, self.pause, true);
    }

    /// Like [`Self::enter`] for a thread that is computing, if there is only adding to do: it has come this way before,
    /// its slice goes on, and no counter is due. Otherwise it changes nothing. It calls nothing, so it needs no frame.
    #[inline(always)]
    pub fn try_enter(&mut self, now: u64, point: &'static Point) -> Option<()> {
        let last = self.last;
        let (gap, ticks, slices) = (last.gap_to(point)?, now.checked_sub(self.since)?, last.slices);
        slices.is_current(now).then_some(())?;
        if let Some(meter) = &self.meter {
            meter.try_end(last.gauge.as_ref()?, ticks)?;
        }
        gap.ticks.add(ticks);
        slices.add_recent(last.classes[0], ticks);
        self.computed = self.computed.wrapping_add(ticks);
        point.tally.add(Count::Visits, 1);
        self.publish(now, point, true);
        Some(())
    }

    /// The same for [`Self::leave`].
    #[inline(always)]
    pub fn try_leave(&mut self, now: u64) -> Option<Stay> {
        let (call, enter, ticks) = (self.last, self.since, now.checked_sub(self.since)?);
        let (slices, class, tally) = (call.slices, call.classes[1], call.tally);
        slices.is_current(now).then_some(())?;
        if self.meter.is_some() {
            call.gauge.as_ref()?.try_skip()?;
        }
        self.publish(now, call, false);
        tally.ticks.add(ticks);
        slices.add_recent(class, ticks);
        Some(Stay { node: call.node, enter, leave: now })
    }

    /// Charges the present interval to the call that the thread is in, or to the gap up to `point`.
    #[inline(always)]
    pub fn switch(&mut self, now: u64, point: &'static Point, inside: bool) -> Result<(), OutOfMemory> {
        self.switch_through(now, point, point, inside)
    }

    /// The same for a gap that ends at `end`, from where the thread goes on at `point` at once.
    #[inline(always)]
    pub fn switch_through(
        &mut self,
        now: u64,
        end: &'static Point,
        point: &'static Point,
        inside: bool,
    ) -> Result<(), OutOfMemory> {
        if self.inside {
            self.end_call(now, point, inside);
        } else {
            let gap = self.last.gap_to(end).map_or_else(|| self.gap_before(end), Ok)?;
            self.end_gap(gap, now, point, inside);
        }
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
    pub fn leave(&mut self, now: u64) -> Stay {
        let Interval { end, ticks, after, .. } = self.end_call(now, self.last, false);
        Stay { node: after.node, enter: end - ticks, leave: end }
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

    #[cold]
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
        self.last.gap.set((point, gap));
        Ok(gap)
    }
}

#[cfg(test)]
mod tests;
