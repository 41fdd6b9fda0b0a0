//! Adds each interval of one thread's time to the right total. It reads no clock and no stack: ticks and call paths are
//! passed in.

use std::collections::hash_map::Entry;

use popmeter_metrics::{Count, TimeClass};
use popmeter_primitives::{FastMap, OutOfMemory, try_leak, try_on_own_stack};
use popmeter_recording::HostState;
use popmeter_recording::NodeId;

use crate::accounting::counters::{CounterReader, CounterTotals, EntryKind, EventRates};
use crate::accounting::path_node::{NOWHERE, PathNode};
use crate::accounting::pending::PendingTimes;
use crate::accounting::slices::ThreadSlices;
use crate::accounting::totals::{AfterAndInside, ComputeInterval, NodeMetrics, PublishedTotals};
use crate::location::LocationId;
use crate::single_writer::{ListTail, RelaxedU64};

/// The limit on a thread's [`ComputeInterval`]s. Calls that follow each other in ever new orders would otherwise make
/// as many as the square of the number of call paths.
const MAX_COMPUTE_INTERVALS: usize = 1 << 16;

/// What a thread's profile asks the recorder on its slow paths. Tests implement it without a recorder.
pub(crate) trait RecorderContext {
    /// The tick at which time slice 0 starts. `None` until the measured window has opened.
    fn origin(&self) -> Option<u64>;
    /// The time classes of a call path, as [`popmeter_recording::time_classes`] gives them.
    fn classes(&self, node: NodeId) -> AfterAndInside<TimeClass>;
    /// The number of hardware counters that are read on each thread.
    fn events(&self) -> usize;
}

/// The writing side of one thread's totals. It knows which interval the thread is in, and since when.
///
/// The fields of the fast path come first, up to the start of `pending`, so that they share a cache line.
#[repr(C)]
pub(crate) struct ThreadProfile {
    pub totals: &'static PublishedTotals,
    /// The tick at which the present interval began.
    pub since: u64,
    /// The call that the thread is in, or last left.
    pub last: &'static PathNode,
    /// Whether the thread is inside the call `last`. Otherwise it is computing after it.
    pub inside: bool,
    /// The ticks of all computation so far.
    pub computed: u64,
    /// `None` if no hardware counters are read on this thread.
    pub counter_reader: Option<Box<CounterReader>>,
    pub(super) pending: PendingTimes,
    /// A call path that is in no recording. While the thread is inside it, the profile is *paused*: its time is not
    /// this thread's to count, as for an idle OpenMP worker. A new profile starts paused.
    pause: &'static PathNode,
    paths: FastMap<(NodeId, LocationId), &'static PathNode>,
    /// Keyed by the call paths before and after the computation, and its location.
    computations: FastMap<(NodeId, NodeId, LocationId), &'static ComputeInterval>,
    metrics_tail: ListTail<NodeMetrics>,
    computation_tail: ListTail<ComputeInterval>,
    slices_by_location: FastMap<LocationId, &'static ThreadSlices>,
    slices_tail: ListTail<ThreadSlices>,
    pub(super) context: &'static dyn RecorderContext,
    /// Is told of each new interval. The fast paths do not call it, so they must not be used while it is set.
    pub observer: Option<fn(HostState)>,
}

/// The time in a call that has just ended, from the tick `enter` to the tick `leave`. If tasks ran inside the call,
/// this is only the part after the last of them.
#[derive(Clone, Copy)]
pub(crate) struct CallInterval {
    pub node: NodeId,
    pub enter: u64,
    pub leave: u64,
}

/// An interval that has just ended: the time inside a call, or the computation after one.
#[derive(Clone, Copy)]
struct EndedInterval {
    /// The tick at which the interval ended.
    end: u64,
    /// The interval's length.
    ticks: u64,
    /// The call that the thread was in, or had last left.
    after: &'static PathNode,
    was_inside: bool,
}

impl ThreadProfile {
    pub fn new(totals: &'static PublishedTotals, context: &'static dyn RecorderContext) -> Result<Self, OutOfMemory> {
        let nowhere = NodeMetrics::new(
            NOWHERE,
            0,
            AfterAndInside { after: TimeClass::Stopped, inside: TimeClass::Stopped },
            None,
        );
        let pause = PathNode::new(try_leak(nowhere)?, try_leak(ThreadSlices::new(0))?)?;
        Ok(Self {
            totals,
            since: 0,
            last: pause,
            inside: true,
            computed: 0,
            pause,
            paths: FastMap::default(),
            computations: FastMap::default(),
            metrics_tail: ListTail(&totals.node_metrics),
            computation_tail: ListTail(&totals.computations),
            slices_by_location: FastMap::default(),
            slices_tail: ListTail(&totals.slices),
            context,
            counter_reader: None,
            observer: None,
            pending: PendingTimes::default(),
        })
    }

