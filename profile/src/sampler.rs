//! What is learnt about a thread from outside its calls: samples of its stack, and the operating system's counts of its
//! use of the machine.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use popmeter_callpath::{Interruption, Origin, RecentActivity, SampleScope, SampleTree};
use popmeter_counters::{CpuTimer, TickRate, brief_usage, monotonic_nanos, thread_cpu_nanos, thread_id, thread_usage};
use popmeter_metrics::TimeClass;
use popmeter_primitives::{Mutex, OutOfMemory};
use popmeter_recording::{MAX_EVENTS, SampleKind, SliceTime, Usage};

use crate::accounting::slices::ThreadSlices;
use crate::accounting::thread_profile::ThreadProfile;
use crate::accounting::totals::PublishedTotals;
use crate::location::LocationId;
use crate::single_writer::RelaxedU64;
use crate::yields::RecentYields;

/// libgomp starts new threads for each nested region. For a thread that has used less CPU time than this, reading
/// `/proc` would cost too much.
const BRIEF_NANOS: u64 = 10_000_000;

/// A thread with a smaller stack is not sampled. The kernel can need 12 KiB of it to deliver a signal.
const LEAST_STACK_BYTES: usize = 32 << 10;

/// A thread with at least this many samples of computation may be one of a pool.
pub(crate) const FEWEST_SAMPLES_OF_WORK: u64 = 3;

/// The soonest that a timer may expire after its start, in nanoseconds. Sooner, it would sample popmeter's own set-up.
const SOONEST_SIGNAL: u64 = 200_000;

/// A thread that has blocked for at least this many nanoseconds always has its stack walked.
const LONG_BLOCK: u64 = 2_000_000;

/// The amounts of a sample are its nanoseconds, those for which followed threads have computed meanwhile, and then a count
/// and its ticks for each hardware event.
pub(crate) const TIME_AMOUNTS: usize = 2;

/// The nanoseconds to record for a call that has blocked between two times, if any. A short call is chosen at random, in
/// proportion to its length, and stands for the others. So walks cost little however dense the calls are.
#[inline]
pub(crate) fn blocked_time_to_record(began: u64, ended: u64) -> Option<u64> {
    let nanos = ended.saturating_sub(began);
    let random = began.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    (random % LONG_BLOCK < nanos).then_some(nanos.max(LONG_BLOCK))
}

/// The CPU time of a thread at one signal of its timer.
#[derive(Clone, Copy)]
pub(crate) struct SampledTime {
    /// All of the thread's CPU time so far.
    pub cpu_nanos: u64,
    /// The part of it that this signal stands for.
    pub nanos: u64,
}

/// What the samplers of all threads share.
#[derive(Default)]
pub(crate) struct SharedSampling {
    /// When the measured window has opened, on the monotonic clock.
    pub opened: OnceLock<u64>,
    /// The CPU time of all samples in which a followed thread was computing, in nanoseconds.
    nanos_of_followed: AtomicU64,
    /// Whether the master has the measurement stopped. Followed threads are not sampled meanwhile.
    pub is_stopped: AtomicBool,
}

/// The state of a thread's timer. Only that thread and its signal handlers use it, so it needs no lock, for which they
/// could not wait. Times are nanoseconds of the thread's CPU time.
#[derive(Default)]
struct TimerState {
    /// The time between two samples.
    period: RelaxedU64,
    /// 1 if the present thread has got a timer, and otherwise 0.
    has_timer: RelaxedU64,
    /// The time of the last signal.
    last_signal: RelaxedU64,
    /// While the thread blocks the signal, and its timer therefore stands still, what was left until the next sample.
    /// Otherwise 0.
    left_when_held: RelaxedU64,
    held_since: RelaxedU64,
    /// The time that no sample stood for when the last thread with this state has exited. The next one goes on from
    /// there, so that threads which live for less than a period get their share of samples.
    carried: RelaxedU64,
    /// The value of [`SharedSampling::nanos_of_followed`] at the last sample.
    last_of_followed: RelaxedU64,
    /// The number of samples in which the present thread was computing.
    samples_of_work: RelaxedU64,
}

/// One thread's samples.
#[derive(Default)]
struct ThreadSamples {
    tree: SampleTree,
    /// When in the run the samples have found the thread computing, with nanoseconds as the ticks.
    slices: Option<Box<ThreadSlices>>,
}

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
    shared: &'static SharedSampling,
    /// The location that the thread had in its latest team, or else its own.
    pub location: RelaxedU64,
    samples: Mutex<ThreadSamples>,
    timer_state: TimerState,
    timer: CpuTimer,
    pub yields: RecentYields,
    /// Set if the thread should have been sampled, but has got no timer.
    pub is_unsampled: AtomicBool,
    /// The CPU time that taking samples has cost, in nanoseconds.
    pub sampling_nanos: RelaxedU64,
    os_usage: Mutex<OsUsage>,
}

