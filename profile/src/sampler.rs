//! What is learnt about a thread from outside its calls: samples of its stack, and the operating system's counts of its
//! use of the machine.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::{Interruption, SampleTree};
use popmeter_counters::{CpuTimer, brief_usage, thread_cpu_nanos, thread_id, thread_usage};
use popmeter_primitives::{Mutex, OutOfMemory};
use popmeter_recording::{MAX_EVENTS, Usage};

use crate::accounting::thread_profile::ThreadProfile;
use crate::accounting::totals::PublishedTotals;
use crate::location::LocationId;
use crate::single_writer::RelaxedU64;

/// libgomp starts new threads for each nested region. For a thread that has used less CPU time than this, reading
/// `/proc` would cost too much.
const BRIEF_NANOS: u64 = 10_000_000;

/// A thread with a smaller stack is not sampled. The kernel can need 12 KiB of it to deliver a signal.
const LEAST_STACK_BYTES: usize = 32 << 10;

/// The state of a thread's timer. Only that thread and its signal handlers use it, so it needs no lock, for which they
/// could not wait. Times are nanoseconds of the thread's CPU time.
#[derive(Default)]
struct TimerState {
    /// The time between two samples.
    period: RelaxedU64,
    /// The time of the last signal.
    last_signal: RelaxedU64,
    /// While the thread blocks the signal, and its timer therefore stands still, what was left until the next sample.
    /// Otherwise 0.
    left_when_held: RelaxedU64,
    held_since: RelaxedU64,
}

/// One thread's samples.
#[derive(Default)]
struct ThreadSamples(SampleTree);

// SAFETY: the pointers in the tree are to memory that is never freed.
unsafe impl Send for ThreadSamples {}

/// The operating system's counts for the system threads that have used one thread state, one after another.
#[derive(Default)]
struct OsUsage {
    /// The id of the present system thread, and its counts when it began.
    current: Option<(i32, Usage)>,
    /// The counts of the threads that have exited, by the location that each was in last.
    past: BTreeMap<LocationId, Usage>,
}

/// One thread's samples and use of the machine. Any thread may read them.
pub(crate) struct ThreadSampler {
    totals: &'static PublishedTotals,
    /// The location that the thread had in its latest team, or else its own.
    pub location: RelaxedU64,
    samples: Mutex<ThreadSamples>,
    timer_state: TimerState,
    timer: CpuTimer,
    /// Set if the thread should have been sampled, but has got no timer.
    pub is_unsampled: AtomicBool,
    /// The CPU time that taking samples has cost, in nanoseconds.
    pub sampling_nanos: RelaxedU64,
    os_usage: Mutex<OsUsage>,
}

impl ThreadSampler {
    pub fn new(totals: &'static PublishedTotals, location: LocationId) -> Self {
        let new = Self {
            totals,
            location: RelaxedU64::ZERO,
            samples: Mutex::default(),
            timer_state: TimerState::default(),
            timer: CpuTimer::default(),
            is_unsampled: AtomicBool::new(false),
            sampling_nanos: RelaxedU64::ZERO,
            os_usage: Mutex::default(),
        };
        new.location.set(location.into());
        new
    }

    /// Starts to count the calling thread's use of the machine.
    pub fn begin(&self) {
        // Reading the counts is slow. A thread that takes over the state of another has started inside the window, so
        // all its counts belong to the measurement.
        let is_first = self.os_usage.lock().past.is_empty();
        if is_first {
            self.restart_usage();
        } else {
            self.os_usage.lock().current = Some((thread_id(), Usage::default()));
        }
    }

    /// Has a sample taken each time that the calling thread has used `period` nanoseconds of CPU time. Each sample has
    /// counts for `events` hardware events.
    pub fn start_sampling(&self, period: u64, events: usize, stack_bytes: usize) {
        self.samples.lock().0.prepare(1 + 2 * events);
        self.timer_state.period.set(period);
        self.timer_state.last_signal.set(thread_cpu_nanos());
        self.timer_state.left_when_held.set(0);
        let is_started = stack_bytes >= LEAST_STACK_BYTES && self.timer.start(period);
        self.is_unsampled.fetch_or(!is_started, Ordering::Relaxed);
    }