    /// Returns this thread's handle for a node of the call tree in a location. It is made at its first use.
    #[inline]
    pub fn path(&mut self, node: NodeId, location: LocationId) -> Result<&'static PathNode, OutOfMemory> {
        self.paths.get(&(node, location)).copied().map_or_else(|| self.add_path_on_own_stack(node, location), Ok)
    }

    #[cold]
    #[inline(never)]
    fn add_path_on_own_stack(&mut self, node: NodeId, location: LocationId) -> Result<&'static PathNode, OutOfMemory> {
        try_on_own_stack(|| self.add_path(node, location))
    }

    fn add_path(&mut self, node: NodeId, location: LocationId) -> Result<&'static PathNode, OutOfMemory> {
        self.paths.try_reserve(1)?;
        self.slices_by_location.try_reserve(1)?;
        let slices = match self.slices_by_location.entry(location) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => place.insert(self.slices_tail.push(ThreadSlices::new(location))?),
        };
        let counter_totals = (self.context.events() > 0).then(|| try_leak(CounterTotals::default())).transpose()?;
        let metrics = NodeMetrics::new(
            node,
            location,
            self.context.classes(node),
            counter_totals.map(|counter_totals| &*counter_totals),
        );
        let path = PathNode::new(self.metrics_tail.push(metrics)?, slices)?;
        Ok(self.paths.entry((node, location)).or_insert(path))
    }

    /// Whether `metrics` belong to this thread, which may then add to them.
    pub fn owns(&self, metrics: &NodeMetrics) -> bool {
        self.paths.get(&(metrics.node, metrics.location)).is_some_and(|path| std::ptr::eq(path.metrics, metrics))
    }

    pub fn pause_path(&self) -> &'static PathNode {
        self.pause
    }

    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        std::ptr::eq(self.last, self.pause)
    }

    /// Starts to count the thread's time at `now`, as if the call at `path` had just ended.
    pub fn open(&mut self, now: u64, path: &'static PathNode) {
        self.totals.first.get_or_init(|| (now, path.node));
        self.resume(now, path, false);
    }

    /// The present interval, if it ended at `now`. Time never runs backwards here, whatever the clock says.
    #[inline(always)]
    fn interval_up_to(&self, mut now: u64) -> EndedInterval {
        // This is a branch and not a maximum, so that the code below need not wait for a comparison that almost never
        // fails.
        if now < self.since {
            popmeter_arch::cold_path();
            now = std::hint::black_box(self.since);
        }
        EndedInterval { end: now, ticks: now - self.since, after: self.last, was_inside: self.inside }
    }

    /// Drops the present interval without counting it, and starts one inside or after `path`.
    #[inline(always)]
    pub fn resume(&mut self, now: u64, path: &'static PathNode, inside: bool) {
        self.start_next_interval(self.interval_up_to(now), path, inside);
    }

    /// Starts an interval, and makes that visible to other threads.
    #[inline(always)]
    pub(super) fn publish(&mut self, now: u64, path: &'static PathNode, inside: bool) {
        let totals = self.totals;
        self.since = now;
        self.last = path;
        self.inside = inside;
        totals.since.set(now);
        totals.state.set(path.states.select(inside));
    }

    /// Starts the interval that follows the given one, and tells the counter reader of the change.
    #[inline(always)]
    fn start_next_interval(
        &mut self,
        EndedInterval { end: now, ticks, after, was_inside }: EndedInterval,
        path: &'static PathNode,
        inside: bool,
    ) {
        self.publish(now, path, inside);
        if self.observer.is_some() {
            self.tell_observer();
        }
        if let Some(counter_reader) = &mut self.counter_reader {
            if let Some(path_counters) = after.path_counters.as_ref().filter(|_| !was_inside) {
                counter_reader.end(path_counters, ticks, now);
            } else {
                counter_reader.end_call(ticks);
            }
            counter_reader.begin(path.path_counters.as_ref().filter(|_| !inside));
        }
    }

    #[cold]
    #[inline(never)]
    pub fn tell_observer(&self) {
        if let Some(observer) = self.observer.filter(|_| !self.is_paused()) {
            observer(HostState { node: self.last.node, is_inside: self.inside });
        }
    }

    /// Takes a last reading of the hardware counters if one is due, and closes them.
    pub fn close_counters(&mut self, now: u64) {
        if let Some((mut counter_reader, path_counters)) =
            self.counter_reader.take().zip(self.last.path_counters.as_ref().filter(|_| !self.inside))
        {
            counter_reader.end(path_counters, now.saturating_sub(self.since), now);
        }
    }

    /// Keeps what popmeter does from here on out of the hardware counts, until [`Self::resume_counting`].
    #[inline(always)]
    pub fn suspend_counting(&mut self, entry_kind: EntryKind) {
        if let Some(counter_reader) = &mut self.counter_reader {
            counter_reader.suspend(entry_kind);
        }
    }

    /// Must be called last by all that may have begun a computation or suspended counting.
    #[inline(always)]
    pub fn resume_counting(&mut self) {
        #[cold]
        #[inline(never)]
        fn resume(counter_reader: &mut CounterReader, last: &PathNode, since: u64) {
            // The next call then leaves the fast path at once, and its reading comes before it looks at the stack.
            last.successor.set(None);
            counter_reader.resume(since);
        }
        if let Some(counter_reader) = self.counter_reader.as_mut().filter(|reader| reader.is_suspended()) {
            resume(counter_reader, self.last, self.since);
        }
    }

    /// Runs `take_sample` for a signal that has interrupted computation, and keeps that out of the hardware counts. It gets
    /// the counts that the sample stands for, if there are any.
    pub fn around_sample<T>(&mut self, take_sample: impl FnOnce(Option<&EventRates>) -> T) -> T {
        match self.counter_reader.as_mut().zip(self.last.path_counters.as_ref()) {
            Some((counter_reader, path_counters)) => {
                counter_reader.around_sample(path_counters, self.since, take_sample)
            }
            None => take_sample(None),
        }
    }

    #[inline(always)]
    fn add_to_slices(&self, EndedInterval { end, ticks, after, was_inside }: EndedInterval) {
        after.slices.add_latest(after.classes.select(was_inside), ticks, end, || self.context.origin());
    }

    /// Adds the time between the ticks `from` and `to` to a call that this thread was not seen to enter and leave, such
    /// as another thread's closing barrier.
    #[inline(always)]
    pub fn charge(&self, path: &PathNode, from: u64, to: u64) {
        path.metrics.ticks.add(to.saturating_sub(from));
        path.slices.add(path.classes.inside, from, to.max(from), || self.context.origin());
    }

    #[inline(always)]
    fn end_computation(&mut self, computation: &ComputeInterval, now: u64, path: &'static PathNode, inside: bool) {
        let interval = EndedInterval { was_inside: false, ..self.interval_up_to(now) };
        computation.ticks.add(interval.ticks);
        self.computed = self.computed.wrapping_add(interval.ticks);
        self.start_next_interval(interval, path, inside);
        self.add_to_slices(interval);
    }

    #[inline(always)]
    fn end_call(&mut self, now: u64, path: &'static PathNode, inside: bool) -> EndedInterval {
        let interval = EndedInterval { was_inside: true, ..self.interval_up_to(now) };
        interval.after.metrics.ticks.add(interval.ticks);
        self.start_next_interval(interval, path, inside);
        self.add_to_slices(interval);
        interval
    }

    /// Stops counting the thread's time. The present interval is dropped.
    #[inline(always)]
    pub fn pause(&mut self) {
        self.resume(self.since, self.pause, true);
    }

    /// The fast path of [`Self::enter`], for a thread that is computing. It applies if the last computation after this
    /// call also led to `path`, the time slice has not ended, and no counter reading or estimate is due. Otherwise it returns
    /// `None` and changes nothing. It calls no function, so it needs no stack frame.
    #[inline(always)]
    pub fn try_enter(&mut self, now: u64, path: &'static PathNode) -> Option<()> {
        let last = self.last;
        let computation = last.computation_up_to(path)?;
        let ticks = now.checked_sub(self.since)?;
        let slices = last.slices;
        if !slices.is_current(now) || !self.pending.is_empty() {
            return None;
        }
        if let Some(counter_reader) = &self.counter_reader {
            counter_reader.try_end(last.path_counters.as_ref()?, ticks)?;
        }
        computation.ticks.add(ticks);
        slices.add_recent(last.classes.after, ticks);
        self.computed = self.computed.wrapping_add(ticks);
        path.metrics.add(Count::Visits, 1);
        self.publish(now, path, true);
        Some(())
    }

    /// The fast path of [`Self::leave`]. If a new time slice or a counter reading is due, it returns `None` and changes
    /// nothing.
    #[inline(always)]
    pub fn try_leave(&mut self, now: u64) -> Option<CallInterval> {
        let call = self.last;
        let enter = self.since;
        let ticks = now.checked_sub(enter)?;
        let PathNode { slices, metrics, .. } = *call;
        let class = call.classes.inside;
        if !slices.is_current(now) {
            return None;
        }
        if let Some(counter_reader) = &self.counter_reader {
            call.path_counters.as_ref().filter(|_| counter_reader.is_short_call(ticks))?.try_skip()?;
        }
        self.publish(now, call, false);
        metrics.ticks.add(ticks);
        slices.add_recent(class, ticks);
        Some(CallInterval { node: call.node, enter, leave: now })
    }

    /// Ends the present interval, and starts one inside or after `path`. The time goes to the call that the thread was
    /// in, or else to the computation that leads to `path`.
    #[inline(always)]
    pub fn switch(&mut self, now: u64, path: &'static PathNode, inside: bool) -> Result<(), OutOfMemory> {
        self.switch_through(now, path, path, inside)
    }

    /// Like [`Self::switch`], except that computation counts as leading to `end`, from where the thread goes on at
    /// `path` at once.
    #[inline(always)]
    pub fn switch_through(
        &mut self,
        now: u64,
        end: &'static PathNode,
        path: &'static PathNode,
        inside: bool,
    ) -> Result<(), OutOfMemory> {
        if self.inside {
            self.end_call(now, path, inside);
        } else {
            if !self.pending.is_empty() {
                self.take_pending_from_computation(now);
            }
            let computation = self.last.computation_up_to(end).map_or_else(|| self.find_computation(end), Ok)?;
            self.end_computation(computation, now, path, inside);
        }
        Ok(())
    }

    /// Counts a visit to the call at `path`, which the thread enters at `now`.
    #[inline(always)]
    pub fn enter(&mut self, now: u64, path: &'static PathNode) -> Result<(), OutOfMemory> {
        if self.is_paused() {
            self.open(now, path);
        }
        path.metrics.add(Count::Visits, 1);
        self.switch(now, path, true)
    }

    /// Ends the call that the thread is in, and starts the computation after it.
    #[inline(always)]
    pub fn leave(&mut self, now: u64) -> CallInterval {
        let EndedInterval { end, ticks, after, .. } = self.end_call(now, self.last, false);
        CallInterval { node: after.node, enter: end - ticks, leave: end }
    }

    /// The key of the total of the computation from the last call to `path`. Past the limit, new pairs of call paths share
    /// one total for each `path`.
    fn computation_key(&self, path: &PathNode) -> (NodeId, NodeId, LocationId) {
        let key @ (_, to, location) = (self.last.node, path.node, path.location);
        let is_past_limit = self.computations.len() >= MAX_COMPUTE_INTERVALS && !self.computations.contains_key(&key);
        if is_past_limit { (to, to, location) } else { key }
    }

    /// This is not inlined, so that its frame is gone from the program's stack when a new total is made.
    #[inline(never)]
    fn known_computation(&self, path: &PathNode) -> Option<&'static ComputeInterval> {
        self.computations.get(&self.computation_key(path)).copied()
    }

    /// Finds or makes the total of the computation from the last call to `path`, and caches it.
    #[cold]
    #[inline(never)]
    fn find_computation(&mut self, path: &'static PathNode) -> Result<&'static ComputeInterval, OutOfMemory> {
        let computation = match self.known_computation(path) {
            Some(computation) => computation,
            None => try_on_own_stack(|| {
                let key @ (from, to, location) = self.computation_key(path);
                self.computations.try_reserve(1)?;
                let computation =
                    self.computation_tail.push(ComputeInterval { from, to, location, ticks: RelaxedU64::default() })?;
                Ok(*self.computations.entry(key).or_insert(computation))
            })?,
        };
        self.last.computation.set((path, computation));
        Ok(computation)
    }
}

#[cfg(test)]
#[path = "thread_profile_tests.rs"]
mod tests;