impl ThreadSampler {
    pub fn new(totals: &'static PublishedTotals, shared: &'static SharedSampling, location: LocationId) -> Self {
        let new = Self {
            totals,
            shared,
            location: RelaxedU64::ZERO,
            samples: Mutex::default(),
            timer_state: TimerState::default(),
            timer: CpuTimer::default(),
            yields: RecentYields::default(),
            is_unsampled: AtomicBool::new(false),
            sampling_nanos: RelaxedU64::ZERO,
            os_usage: Mutex::default(),
        };
        new.location.set(location.into());
        new
    }

    /// Starts to count the calling thread's use of the machine. `may_be_old` says that it may have started before the
    /// window.
    pub fn begin(&self, may_be_old: bool) {
        // Reading the counts is slow. A thread that takes over the state of another has usually started inside the window,
        // so all its counts belong to the measurement.
        let is_first = self.os_usage.lock().past.is_empty();
        if is_first || may_be_old {
            self.restart_usage();
        } else {
            self.os_usage.lock().current = Some((thread_id(), Usage::default()));
        }
    }

    /// Has a sample taken each time that the calling thread has used `period` nanoseconds of CPU time. Each sample has
    /// counts for `events` hardware events. `is_blocked` says that the thread blocks the signal.
    pub fn start_sampling(&self, period: u64, events: usize, stack_bytes: usize, is_blocked: bool) {
        self.samples.lock().tree.prepare(TIME_AMOUNTS + 2 * events);
        let state = &self.timer_state;
        state.period.set(period);
        state.last_signal.set(thread_cpu_nanos());
        state.left_when_held.set(0);
        state.samples_of_work.set(0);
        let first = period.saturating_sub(state.carried.get()).max(SOONEST_SIGNAL.min(period));
        let is_started =
            stack_bytes >= LEAST_STACK_BYTES && !is_blocked && self.timer.start(thread_id(), first, period);
        state.has_timer.set(is_started.into());
        self.is_unsampled.fetch_or(!is_started, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_sampling(&self) -> bool {
        self.timer_state.period.get() > 0
    }

    /// Whether the thread gets samples now. Unlike [`Self::is_sampling`], this is `false` while it blocks their signal.
    #[inline]
    pub fn is_timer_running(&self) -> bool {
        self.timer_state.has_timer.get() > 0 && self.timer_state.left_when_held.get() == 0
    }

    /// Whether the present thread has computed enough that it may be one of a pool.
    pub fn has_worked(&self) -> bool {
        self.timer_state.samples_of_work.get() >= FEWEST_SAMPLES_OF_WORK
    }

    /// Counts the calling thread's use of the machine from now on.
    pub fn restart_usage(&self) {
        self.os_usage.lock().current = thread_usage(thread_id()).map(|usage| (thread_id(), usage));
    }

    /// To be called when the thread is about to exit. If its state will be reused, the memory for sampling is kept for
    /// the next thread.
    pub fn end(&self, will_be_reused: bool) {
        let state = &self.timer_state;
        if self.timer.is_started() && self.totals.was_followed.get() > 0 {
            state.carried.add(thread_cpu_nanos().saturating_sub(state.last_signal.get()));
        }
        self.stop_sampling();
        if !will_be_reused {
            self.samples.lock().tree.release();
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
    /// `thread` is the thread's profile, with the part of the stack to walk. It is `None` if the signal has interrupted
    /// popmeter's own code, a polling loop or an untimed call, and then no stack is walked.
    pub fn sample(
        &self,
        at: &Interruption,
        thread: Option<(&mut ThreadProfile, SampleScope)>,
    ) -> Result<Option<SampledTime>, OutOfMemory> {
        let Some(mut samples) = self.samples.try_lock() else { return Ok(None) };
        let (state, now) = (&self.timer_state, thread_cpu_nanos());
        let nanos = now.saturating_sub(state.last_signal.get()) + state.carried.get();
        state.last_signal.set(now);
        state.carried.set(0);
        let of_others = self.nanos_of_others();
        let activity = RecentActivity::Running { yield_loop: self.yields.take_loop(nanos) };
        if let Some((tag, (profile, scope))) = self.tag().zip(thread) {
            let mut amounts = [0; TIME_AMOUNTS + 2 * MAX_EVENTS];
            amounts[..TIME_AMOUNTS].copy_from_slice(&[nanos, of_others]);
            profile.around_sample(|rates| {
                amounts[TIME_AMOUNTS..].copy_from_slice(rates.unwrap_or(&Default::default()).as_flattened());
                if samples.tree.take(at, scope, tag, activity, &amounts)? == Some(SampleKind::Computing) {
                    self.note_work(&mut samples, nanos);
                }
                Ok::<_, OutOfMemory>(())
            })?;
        }
        self.sampling_nanos.add(thread_cpu_nanos().saturating_sub(now));
        Ok(Some(SampledTime { cpu_nanos: now, nanos }))
    }

    /// Notes that a signal which stands for `nanos` has interrupted popmeter's own code.
    pub fn note_own_code(&self, nanos: u64) {
        self.totals.own_code_samples.add(1);
        self.totals.own_code_nanos.add(nanos);
    }

    /// Adds a sample for `nanos` in which the thread was blocked in the call at `origin`.
    pub fn add_blocked(&self, origin: Origin, scope: SampleScope, nanos: u64) -> Result<(), OutOfMemory> {
        let Some((mut samples, tag)) = self.samples.try_lock().zip(self.tag()) else { return Ok(()) };
        let began = monotonic_nanos();
        let at = Interruption {
            instruction: origin.return_address - 1,
            stack_pointer: origin.stack_pointer,
            registers: std::array::from_fn(|index| origin.registers + 8 * index),
        };
        samples.tree.take(&at, scope, tag, RecentActivity::Blocked, &[nanos, self.nanos_of_others()])?;
        self.sampling_nanos.add(monotonic_nanos().saturating_sub(began));
        Ok(())
    }

    /// The tag for a sample that is taken now, unless none is to be taken.
    fn tag(&self) -> Option<u64> {
        let is_stopped = self.totals.is_followed.get() > 0 && self.shared.is_stopped.load(Ordering::Relaxed);
        self.totals.computing_after().filter(|_| !is_stopped)
    }

    /// The nanoseconds for which followed threads have computed since the last call of this function.
    fn nanos_of_others(&self) -> u64 {
        let (all, last) = (self.shared.nanos_of_followed.load(Ordering::Relaxed), &self.timer_state.last_of_followed);
        let since_last = all.saturating_sub(last.get());
        last.set(all);
        since_last
    }

    /// Notes that a sample has found the thread computing for `nanos`.
    fn note_work(&self, samples: &mut ThreadSamples, nanos: u64) {
        self.timer_state.samples_of_work.add(1);
        if self.totals.is_followed.get() > 0 {
            self.shared.nanos_of_followed.fetch_add(nanos, Ordering::Relaxed);
        }
        let (slices, now) = (samples.slices.get_or_insert_with(|| Box::new(ThreadSlices::new(0))), monotonic_nanos());
        slices.add(TimeClass::Useful, now.saturating_sub(nanos), now, || self.shared.opened.get().copied());
    }

    /// When the samples have found the thread computing, in nanoseconds from the opening of the window.
    pub fn sampled_spans(&self) -> Vec<SliceTime> {
        let samples = self.samples.lock();
        samples.slices.iter().flat_map(|slices| slices.spans(monotonic_nanos(), TickRate::ONE_NANOSECOND)).collect()
    }

    /// Stops the calling thread's timer if `is_held`, and otherwise lets it go on. Returns whether that has changed
    /// anything. Safe in a signal handler.
    pub fn hold(&self, is_held: bool) -> bool {
        let TimerState { period, last_signal, left_when_held, held_since, .. } = &self.timer_state;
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
        self.samples.lock().tree.read().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_blocks_are_recorded_exactly_and_short_ones_in_proportion() {
        let recorded = |nanos: u64| -> u64 {
            (0..100_000).filter_map(|call| blocked_time_to_record(call * 3 * nanos, (call * 3 + 1) * nanos)).sum()
        };
        assert_eq!(recorded(LONG_BLOCK + 7), 100_000 * (LONG_BLOCK + 7));
        for nanos in [20_000, 65_536, 1_000_000] {
            assert!(recorded(nanos).abs_diff(100_000 * nanos) < 10_000 * nanos, "{nanos}");
        }
    }

    #[test]
    fn a_timer_goes_on_even_if_it_is_released_while_a_snapshot_reads_the_samples() {
        const HOUR: u64 = 3600 * 1_000_000_000;
        let sampler = ThreadSampler::new(Box::leak(Box::default()), Box::leak(Box::default()), 0);
        sampler.start_sampling(HOUR, 0, LEAST_STACK_BYTES, false);
        // Setting the timer is the only way to read it, so the value that is read is put back.
        let is_running =
            || sampler.timer.set(0, HOUR).is_some_and(|left| sampler.timer.set(left, HOUR).is_some() && left > 0);
        assert!(is_running() && sampler.is_timer_running());
        assert!(sampler.hold(true) && !is_running() && !sampler.is_timer_running());
        let snapshot = sampler.samples.lock();
        assert!(sampler.hold(false) && is_running());
        drop(snapshot);
        sampler.stop_sampling();
    }

    #[test]
    fn a_thread_that_starts_with_the_signal_blocked_has_no_running_timer() {
        let sampler = ThreadSampler::new(Box::leak(Box::default()), Box::leak(Box::default()), 0);
        sampler.start_sampling(10_000_000, 0, LEAST_STACK_BYTES, true);
        assert!(!sampler.is_timer_running());
    }
}
