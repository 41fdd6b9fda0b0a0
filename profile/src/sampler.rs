//! What is learnt about a thread from outside its calls: samples of its stack, and the operating system's counts of its
//! use of the machine.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::{Interruption, SampleTree};
use popmeter_counters::{CpuTimer, brief_usage, thread_cpu_nanos, thread_id, thread_usage};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{MAX_EVENTS, Usage};

use crate::accounting::thread_profile::ThreadProfile;
use crate::accounting::totals::PublishedTotals;
use crate::location::LocationId;
use crate::single_writer::RelaxedU64;

/// libgomp starts new threads for each nested region. For a thread that has used less CPU time than this, reading
/// `/proc` would cost too much.
const BRIEF_NANOS: u64 = 10_000_000;

/// What the signal handler works on.
struct SamplingState {
    samples: SampleTree,
    /// The thread's CPU time at the last signal.
    cpu_nanos: u64,
    /// The CPU time between two samples, in nanoseconds.
    period: u64,
    /// Set while the thread blocks the signal, and its timer therefore stands still.
    held: Option<HeldTimer>,
}

/// The state of a timer that stands still. Times are nanoseconds of the thread's CPU time.
#[derive(Clone, Copy)]
struct HeldTimer {
    /// What was left until the next sample.
    left: u64,
    /// When it was stopped.
    since: u64,
}

// SAFETY: the pointers in `samples` are to memory that is never freed, and only the sampled thread runs on the stack
// that it holds for unwinding.
unsafe impl Send for SamplingState {}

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
    /// `None` if the thread is not sampled. This is the standard library's mutex, which a signal handler may try and
    /// release.
    state: Mutex<Option<SamplingState>>,
    timer: CpuTimer,
    /// Set if the thread should have been sampled, but has got no timer.
    pub is_unsampled: AtomicBool,
    /// The CPU time that taking samples has cost, in nanoseconds.
    pub sampling_nanos: RelaxedU64,
    os_usage: parking_lot::Mutex<OsUsage>,
}

impl ThreadSampler {
    pub fn new(totals: &'static PublishedTotals, location: LocationId) -> Self {
        let new = Self {
            totals,
            location: RelaxedU64::ZERO,
            state: Mutex::default(),
            timer: CpuTimer::default(),
            is_unsampled: AtomicBool::new(false),
            sampling_nanos: RelaxedU64::ZERO,
            os_usage: parking_lot::Mutex::default(),
        };
        new.location.set(location.into());
        new
    }

    /// Starts to observe the calling thread. With `period`, a sample is taken each time that the thread has used so
    /// many nanoseconds of CPU time. Each sample has counts for `events` hardware events.
    pub fn begin(&self, period: Option<u64>, events: usize) -> Result<(), OutOfMemory> {
        // Reading the counts is slow. A thread that takes over the state of another has started inside the window, so
        // all its counts belong to the measurement.
        let is_first = self.os_usage.lock().past.is_empty();
        if is_first {
            self.restart_usage();
        } else {
            self.os_usage.lock().current = Some((thread_id(), Usage::default()));
        }
        let (Some(period), Ok(mut state)) = (period, self.state.lock()) else { return Ok(()) };
        let mut samples = state.take().map(|state| state.samples).unwrap_or_default();
        samples.prepare(1 + 2 * events)?;
        *state = Some(SamplingState { samples, cpu_nanos: thread_cpu_nanos(), period, held: None });
        self.is_unsampled.fetch_or(!self.timer.start(period), Ordering::Relaxed);
        Ok(())
    }

    /// Counts the calling thread's use of the machine from now on.
    pub fn restart_usage(&self) {
        self.os_usage.lock().current = thread_usage(thread_id()).map(|usage| (thread_id(), usage));
    }

    /// To be called when the thread is about to exit. If its state will be reused, the memory for sampling is kept for
    /// the next thread.
    pub fn end(&self, will_be_reused: bool) {
        self.stop_sampling();
        if let Some(state) = self.state.lock().ok().as_deref_mut().and_then(Option::as_mut).filter(|_| !will_be_reused)
        {
            state.samples.release();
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
    /// interrupted popmeter's own code, and then no sample is taken.
    pub fn sample(&self, at: &Interruption, thread: Option<(&mut ThreadProfile, usize)>) {
        let Ok(mut state) = self.state.try_lock() else { return };
        let Some(SamplingState { samples, cpu_nanos, .. }) = &mut *state else { return };
        let now = thread_cpu_nanos();
        let nanos = now.saturating_sub(std::mem::replace(cpu_nanos, now));
        if let Some((tag, (profile, ceiling))) = self.totals.computing_after().zip(thread) {
            // A sample stands for its CPU time, and for a count and its ticks for each hardware event.
            let mut amounts = [nanos; 1 + 2 * MAX_EVENTS];
            amounts[1..].copy_from_slice(profile.count_at_sample().unwrap_or_default().as_flattened());
            samples.take(at, ceiling, tag, &amounts);
        }
        self.sampling_nanos.add(thread_cpu_nanos().saturating_sub(now));
    }

    /// Stops the timer if `is_held`, and otherwise lets it go on. Returns whether that has changed anything. Safe in a
    /// signal handler.
    pub fn hold(&self, is_held: bool) -> bool {
        let Ok(mut state) = self.state.try_lock() else { return false };
        let Some(state) = state.as_mut().filter(|state| state.held.is_some() != is_held) else { return false };
        // Setting the timer fails in the child of a `vfork`, which must leave its parent's state alone.
        let Some(left) = self.timer.set(state.held.map_or(0, |held| held.left.max(1)), state.period) else {
            return false;
        };
        match state.held.take() {
            Some(HeldTimer { since, .. }) => state.cpu_nanos += thread_cpu_nanos().saturating_sub(since),
            None => state.held = Some(HeldTimer { left, since: thread_cpu_nanos() }),
        }
        true
    }

    pub fn samples(&self) -> Vec<popmeter_callpath::SampledStack> {
        self.state.lock().iter().flat_map(|state| state.iter().flat_map(|state| state.samples.read())).collect()
    }
}
