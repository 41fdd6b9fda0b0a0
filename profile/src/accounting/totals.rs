//! A thread's totals. Only that thread writes them, through its `ThreadProfile`, but any thread may read them at any
//! time.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use popmeter_counters::TickRate;
use popmeter_metrics::{Count, SizeClass, TimeClass};
use popmeter_recording::{CallTotals, Computation, LastSeen, NodeId, ROOT, SliceTime, ThreadRecording};

use crate::accounting::counters::CounterTotals;
use crate::accounting::slices::ThreadSlices;
use crate::location::LocationId;
use crate::single_writer::{AppendList, RelaxedU64};

/// One value for the computation that follows a call, and one for the time inside the call.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct AfterAndInside<T> {
    pub after: T,
    pub inside: T,
}

impl<T: Copy> AfterAndInside<T> {
    #[inline(always)]
    pub fn select(&self, is_inside: bool) -> T {
        if is_inside { self.inside } else { self.after }
    }
}

/// The time and the counts that one thread has added up for one call path in one location.
#[derive(Debug)]
#[repr(C, align(64))]
pub struct NodeMetrics {
    /// The time inside the call.
    pub(crate) ticks: RelaxedU64,
    pub(crate) node: NodeId,
    pub(crate) location: LocationId,
    counts: [RelaxedU64; Count::COUNT],
    pub(crate) classes: AfterAndInside<TimeClass>,
    /// The hardware counts of the computation that follows the call. `None` if no counters are read.
    pub(crate) counter_totals: Option<&'static CounterTotals>,
}

impl NodeMetrics {
    pub(crate) fn new(
        node: NodeId,
        location: LocationId,
        classes: AfterAndInside<TimeClass>,
        counter_totals: Option<&'static CounterTotals>,
    ) -> Self {
        Self {
            node,
            location,
            ticks: RelaxedU64::default(),
            counts: std::array::from_fn(|_| RelaxedU64::default()),
            classes,
            counter_totals,
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, count: Count) -> u64 {
        self.counts[count as usize].get()
    }

    /// Adds to a count. Only the thread that owns these metrics may do that, or additions could be lost.
    #[inline(always)]
    pub fn add(&self, count: Count, amount: u64) {
        self.counts[count as usize].add(amount);
    }

    /// Adds to the number of MPI messages in a class of sizes. The rule of [`Self::add`] applies.
    #[inline(always)]
    pub fn add_messages(&self, class: SizeClass, messages: u64) {
        self.counts[class.count_index()].add(messages);
    }
}

// A call path takes seven cache lines of totals on each thread, and the eight smallest size classes share one.
const _: () = {
    let sizes = std::mem::offset_of!(NodeMetrics, counts) + SizeClass::ALL[0].count_index() * size_of::<RelaxedU64>();
    assert!(size_of::<NodeMetrics>() == 7 * 64 && sizes.is_multiple_of(64));
};

/// All computation between leaving the call path `from` and entering the call path `to`, in one location.
pub(crate) struct ComputeInterval {
    pub(crate) from: NodeId,
    pub(crate) to: NodeId,
    pub(crate) location: LocationId,
    pub(crate) ticks: RelaxedU64,
}

/// The part of a thread's profile that other threads may read. It outlives the thread.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct PublishedTotals {
    /// The tick at which the present interval began, or 0 before the first. A reader that comes between the stores of
    /// this and of `state` misplaces that one interval.
    pub(crate) since: RelaxedU64,
    /// The call that the thread is in or has last left, as packed by [`state_of`]. [`INSIDE`] is set while it is in the
    /// call.
    pub(crate) state: RelaxedU64,
    pub(crate) node_metrics: AppendList<NodeMetrics>,
    pub(crate) computations: AppendList<ComputeInterval>,
    pub(crate) slices: AppendList<ThreadSlices>,
    /// The tick and the call path at which the thread was first seen.
    pub(crate) first: OnceLock<(u64, NodeId)>,
    /// The number of parallel regions that the thread has forked and not yet joined.
    pub open_parallel_regions: RelaxedU64,
    /// 1 while a followed thread has these totals, and once any has had them.
    pub is_followed: RelaxedU64,
    pub was_followed: RelaxedU64,
    /// This and the counts below are the thread's shares of the `QualityFlags` of the same names.
    pub checked_paths: RelaxedU64,
    pub wrong_paths: RelaxedU64,
    /// The ticks that reading the hardware counters has taken.
    pub counter_ticks: RelaxedU64,
    pub abandoned_calls: RelaxedU64,
    pub repaired_regions: RelaxedU64,
    /// This and the next two are the thread's shares of `UntimedCalls`.
    pub untimed_calls: RelaxedU64,
    pub untimed_ticks: RelaxedU64,
    pub untimed_variance: RelaxedU64,
    /// The ticks that samples have found in untimed calls. Only `untimed_ticks` of them have been moved there.
    pub untimed_found_ticks: RelaxedU64,
    /// The samples that have interrupted popmeter's own code, and the nanoseconds that they stand for.
    pub own_code_samples: RelaxedU64,
    pub own_code_nanos: RelaxedU64,
}

