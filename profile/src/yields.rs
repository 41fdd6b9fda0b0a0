//! Tells a thread that waits in a loop around `sched_yield` from one that yields now and then while it computes.

use crate::single_writer::RelaxedU64;

/// The most nanoseconds of CPU time that a loop which only waits is taken to need for each yield. A yield takes about one
/// microsecond, and the rest allows for a thread that has waited for only a part of the time between two samples.
const MOST_NANOS_PER_YIELD: u64 = 10_000;

/// The yields of one thread since its last sample. Only that thread and its signal handlers use this.
#[derive(Default)]
pub(crate) struct RecentYields {
    count: RelaxedU64,
    last_return_address: RelaxedU64,
}

impl RecentYields {
    #[inline(always)]
    pub fn note(&self, return_address: usize) {
        self.count.add(1);
        self.last_return_address.set(return_address as u64);
    }

    /// The return address of the last yield, if there have been enough for a waiting loop in the `nanos` of CPU time since
    /// the last sample. The count then starts again.
    pub fn take_loop(&self, nanos: u64) -> Option<usize> {
        let count = self.count.get();
        self.count.set(0);
        (count > nanos / MOST_NANOS_PER_YIELD).then(|| self.last_return_address.get() as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_frequent_yields_since_the_last_sample_make_a_loop() {
        let yields = RecentYields::default();
        let loops = [30_000, 0, 1000, 1001].map(|count| {
            (0..count).for_each(|_| yields.note(0x1234));
            yields.take_loop(10_000_000)
        });
        assert_eq!(loops, [Some(0x1234), None, None, Some(0x1234)]);
    }
}
