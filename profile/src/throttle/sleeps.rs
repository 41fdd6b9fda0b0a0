//! Estimates for how long a thread has slept in untimed calls.
//!
//! A thread that sleeps gets no samples. But the thread that it waits for does, so the samples of all threads
//! advance a coarse clock. An untimed call reads that twice, which is much cheaper than reading the real clock.

use std::sync::atomic::{AtomicU64, Ordering};

/// The coarse clock advances at most this often, in nanoseconds, since all threads read its cache line.
const SHORTEST_STEP: u64 = 1_000_000;
/// A thread remembers this many nanoseconds of its time off the core, for untimed calls to claim.
const OFF_CPU_REMEMBERED: u64 = 100_000_000;

/// Counts the nanoseconds in which any thread of the process has been sampled.
#[repr(align(128))]
pub(crate) struct CoarseClock {
    nanos: AtomicU64,
    /// The time of the last step on the monotonic clock.
    last_step: AtomicU64,
}

pub(crate) static COARSE_CLOCK: CoarseClock = CoarseClock { nanos: AtomicU64::new(0), last_step: AtomicU64::new(0) };

impl CoarseClock {
    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.nanos.load(Ordering::Relaxed)
    }

    /// To be called at each sample, which stands for `sampled` nanoseconds. A time in which all threads have slept does
    /// not count, since it would go to whichever call the next sample meets. Returns by how much the clock has advanced.
    pub fn advance(&self, monotonic_nanos: u64, sampled: u64) -> u64 {
        let last = self.last_step.load(Ordering::Relaxed);
        let step = monotonic_nanos.saturating_sub(last);
        if step < SHORTEST_STEP
            || self.last_step.compare_exchange(last, monotonic_nanos, Ordering::Relaxed, Ordering::Relaxed).is_err()
        {
            return 0;
        }
        let step = step.min(2 * sampled.max(SHORTEST_STEP));
        self.nanos.fetch_add(step, Ordering::Relaxed);
        step
    }
}

/// The time for which one thread has not run, and that nothing but an untimed call or the loss of its core can explain.
#[derive(Default)]
pub(crate) struct OffCpuTime {
    /// The last reading of that time, in nanoseconds. It has an arbitrary origin, and may wrap around or fall.
    last_off_cpu: Option<u64>,
    /// The nanoseconds off the core that no untimed call has claimed.
    unclaimed: u64,
}

impl OffCpuTime {
    /// Returns for how many nanoseconds the thread is taken to have slept in a call, during which the coarse clock has
    /// advanced by `coarse`. `off_cpu` is a new reading. The result is limited by the growth of the
    /// readings, since the thread's own samples account for the time in which it ran.
    pub fn claim_sleep(&mut self, coarse: u64, off_cpu: u64) -> u64 {
        self.note_off_cpu(off_cpu, coarse);
        let slept = self.unclaimed.min(coarse);
        self.unclaimed -= slept;
        slept
    }

    /// Takes a reading like that of [`Self::claim_sleep`], of which up to `extra` nanoseconds may be claimed at once.
    pub fn note_off_cpu(&mut self, off_cpu: u64, extra: u64) {
        let growth = self.last_off_cpu.replace(off_cpu).map_or(0, |last| off_cpu.wrapping_sub(last) as i64);
        self.unclaimed = self.unclaimed.saturating_add_signed(growth).min(extra + OFF_CPU_REMEMBERED);
    }

    /// Nothing can be claimed of the time before the first reading.
    pub fn has_reading(&self) -> bool {
        self.last_off_cpu.is_some()
    }
}
