//! Moves time away from the total that it would get by when it has passed: from the gaps of a polling loop to its polls,
//! from popmeter's own work to the overhead, and from computation to the untimed calls that samples have found in it.

use popmeter_metrics::{Count, TimeClass};

use crate::accounting::path_node::PathNode;
use crate::accounting::pending::PendingTime;
use crate::accounting::thread_profile::ThreadProfile;

impl ThreadProfile {
    /// Whether the computation after the call at `earlier` has last led to the call that the thread has just left, with
    /// no other call and no region between them.
    pub fn follows_directly(&self, earlier: &PathNode) -> bool {
        earlier.computation_up_to(self.last).is_some()
    }

    /// Takes back the computation between the ticks `from` and `to`, and counts it as a part of the call that the
    /// thread has just left. That call must follow the one at `earlier` directly, and have been entered at `to`.
    pub fn count_as_call(&mut self, earlier: &PathNode, from: u64, to: u64) {
        let (call, ticks) = (self.last, to - from);
        let Some(computation) = earlier.computation_up_to(call) else { return };
        computation.ticks.subtract(ticks);
        self.computed = self.computed.wrapping_sub(ticks);
        call.metrics.ticks.add(ticks);
        earlier.slices.reclassify(earlier.classes.after, call.classes.inside, from, to);
        if let Some((counter_reader, path_counters)) = self.counter_reader.as_mut().zip(earlier.path_counters.as_ref())
        {
            counter_reader.take_back(path_counters, ticks, to);
        }
    }

    /// The fast path of [`Self::count_as_call`], for `ticks` between two visits of the same call path. If it returns
    /// `None`, it has changed nothing.
    #[inline(always)]
    pub fn try_count_as_call(&mut self, ticks: u64) -> Option<()> {
        let call = self.last;
        let computation = call.computation_up_to(call).filter(|_| self.counter_reader.is_none())?;
        call.slices.try_reclassify(call.classes.after, call.classes.inside, ticks)?;
        computation.ticks.subtract(ticks);
        self.computed = self.computed.wrapping_sub(ticks);
        call.metrics.ticks.add(ticks);
        Some(())
    }

    /// Moves `ticks` from the call at `path` to the one that the thread has just left, which is of the same time class.
    pub fn take_over_from(&self, path: &PathNode, ticks: u64) {
        path.metrics.ticks.subtract(ticks);
        self.last.metrics.ticks.add(ticks);
    }

    /// Moves `ticks` of popmeter's own work out of the present computation, and counts them as overhead. Inside a call
    /// this does nothing.
    pub fn charge_overhead(&mut self, ticks: u64) {
        if !self.inside {
            self.count_start_as_overhead(ticks);
            // The thread goes on as if it had been in a call, so that the hardware counts leave that work out.
            self.inside = true;
            self.resume(self.since, self.last, false);
        }
    }

    /// Counts the first `ticks` of the present interval as overhead.
    #[cold]
    pub fn count_start_as_overhead(&mut self, ticks: u64) {
        self.last.metrics.add(Count::Overhead, ticks);
        let is_stopped = self.last.classes.after == TimeClass::Stopped;
        self.cut_off_start(if is_stopped { TimeClass::Stopped } else { TimeClass::Overhead }, ticks);
    }

    /// The ticks that have been counted as overhead so far, at all call paths.
    pub fn overhead(&self) -> u64 {
        self.totals.node_metrics.iter().map(|metrics| metrics.get(Count::Overhead)).sum()
    }

    /// Moves time that a sample has found in untimed calls to those, from the computation up to `now` and from later ones.
    /// `PendingTimes::add` explains `longest_backlog`.
    pub fn add_estimate(&mut self, time: PendingTime, longest_backlog: u64, now: u64) {
        self.totals.untimed_found_ticks.add(time.ticks);
        self.pending.add(time, longest_backlog);
        self.take_pending_from_computation(now);
    }

    #[cold]
    #[inline(never)]
    pub(super) fn take_pending_from_computation(&mut self, now: u64) {
        let last = self.last;
        // The time after a poll may yet turn out to be a part of a polling loop, which then takes all of it.
        let has_empty_polls = last.metrics.get(Count::EmptyPolls) + last.metrics.get(Count::WaitingPolls) > 0;
        if self.inside || has_empty_polls || last.has_continued_polling_loop.get() {
            return;
        }
        while let Some(PendingTime { path, ticks, waiting }) = self.pending.take(now.saturating_sub(self.since)) {
            // Time cannot move between two locations, nor into or out of a pause of the measurement.
            let is_stopped = |path: &PathNode| path.classes.after == TimeClass::Stopped;
            if path.location != last.location || is_stopped(path) != is_stopped(last) {
                continue;
            }
            path.metrics.add(Count::Waiting, waiting);
            path.metrics.ticks.add(ticks);
            self.totals.untimed_ticks.add(ticks);
            self.cut_off_start(path.classes.inside, ticks);
        }
    }

    fn cut_off_start(&mut self, class: TimeClass, ticks: u64) {
        self.last.slices.add(class, self.since, self.since + ticks, || self.context.origin());
        self.publish(self.since + ticks, self.last, self.inside);
    }
}
