//! Polling loops, on a fake clock whose ticks are nanoseconds.

use std::cell::Cell;

use popmeter_counters::Clock;
use popmeter_metrics::{CallClass, Count, TimeClass};
use popmeter_recording::{Frame, Operation, ROOT, Recording};

use crate::accounting::pending::PendingTime;
use crate::paradigms::Thread;
use crate::polls::{CoreUse, Pause};
use crate::recorder::process::{Recorder, RecorderOptions};
use crate::thread::site::EventSite;

static TEST: Operation = Operation { name: "MPI_Test", class: CallClass::PointToPoint };
static PROBE: Operation = Operation { name: "MPI_Iprobe", class: CallClass::PointToPoint };
static ASK: Operation = Operation { name: "MPI_Request_get_status", class: CallClass::PointToPoint };
static WAIT: Operation = Operation { name: "MPI_Wait", class: CallClass::PointToPoint };
static WRITE: Operation = Operation { name: "write", class: CallClass::Mark };

/// The length of every call.
const CALL: u64 = 100;

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
    static CORE_USE: Cell<CoreUse> = const { Cell::new(CoreUse { cpu_nanos: 0, blocks: 0 }) };
}

/// Lets time pass while the thread runs.
fn run(nanos: u64) {
    stand_still(nanos, 0);
    CORE_USE.set(CoreUse { cpu_nanos: CORE_USE.get().cpu_nanos + nanos, ..CORE_USE.get() });
}

/// Lets time pass while the thread has no core, after blocking so many times.
fn stand_still(nanos: u64, blocks: u64) {
    NOW.set(NOW.get() + nanos);
    CORE_USE.set(CoreUse { blocks: CORE_USE.get().blocks + blocks, ..CORE_USE.get() });
}

struct Poller(Thread);

impl Poller {
    fn new() -> Self {
        NOW.set(1000);
        let options = RecorderOptions {
            clock: Clock::Nanos(|| NOW.get()),
            path_memory: 1 << 20,
            check_paths: false,
            origin: None,
            is_portable: false,
            sample_period: None,
            before_sampling: || (),
            counters: None,
            own_counts: Default::default(),
            overhead_limit: None,
        };
        let recorder = Recorder::run(options, None);
        recorder.start();
        let mut thread = Thread::new(recorder).unwrap();
        thread.polls.read_core_use = || CORE_USE.get();
        Self(thread)
    }

    /// Makes a call after computing for `gap`.
    fn call<const IS_EMPTY_POLL: bool>(&mut self, gap: u64, operation: &'static Operation) -> &mut Self {
        run(gap);
        let visit = self.0.enter(&EventSite::direct(operation)).unwrap().unwrap();
        run(CALL);
        self.0.leave_and_log::<IS_EMPTY_POLL>(visit);
        self
    }

    fn empty(&mut self, gap: u64, operation: &'static Operation) -> &mut Self {
        self.call::<true>(gap, operation)
    }

    /// Makes empty tests, one every 200 ns.
    fn spin(&mut self, polls: u64) -> &mut Self {
        (0..polls).fold(self, |poller, _| poller.empty(100, &TEST))
    }

    fn pause(&mut self, pause: Pause, nanos: u64) -> &mut Self {
        assert!(self.0.polls.is_in_gap(&self.0.profile));
        let began = self.0.polls.begin_pause().unwrap();
        stand_still(nanos, (pause == Pause::Sleep).into());
        self.0.polls.end_pause(pause, began);
        self
    }

    /// Makes a successful call. Returns the length of the loop that it has ended, if any.
    fn succeed(&mut self, gap: u64, operation: &'static Operation) -> Option<u64> {
        self.call::<false>(gap, operation);
        (self.0.polls.ended == NOW.get()).then(|| NOW.get() - self.0.polls.began)
    }

    fn recording(&self) -> Recording {
        self.0.recording()
    }

    /// The computation since the first call, which all totals that hold it must agree on.
    fn useful(&self) -> u64 {
        let recording = self.recording();
        let thread = &recording.threads[0];
        let useful: u64 = thread.computation.iter().map(|interval| interval.nanos).sum();
        let sliced = thread.spans.iter().filter(|span| span.class == TimeClass::Useful).map(|span| span.nanos);
        assert_eq!([sliced.sum::<u64>(), thread.spans.iter().map(|span| span.nanos).sum()], [useful, NOW.get() - 1000]);
        let before_first_call = thread.computation.iter().filter(|interval| interval.from == ROOT);
        let lead_in: u64 = before_first_call.map(|interval| interval.nanos).sum();
        assert_eq!([self.0.profile.computed + lead_in, thread.nanos()], [useful, NOW.get() - 1000]);
        useful - lead_in
    }

    /// The nanoseconds of an operation, and its empty polls outside and inside waits.
    fn totals(&self, operation: &'static Operation) -> [u64; 3] {
        let recording = self.recording();
        let is_wanted = |node| recording.nodes[node as usize].frame == Frame::Call(operation);
        let call = recording.threads[0].calls.iter().find(|call| is_wanted(call.node)).unwrap();
        [call.nanos, call.counts[Count::EmptyPolls as usize], call.counts[Count::WaitingPolls as usize]]
    }
}

#[test]
fn a_tight_loop_is_one_call_through_all_time_slices() {
    let mut poller = Poller::new();
    assert_eq!(poller.spin(80_000).succeed(100, &TEST), Some(16_000_100));
    // The polls of the first 20 µs may be just a few in turn.
    assert_eq!((poller.useful(), poller.totals(&TEST)), (0, [16_000_100, 100, 79_900]));
}