/// The bit of [`PublishedTotals::state`] that is set while the thread is inside a call.
pub(crate) const INSIDE: u64 = 1 << 63;

/// Packs a call path and its location into one word, so that one store publishes both.
pub(crate) fn state_of(metrics: &NodeMetrics) -> u64 {
    u64::from(metrics.node) | u64::from(metrics.location) << 32
}

/// The part of the run that a recording covers, and what is needed to convert its totals.
#[derive(Clone, Copy)]
pub(crate) struct ReadWindow {
    /// The tick at which time slice 0 starts.
    pub origin: u64,
    /// The tick at which the measured window starts.
    pub start: u64,
    /// The tick up to which the totals are read.
    pub end: u64,
    pub rate: TickRate,
    /// The number of hardware counters that are read on each thread.
    pub events: usize,
}

/// Unpacks a word that [`state_of`] has made.
pub(crate) fn node_and_location(state: u64) -> (NodeId, LocationId) {
    (state as NodeId, (state >> 32) as LocationId)
}

impl PublishedTotals {
    /// If the thread is computing, returns the call that it has last left, as packed by [`state_of`]. Safe in a signal
    /// handler.
    pub fn computing_after(&self) -> Option<u64> {
        Some(self.state.get()).filter(|state| state & INSIDE == 0 && self.since.get() > 0)
    }

    /// Adds this thread's totals up to the end of the window to `locations`, in nanoseconds. `own` is the thread's
    /// location outside any team.
    ///
    /// `is_whole` says that the thread is known to have lived through the whole window. It has then also computed
    /// before its first call and after its last.
    pub fn read(
        &self,
        own: LocationId,
        is_whole: bool,
        ReadWindow { origin, start, end, rate, events }: ReadWindow,
        locations: &mut BTreeMap<LocationId, ThreadRecording>,
    ) {
        let state = self.state.get();
        let since = self.since.get();
        let open_ticks = end.saturating_sub(since);
        let (node, location) = node_and_location(state);
        // A thread that is in a team, or is followed, is known to be alive, and its present computation belongs to that
        // team's region or to its own call path.
        let is_alive = location != own || self.open_parallel_regions.get() > 0 || self.is_followed.get() > 0;
        let is_computing = state & INSIDE == 0 && since > 0 && (is_alive || is_whole);
        let span = |class, from: u64, to: u64| {
            SliceTime::whole(class, rate.nanos(from.saturating_sub(origin)), rate.nanos(to.saturating_sub(origin)))
        };
        for metrics in self.node_metrics.iter() {
            let is_open = state == state_of(metrics) | INSIDE;
            let nanos = rate.nanos(metrics.ticks.get() + if is_open { open_ticks } else { 0 });
            let mut counts = metrics.counts.each_ref().map(RelaxedU64::get);
            for time in Count::TIMES {
                counts[time as usize] = rate.nanos(counts[time as usize]);
            }
            if nanos > 0 || counts != [0; Count::COUNT] {
                locations.entry(metrics.location).or_default().calls.push(CallTotals {
                    node: metrics.node,
                    nanos,
                    counts,
                });
            }
            if open_ticks > 0 && (is_open || (is_computing && state == state_of(metrics))) {
                let thread = locations.entry(metrics.location).or_default();
                thread.spans.push(span(metrics.classes.select(is_open), since, end));
                thread.last_seen =
                    Some(LastSeen { node, is_inside: is_open, nanos: rate.nanos(open_ticks), sample: None });
            }
            if let Some(counted) =
                metrics.counter_totals.and_then(|counter_totals| counter_totals.read(metrics.node, events, rate))
            {
                locations.entry(metrics.location).or_default().counted.push(counted);
            }
        }
        let first = self.first.get().filter(|_| is_whole);
        let mut add_computation = |from, to, location, ticks: u64| {
            if ticks > 0 {
                locations.entry(location).or_default().computation.push(Computation {
                    from,
                    to,
                    nanos: rate.nanos(ticks),
                });
            }
        };
        if let Some(&(first_tick, first_node)) = first {
            add_computation(ROOT, first_node, own, first_tick.saturating_sub(start));
        }
        for computation in self.computations.iter() {
            add_computation(computation.from, computation.to, computation.location, computation.ticks.get());
        }
        if is_computing {
            add_computation(node, if is_alive { node } else { ROOT }, location, open_ticks);
        }
        for slices in self.slices.iter() {
            let lead_in =
                first.filter(|_| slices.location == own).map(|&(first, _)| span(TimeClass::Useful, start, first));
            let spans = slices.spans(end, rate).chain(lead_in).filter(|span| span.nanos > 0);
            for span in spans {
                locations.entry(slices.location).or_default().spans.push(span);
            }
        }
    }
}
