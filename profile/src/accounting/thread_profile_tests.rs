//! The arithmetic of a thread profile, with ticks and call paths given by the test.

use std::collections::BTreeMap;

use popmeter_counters::{Stamp, TickRate};
use popmeter_recording::{ROOT, ThreadRecording};

use super::*;
use crate::accounting::totals::ReadWindow;

/// Makes every call an MPI call, and starts the time slices at tick 20.
struct MpiOnlyContext;

impl RecorderContext for MpiOnlyContext {
    fn origin(&self) -> Option<u64> {
        Some(20)
    }

    fn classes(&self, _: NodeId) -> AfterAndInside<TimeClass> {
        AfterAndInside { after: TimeClass::Useful, inside: TimeClass::Mpi }
    }

    fn events(&self) -> usize {
        0
    }
}

/// Records `calls`, each a node with its times of entry and exit, up to the time `end`. With `start`, the thread has
/// lived since that time. All times are nanoseconds, on a clock with two ticks to the nanosecond.
fn play(calls: &[(NodeId, u64, Option<u64>)], start: Option<u64>, end: u64) -> ThreadRecording {
    play_with(calls, start, end, None)
}

/// Like [`play`]. With `fast`, it tries the fast paths first, and counts there how often they apply.
fn play_with(
    calls: &[(NodeId, u64, Option<u64>)],
    start: Option<u64>,
    end: u64,
    mut fast: Option<&mut usize>,
) -> ThreadRecording {
    let mut profile = ThreadProfile::new(Box::leak(Box::default()), &MpiOnlyContext).unwrap();
    let mut serves = |attempt: &mut dyn FnMut() -> bool| {
        let Some(count) = &mut fast else { return false };
        let has_served = attempt();
        **count += usize::from(has_served);
        has_served
    };
    for &(node, entry, exit) in calls {
        let path = profile.path(node, 0).unwrap();
        if profile.inside || !serves(&mut || profile.try_enter(2 * entry, path).is_some()) {
            profile.enter(2 * entry, path).unwrap();
        }
        if let Some(exit) = exit.filter(|exit| !serves(&mut || profile.try_leave(2 * exit).is_some())) {
            profile.leave(2 * exit);
        }
    }
    let rate = TickRate::between(Stamp { ticks: 0, nanos: 0 }, Stamp { ticks: 2, nanos: 1 });
    let mut locations = BTreeMap::new();
    let window = ReadWindow { origin: 20, start: 2 * start.unwrap_or(0), end: 2 * end, rate, events: 0 };
    profile.totals.read(0, start.is_some(), window, &mut locations);
    locations.remove(&0).unwrap()
}

/// The node, the nanoseconds and the visits of each call path.
fn calls(thread: &ThreadRecording) -> Vec<(NodeId, u64, u64)> {
    thread.calls.iter().map(|call| (call.node, call.nanos, call.counts[Count::Visits as usize])).collect()
}

/// The nodes before and after each computation, and its nanoseconds.
fn computations(thread: &ThreadRecording) -> Vec<(NodeId, NodeId, u64)> {
    thread.computation.iter().map(|computation| (computation.from, computation.to, computation.nanos)).collect()
}

#[test]
fn every_tick_goes_to_one_call_or_one_compute_interval() {
    let thread = play(
        &[(1, 13, Some(15)), (2, 20, Some(21)), (1, 28, Some(31)), (1, 32, Some(33)), (2, 40, None)],
        Some(10),
        44,
    );
    assert_eq!(calls(&thread), [(1, 6, 3), (2, 5, 2)]);
    assert_eq!(computations(&thread), [(ROOT, 1, 3), (1, 1, 1), (1, 2, 12), (2, 1, 7)]);
    assert_eq!(thread.nanos(), 44 - 10);
    let sliced = |class| thread.spans.iter().filter(|span| span.class == class).map(|span| span.nanos).sum::<u64>();
    assert_eq!([TimeClass::Useful, TimeClass::Mpi].map(sliced), [23, 11]);
}

#[test]
fn a_thread_of_unknown_lifetime_counts_from_its_first_call_to_its_last() {
    assert_eq!(play(&[(1, 13, Some(15)), (2, 20, Some(21))], None, 44).nanos(), 21 - 13);
}

#[test]
fn a_clock_that_steps_back_adds_no_time() {
    let thread = play(&[(1, 10, Some(8)), (2, 9, Some(12))], None, 12);
    assert_eq!((calls(&thread), computations(&thread)), (vec![(1, 0, 1), (2, 2, 1)], vec![]));
}

#[test]
fn compute_intervals_past_the_limit_keep_their_time() {
    let nodes = (1..300).flat_map(|first| (1..300).flat_map(move |second| [first, second]));
    let script: Vec<_> = nodes.zip(0..).map(|(node, step)| (node, 2 * step, Some(2 * step + 1))).collect();
    let thread = play(&script, None, u64::MAX / 2);
    assert!(thread.computation.len() <= MAX_COMPUTE_INTERVALS + 300);
    assert_eq!(thread.nanos(), 2 * script.len() as u64 - 1);
}

#[test]
fn the_fast_paths_give_what_the_full_ones_give() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut now = 100;
    let mut served = 0;
    let mut later = || {
        // Now and then the clock steps back, or leaps over several slices.
        now = match random.u32(..200) {
            0 => now - 3,
            1 => now + now / 16,
            _ => now + random.u64(..20),
        };
        now
    };
    let script = Vec::from_iter((0..5000).map(|step| ([1, 1, 1, 2, 3][step % 5], later(), Some(later()))));
    let (full, fast) = (play(&script, Some(10), now + 9), play_with(&script, Some(10), now + 9, Some(&mut served)));
    assert_eq!((calls(&fast), computations(&fast), &fast.spans), (calls(&full), computations(&full), &full.spans));
    assert!((script.len()..2 * script.len()).contains(&served), "{served}");
}

#[test]
fn the_overhead_of_all_call_paths_is_added_up_and_is_no_part_of_their_time() {
    let mut profile = ThreadProfile::new(Box::leak(Box::default()), &MpiOnlyContext).unwrap();
    for (node, entry, unwinding) in [(1, 100, 30), (2, 300, 7)] {
        let path = profile.path(node, 0).unwrap();
        profile.enter(entry, path).unwrap();
        profile.count_start_as_overhead(unwinding);
        profile.leave(entry + 50);
        assert_eq!(path.metrics.ticks.get(), 50 - unwinding);
    }
    assert_eq!(profile.overhead(), 37);
}