#[test]
fn work_between_polls_stays_useful() {
    for (gap, length, useful) in [(500, Some(60_100), 0), (501, None, 50_100)] {
        let mut poller = Poller::new();
        for _ in 0..100 {
            poller.empty(gap, &TEST);
        }
        assert_eq!((poller.succeed(gap, &TEST), poller.useful()), (length, useful));
    }
}

#[test]
fn a_gap_is_judged_without_its_yields_and_short_sleeps() {
    for (pause, paused, work, is_wait) in [
        (Pause::Yield, 0, 3000, true),
        (Pause::Yield, 0, 3001, false),
        (Pause::Yield, 50_000_000, 100, true),
        (Pause::Sleep, 1_000_000, 53_000, true),
        (Pause::Sleep, 1_000_000, 53_001, false),
        (Pause::Sleep, 15_000_000, 100, true),
        (Pause::Sleep, 15_000_001, 100, false),
    ] {
        let mut poller = Poller::new();
        poller.spin(1);
        for _ in 0..9 {
            poller.pause(pause, paused).empty(work, &TEST);
        }
        let gaps = 10 * (paused + work);
        let expected = if is_wait { (Some(gaps + 11 * CALL), 0) } else { (None, gaps) };
        assert_eq!((poller.pause(pause, paused).succeed(work, &TEST), poller.useful()), expected, "{paused} {work}");
    }
}

#[test]
fn a_pause_excuses_only_its_own_gap() {
    let mut poller = Poller::new();
    poller.spin(2).pause(Pause::Yield, 100).spin(1).empty(2000, &TEST);
    assert_eq!(poller.useful(), 2000);
}

#[test]
fn interruptions_may_take_a_tenth_of_the_loop_up_to_a_limit() {
    for (polls, gap, useful) in
        [(1001, 20_500, 0), (1001, 24_000, 24_000), (200_000, 2_000_500, 0), (200_000, 2_004_000, 2_004_000)]
    {
        let mut poller = Poller::new();
        assert_eq!(poller.spin(polls).empty(gap, &TEST).useful(), useful);
        // The first has used up the allowance.
        assert_eq!(poller.empty(5000, &TEST).useful(), useful + 5000);
    }
}

#[test]
fn a_loop_goes_on_after_preemption_but_not_after_blocking_or_work() {
    for (blocks, work, length) in [(0, 100, Some(4_200_200)), (1, 100, None), (0, 50_000, None)] {
        let mut poller = Poller::new();
        poller.spin(1000);
        stand_still(4_000_100, blocks);
        assert_eq!(poller.succeed(work, &TEST), length);
        assert_eq!(poller.useful(), if length.is_some() { 0 } else { 4_000_100 + work });
    }
}

#[test]
fn the_call_that_ends_a_loop_gets_the_time_of_all_its_call_paths() {
    let mut poller = Poller::new();
    poller.empty(0, &PROBE).empty(1000, &PROBE);
    for _ in 0..10 {
        poller.spin(2).empty(100, &PROBE);
    }
    assert_eq!([&TEST, &PROBE].map(|call| poller.totals(call)[0]), [4000, 2200]);
    assert_eq!(poller.succeed(100, &TEST), Some(6300));
    assert_eq!(([&TEST, &PROBE].map(|call| poller.totals(call)[0]), poller.useful()), ([6300, CALL], 1000));
}

#[test]
fn a_loop_that_finds_nothing_stays_a_sum_and_leaves_the_next_call_alone() {
    let mut poller = Poller::new();
    assert_eq!(poller.spin(10).0.unlogged_polls().1, 1900);
    assert_eq!((poller.succeed(100, &WAIT), poller.0.unlogged_polls().1), (None, 0));
    assert_eq!((poller.useful(), poller.totals(&TEST)[0], poller.totals(&WAIT)[0]), (100, 1900, CALL));
}

#[test]
fn the_wait_after_a_successful_request_for_the_status_ends_the_loop() {
    let mut poller = Poller::new();
    assert_eq!(poller.empty(0, &ASK).empty(100, &ASK).succeed(100, &ASK), None);
    assert_eq!((poller.succeed(100, &WAIT), poller.totals(&WAIT)[0]), (Some(700), 700));
}

#[test]
fn the_time_of_untimed_calls_is_not_taken_from_a_gap_that_a_loop_may_take() {
    let mut poller = Poller::new();
    poller.spin(2).succeed(100, &ASK);
    let profile = &mut poller.0.profile;
    profile.add_estimate(PendingTime { path: profile.last, ticks: 1000, waiting: 0 }, u64::MAX, NOW.get());
    assert_eq!((poller.succeed(100, &WAIT), poller.useful()), (Some(700), 0));
}

#[test]
fn another_call_between_two_polls_ends_the_loop_even_if_it_is_not_logged() {
    let mut poller = Poller::new();
    poller.spin(3);
    run(50);
    let visit = poller.0.enter(&EventSite::direct(&WRITE)).unwrap().unwrap();
    poller.0.leave(visit);
    assert_eq!((poller.spin(1).succeed(100, &TEST), poller.useful()), (Some(300), 150));
}

#[test]
fn samples_are_dropped_only_while_the_gap_may_be_waiting() {
    let is_waiting = |Poller(Thread { core, .. }): &mut Poller| core.polls.is_waiting(&core.profile);
    let mut poller = Poller::new();
    poller.spin(1001);
    run(20_500);
    assert!(is_waiting(&mut poller));
    run(1);
    assert!(!is_waiting(&mut poller));
    poller.0.polls.begin_pause();
    assert!(is_waiting(&mut poller));
    poller.succeed(0, &WAIT);
    assert!(!is_waiting(&mut poller));
}
