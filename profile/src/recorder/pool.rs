//! Decides which of the followed threads form the rank's *pool*: those that do a real share of its work, and so count in
//! the efficiencies.

use popmeter_metrics::{CallClass, LocationKind};
use popmeter_recording::{Node, SampleKind, ThreadRecording};

use crate::sampler::FEWEST_SAMPLES_OF_WORK;

/// There is a pool if followed threads together have computed for this many per cent of the measured window.
const POOL_PERCENT: u64 = 10;
/// A thread is in the pool if it has computed this many per cent as much as the busiest followed thread.
const MEMBER_PERCENT: u64 = 10;

/// The nanoseconds for which a followed helper has computed, or 0 if that rests on too few samples.
fn work_of(thread: &ThreadRecording) -> u64 {
    let computing = thread.samples.iter().filter(|sample| sample.kind == SampleKind::Computing);
    let has_worked = computing.map(|sample| sample.count).sum::<u64>() >= FEWEST_SAMPLES_OF_WORK;
    if has_worked && thread.is_followed && thread.kind == LocationKind::Helper { thread.sampled_nanos() } else { 0 }
}

/// Gives the threads of the pool their kind, and drops the followed ones that have neither computed nor made a call.
pub(super) fn form_pool(threads: &mut Vec<ThreadRecording>, nodes: &[Node], window_nanos: u64) {
    let has_calls = |thread: &ThreadRecording| {
        let mut operations = thread.calls.iter().filter_map(|call| nodes[call.node as usize].frame.operation());
        operations.any(|operation| operation.class != CallClass::Thread)
    };
    threads.retain(|thread| {
        !thread.is_followed || thread.kind != LocationKind::Helper || work_of(thread) > 0 || has_calls(thread)
    });
    let most = threads.iter().map(work_of).max().unwrap_or(0);
    let is_member = |thread: &ThreadRecording| work_of(thread) > most / 100 * MEMBER_PERCENT;
    if threads.iter().filter(|thread| is_member(thread)).map(work_of).sum::<u64>() >= window_nanos / 100 * POOL_PERCENT
    {
        for thread in threads.iter_mut().filter(|thread| is_member(thread)) {
            thread.kind = LocationKind::Pool;
        }
    }
}

#[cfg(test)]
mod tests {
    use LocationKind::{Helper, Pool};
    use popmeter_recording::{ROOT, Sample};

    use super::*;

    /// The kinds of followed threads that have so many samples of 10 ms, in a window of 10 s.
    fn kinds(kind: SampleKind, samples: &[u64]) -> Vec<LocationKind> {
        let thread = |&count: &u64| {
            let nanos = count * 10_000_000;
            let sample = Sample { after: ROOT, node: ROOT, count, nanos, kind, nanos_of_others: 0, rates: Vec::new() };
            ThreadRecording { kind: Helper, is_followed: true, samples: vec![sample], ..ThreadRecording::default() }
        };
        let mut threads = Vec::from_iter(samples.iter().map(thread));
        form_pool(&mut threads, &[], 10_000_000_000);
        threads.iter().map(|thread| thread.kind).collect()
    }

    #[test]
    fn threads_count_if_together_they_do_a_real_share_of_the_work() {
        assert_eq!(kinds(SampleKind::Computing, &[900, 91, 90, 2]), [Pool, Pool, Helper]);
        assert_eq!(kinds(SampleKind::Computing, &[99]), [Helper]);
        assert_eq!(kinds(SampleKind::Computing, &[20; 5]), [Pool; 5]);
        assert_eq!(kinds(SampleKind::Spinning, &[1000]), []);
    }
}
