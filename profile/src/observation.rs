//! What is learnt about a thread from outside its calls: its sampled stacks, and the operating system's counts.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::{Interruption, Samples};
use popmeter_counters::{CpuTimer, brief_usage, thread_cpu_nanos, thread_id, thread_usage};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{MAX_EVENTS, Usage};

use crate::Thread;
use crate::account::{Account, Slot};
use crate::regions::ceiling;
use crate::shared::Sum;

/// libgomp starts threads for each nested region. For one that runs less than this, reading `/proc` would cost too much.
const BRIEF_NANOS: u64 = 10_000_000;

struct Sampler {
    samples: Samples,
    /// The thread's CPU time at the last signal.
    cpu_nanos: u64,
    period: u64,
    /// While the thread blocks the signal: the time that the timer had left, and the thread's CPU time then.
    held: Option<(u64, u64)>,
}

// SAFETY: the pointers in it are to memory that is never freed, and only the thread that it samples runs on its stack.
unsafe impl Send for Sampler {}

#[derive(Default)]
struct Tenure {
    /// The system thread that has this now, and its counts when it began.
    current: Option<(i32, Usage)>,
    /// Of the threads that have had it, by the slot that each was in last.
    past: BTreeMap<Slot, Usage>,
}

pub(crate) struct Observation {
    account: &'static Account,
    /// The slot of the team that the thread was in last, or its own.
    pub slot: Sum,
    /// The standard library's lock can be tried and released in a signal handler.
    sampler: Mutex<Option<Sampler>>,
    timer: CpuTimer,
    pub is_unsampled: AtomicBool,
    /// The CPU time that taking samples has cost.
    pub sampling_nanos: Sum,
    tenure: parking_lot::Mutex<Tenure>,
}

impl Observation {
    pub fn new(account: &'static Account, slot: Slot) -> Self {
        let (sampler, timer, is_unsampled, sampling_nanos, tenure) = Default::default();
        let observation = Self { account, slot: Sum::ZERO, sampler, timer, is_unsampled, sampling_nanos, tenure };
        observation.slot.set(slot.into());
        observation
    }

    /// Starts on the calling thread, with a sample in each `period` of its CPU time.
    pub fn begin(&self, period: Option<u64>, events: usize) -> Result<(), OutOfMemory> {
        // Reading the counts is slow, and a thread that takes over from another has begun inside the window.
        let is_first = self.tenure.lock().past.is_empty();
        if is_first {
            self.restart_usage();
        } else {
            self.tenure.lock().current = Some((thread_id(), Usage::default()));
        }
        let (Some(period), Ok(mut sampler)) = (period, self.sampler.lock()) else { return Ok(()) };
        let mut samples = sampler.take().map(|sampler| sampler.samples).unwrap_or_default();
        samples.prepare(1 + 2 * events)?;
        *sampler = Some(Sampler { samples, cpu_nanos: thread_cpu_nanos(), period, held: None });
        self.is_unsampled.fetch_or(!self.timer.start(period), Ordering::Relaxed);
        Ok(())
    }

    pub fn restart_usage(&self) {
        self.tenure.lock().current = thread_usage(thread_id()).map(|usage| (thread_id(), usage));
    }

    /// The thread is about to exit. If another takes this over, that needs no new memory.
    pub fn end(&self, is_handed_on: bool) {
        self.stop_sampling();
        if let Some(sampler) =
            self.sampler.lock().ok().as_deref_mut().and_then(Option::as_mut).filter(|_| !is_handed_on)
        {
            sampler.samples.release();
        }
        let mut tenure = self.tenure.lock();
        let Some((thread, start)) = tenure.current.take() else { return };
        let is_brief = !tenure.past.is_empty() && thread_cpu_nanos() < BRIEF_NANOS;
        if let Some(usage) = if is_brief { Some(brief_usage()) } else { thread_usage(thread) } {
            tenure.past.entry(self.slot.get() as Slot).or_default().add(usage.since(&start));
        }
    }

    pub fn stop_sampling(&self) {
        self.timer.stop();
    }

    pub fn usage(&self) -> BTreeMap<Slot, Usage> {
        let tenure = self.tenure.lock();
        let mut usage = tenure.past.clone();
        if let Some(current) =
            tenure.current.as_ref().and_then(|(thread, start)| Some(thread_usage(*thread)?.since(start)))
        {
            usage.entry(self.slot.get() as Slot).or_default().add(current);
        }
        usage
    }

    /// For the signal handler. Only computation is sampled, and only while popmeter's own code is not running.
    pub fn sample(&self, at: &Interruption, thread: Option<&mut Thread>) {
        let Ok(mut sampler) = self.sampler.try_lock() else { return };
        let Some(Sampler { samples, cpu_nanos, .. }) = &mut *sampler else { return };
        let now = thread_cpu_nanos();
        let nanos = now.saturating_sub(std::mem::replace(cpu_nanos, now));
        if let Some((occasion, thread)) = self.account.computing_after().zip(thread) {
            let mut amounts = [nanos; 1 + 2 * MAX_EVENTS];
            amounts[1..].copy_from_slice(thread.ledger.count_at_sample().unwrap_or_default().as_flattened());
            samples.take(at, ceiling(&thread.regions, thread.base), occasion, &amounts);
        }
        self.sampling_nanos.add(thread_cpu_nanos().saturating_sub(now));
    }

    /// Stops the timer or lets it go on, and returns whether that has changed anything. Safe in a signal handler.
    pub fn hold(&self, is_held: bool) -> bool {
        let Ok(mut sampler) = self.sampler.try_lock() else { return false };
        let Some(sampler) = sampler.as_mut().filter(|sampler| sampler.held.is_some() != is_held) else { return false };
        // This fails in the child of a `vfork`, which must leave its parent's state alone.
        let Some(left) = self.timer.set(sampler.held.map_or(0, |(left, _)| left.max(1)), sampler.period) else {
            return false;
        };
        match sampler.held.take() {
            Some((_, since)) => sampler.cpu_nanos += thread_cpu_nanos().saturating_sub(since),
            None => sampler.held = Some((left, thread_cpu_nanos())),
        }
        true
    }

    pub fn samples(&self) -> Vec<popmeter_callpath::Sample> {
        self.sampler
            .lock()
            .iter()
            .flat_map(|sampler| sampler.iter().flat_map(|sampler| sampler.samples.read()))
            .collect()
    }
}
