//! What is learnt about a thread from outside its calls: its sampled stacks, and the operating system's counts.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::{Interruption, Samples};
use popmeter_counters::{CpuTimer, brief_usage, thread_cpu_nanos, thread_id, thread_usage};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{MAX_EVENTS, Usage};

use crate::accounting::thread_profile::ThreadProfile;
use crate::accounting::totals::PublishedTotals;
use crate::location::LocationId;
use crate::single_writer::RelaxedU64;

/// libgomp starts threads for each nested region. For one that runs less than this, reading `/proc` would cost too much.
const BRIEF_NANOS: u64 = 10_000_000;

struct SamplingState {
    samples: Samples,
    /// The thread's CPU time at the last signal.
    cpu_nanos: u64,
    period: u64,
    /// While the thread blocks the signal: the time that the timer had left, and the thread's CPU time then.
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

// SAFETY: the pointers in it are to memory that is never freed, and only the thread that it samples runs on its stack.
unsafe impl Send for SamplingState {}

#[derive(Default)]
struct OsUsage {
    /// The system thread that has this now, and its counts when it began.
    current: Option<(i32, Usage)>,
    /// Of the threads that have had it, by the slot that each was in last.
    past: BTreeMap<LocationId, Usage>,
}

pub(crate) struct ThreadSampler {
    totals: &'static PublishedTotals,
    /// The slot of the team that the thread was in last, or its own.
    pub location: RelaxedU64,
    /// The standard library's lock can be tried and released in a signal handler.
    state: Mutex<Option<SamplingState>>,
    timer: CpuTimer,
    pub is_unsampled: AtomicBool,
    /// The CPU time that taking samples has cost.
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

    /// Starts on the calling thread, with a sample in each `period` of its CPU time.
    pub fn begin(&self, period: Option<u64>, events: usize) -> Result<(), OutOfMemory> {
        // Reading the counts is slow, and a thread that takes over from another has begun inside the window.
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

    pub fn restart_usage(&self) {
        self.os_usage.lock().current = thread_usage(thread_id()).map(|usage| (thread_id(), usage));
    }

    /// The thread is about to exit. If another takes this over, that needs no new memory.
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

    /// For the signal handler. Only computation is sampled, and only while popmeter's own code is not running.
    pub fn sample(&self, at: &Interruption, thread: Option<(&mut ThreadProfile, usize)>) {
        let Ok(mut state) = self.state.try_lock() else { return };
        let Some(SamplingState { samples, cpu_nanos, .. }) = &mut *state else { return };
        let now = thread_cpu_nanos();
        let nanos = now.saturating_sub(std::mem::replace(cpu_nanos, now));
        if let Some((occasion, (profile, ceiling))) = self.totals.computing_after().zip(thread) {
            let mut amounts = [nanos; 1 + 2 * MAX_EVENTS];
            amounts[1..].copy_from_slice(profile.count_at_sample().unwrap_or_default().as_flattened());
            samples.take(at, ceiling, occasion, &amounts);
        }
        self.sampling_nanos.add(thread_cpu_nanos().saturating_sub(now));
    }

    /// Stops the timer or lets it go on, and returns whether that has changed anything. Safe in a signal handler.
    pub fn hold(&self, is_held: bool) -> bool {
        let Ok(mut state) = self.state.try_lock() else { return false };
        let Some(state) = state.as_mut().filter(|state| state.held.is_some() != is_held) else { return false };
        // This fails in the child of a `vfork`, which must leave its parent's state alone.
        let Some(left) = self.timer.set(state.held.map_or(0, |held| held.left.max(1)), state.period) else {
            return false;
        };
        match state.held.take() {
            Some(HeldTimer { since, .. }) => state.cpu_nanos += thread_cpu_nanos().saturating_sub(since),
            None => state.held = Some(HeldTimer { left, since: thread_cpu_nanos() }),
        }
        true
    }

    pub fn samples(&self) -> Vec<popmeter_callpath::Sample> {
        self.state.lock().iter().flat_map(|state| state.iter().flat_map(|state| state.samples.read())).collect()
    }
}