    /// Counts the calling thread's use of the machine from now on.
    pub fn restart_usage(&self) {
        self.os_usage.lock().current = thread_usage(thread_id()).map(|usage| (thread_id(), usage));
    }

    /// To be called when the thread is about to exit. If its state will be reused, the memory for sampling is kept for
    /// the next thread.
    pub fn end(&self, will_be_reused: bool) {
        self.stop_sampling();
        if !will_be_reused {
            self.samples.lock().0.release();
        }
        let mut os_usage = self.os_usage.lock();
        let Some((thread, start)) = os_usage.current.take() else { return };
        let is_brief = !os_usage.past.is_empty() && thread_cpu_nanos() < BRIEF_NANOS;
        if let Some(usage) = if is_brief { Some(brief_usage()) } else { thread_usage(thread) } {
            os_usage.past.entry(self.location.get() as LocationId).or_default().add(usage.since(&start));
        }
    }

    pub fn stop_sampling(&self) {
        self.timer.stop();
    }

    /// The use of the machine up to now, for each location.
    pub fn usage(&self) -> BTreeMap<LocationId, Usage> {
        let os_usage = self.os_usage.lock();
        let mut usage = os_usage.past.clone();
        if let Some(current) =
            os_usage.current.as_ref().and_then(|(thread, start)| Some(thread_usage(*thread)?.since(start)))
        {
            usage.entry(self.location.get() as LocationId).or_default().add(current);
        }
        usage
    }

    /// Takes a sample, in the signal handler. Only computation is sampled.
    ///
    /// `thread` is the thread's profile, with the stack address at which the walk stops. It is `None` if the signal has
    /// interrupted popmeter's own code or a polling loop, and then no sample is taken.
    pub fn sample(&self, at: &Interruption, thread: Option<(&mut ThreadProfile, usize)>) -> Result<(), OutOfMemory> {
        let Some(mut samples) = self.samples.try_lock() else { return Ok(()) };
        let now = thread_cpu_nanos();
        let nanos = now.saturating_sub(self.timer_state.last_signal.get());
        self.timer_state.last_signal.set(now);
        if let Some((tag, (profile, ceiling))) = self.totals.computing_after().zip(thread) {
            // A sample stands for its CPU time, and for a count and its ticks for each hardware event.
            let mut amounts = [nanos; 1 + 2 * MAX_EVENTS];
            amounts[1..].copy_from_slice(profile.count_at_sample().unwrap_or_default().as_flattened());
            samples.0.take(at, ceiling, tag, &amounts)?;
        }
        self.sampling_nanos.add(thread_cpu_nanos().saturating_sub(now));
        Ok(())
    }

    /// Stops the calling thread's timer if `is_held`, and otherwise lets it go on. Returns whether that has changed
    /// anything. Safe in a signal handler.
    pub fn hold(&self, is_held: bool) -> bool {
        let TimerState { period, last_signal, left_when_held, held_since } = &self.timer_state;
        if (left_when_held.get() > 0) == is_held {
            return false;
        }
        // Setting the timer fails in the child of a `vfork`, which must leave its parent's state alone.
        let Some(left) = self.timer.set(left_when_held.get(), period.get()) else { return false };
        if is_held {
            held_since.set(thread_cpu_nanos());
        } else {
            last_signal.add(thread_cpu_nanos().saturating_sub(held_since.get()));
        }
        left_when_held.set(if is_held { left.max(1) } else { 0 });
        true
    }

    pub fn samples(&self) -> Vec<popmeter_callpath::SampledStack> {
        self.samples.lock().0.read().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timer_goes_on_even_if_it_is_released_while_a_snapshot_reads_the_samples() {
        const HOUR: u64 = 3600 * 1_000_000_000;
        let sampler = ThreadSampler::new(Box::leak(Box::default()), 0);
        sampler.start_sampling(HOUR, 0, LEAST_STACK_BYTES);
        // Setting the timer is the only way to read it, so the value that is read is put back.
        let is_running =
            || sampler.timer.set(0, HOUR).is_some_and(|left| sampler.timer.set(left, HOUR).is_some() && left > 0);
        assert!(is_running() && sampler.hold(true) && !is_running());
        let snapshot = sampler.samples.lock();
        assert!(sampler.hold(false) && is_running());
        drop(snapshot);
        sampler.stop_sampling();
    }
}
