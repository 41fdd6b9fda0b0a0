//! The model of teams on a fake clock. One system thread plays all members.

use std::cell::Cell;

use popmeter_counters::Clock;
use popmeter_metrics::{CallClass, Count, TimeClass};
use popmeter_recording::{Frame, Operation, Recording};

use crate::{Options, Recorder, Site, Team, Thread};

static REGION: Operation = Operation { name: "region", class: CallClass::Parallel };
static BARRIER: Operation = Operation { name: "barrier", class: CallClass::ExplicitBarrier };

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
}

struct Rank {
    recorder: &'static Recorder,
    threads: [Thread; 2],
}

impl Rank {
    fn new() -> Self {
        NOW.set(0);
        let recorder = Recorder::run(
            Options {
                clock: Clock::Nanos(|| NOW.get()),
                path_memory: 1 << 20,
                check_paths: false,
                origin: None,
                is_portable: false,
                sample_period: None,
                counters: None,
            },
            None,
        );
        recorder.start();
        Self { recorder, threads: [(); 2].map(|()| Thread::new(recorder).unwrap()) }
    }

    fn at(&mut self, time: u64, thread: usize) -> &mut Thread {
        NOW.set(time);
        &mut self.threads[thread]
    }

    fn recording(&mut self) -> Recording {
        self.threads[0].settle_regions().unwrap();
        self.recorder.recording().unwrap()
    }

    fn fork(&mut self, time: u64, starts: [u64; 2]) -> &'static Team {
        let team = self.at(time, 0).fork(&Site::direct(&REGION)).unwrap().unwrap();
        (0..2).for_each(|thread| self.at(starts[thread], thread).begin(team, thread as u32, 2).unwrap());
        team
    }

    /// A region in which each thread computes from the start, and then sits in the closing barrier.
    fn region(&mut self, start: u64, computing: [u64; 2], end: u64) {
        let team = self.fork(start, [start; 2]);
        (0..2).for_each(|thread| self.at(start + computing[thread], thread).arrive(team).unwrap());
        self.at(end, 0).join(team).unwrap();
    }
}

/// By thread, the time in constructs of a class, or one of their counts.
fn of(recording: &Recording, class: CallClass, count: Option<Count>) -> Vec<u64> {
    let is_wanted =
        |node: u32| matches!(recording.nodes[node as usize].frame, Frame::Call(operation) if operation.class == class);
    let total = |thread: &popmeter_recording::ThreadRecording| {
        let calls = thread.calls.iter().filter(|call| is_wanted(call.node));
        calls.map(|call| count.map_or(call.nanos, |count| call.counts[count as usize])).sum()
    };
    recording.threads.iter().map(total).collect()
}

fn computation(recording: &Recording) -> Vec<u64> {
    recording.threads.iter().map(|thread| thread.computation.iter().map(|gap| gap.nanos).sum()).collect()
}

#[test]
fn the_closing_barrier_and_the_longest_computation_of_each_execution() {
    let mut rank = Rank::new();
    rank.region(3, [4, 2], 8);
    rank.region(8, [4, 8], 17);
    let recording = rank.recording();
    assert_eq!(computation(&recording), [11, 10]);
    assert_eq!(of(&recording, CallClass::ImplicitBarrier, None), [6, 4]);
    assert_eq!(of(&recording, CallClass::ImplicitBarrier, Some(Count::Waiting)), [4, 2]);
    assert_eq!(of(&recording, CallClass::Parallel, Some(Count::LongestComputation)), [12, 0]);
}

#[test]
fn a_marked_region_gets_its_exact_time_and_a_thread_that_only_marks_is_not_the_master() {
    static MARKED: Operation = Operation { name: "marked", class: CallClass::Region };
    let mut rank = Rank::new();
    rank.at(1, 1).begin_region(&Site::direct(&MARKED)).unwrap();
    rank.at(4, 1).end_region(&MARKED, Site::NO_STACK).unwrap();
    let team = rank.at(5, 0).fork(&Site::direct(&REGION)).unwrap().unwrap();
    rank.at(5, 0).begin(team, 0, 1).unwrap();
    rank.at(9, 0).arrive(team).unwrap();
    rank.at(9, 0).join(team).unwrap();
    let recording = rank.recording();
    assert_eq!(computation(&recording), [9, 3]);
    assert_eq!(of(&recording, CallClass::Region, Some(Count::Visits)), [0, 1]);
}

#[test]
fn tasks_in_barriers_are_useful_and_every_tick_of_a_region_has_one_class() {
    let mut rank = Rank::new();
    let team = rank.fork(10, [11, 13]);
    let mut enter = |time, thread| {
        let visit = rank.at(time, thread).enter(&Site::direct(&BARRIER)).unwrap().unwrap();
        rank.threads[thread].arrive_at_barrier();
        visit
    };
    let visits = [enter(30, 0), enter(20, 1)];
    rank.at(22, 1).begin_task(0, 7).unwrap();
    rank.at(26, 1).end_task(7).unwrap();
    (0..2).for_each(|thread| rank.at(31, thread).leave_barrier(visits[thread]).unwrap());
    rank.at(32, 1).arrive(team).unwrap();
    rank.at(33, 1).begin_task(0, 7).unwrap();
    rank.at(35, 1).end_task(7).unwrap();
    rank.at(40, 0).arrive(team).unwrap();
    rank.at(41, 0).join(team).unwrap();

    let recording = rank.recording();
    assert_eq!(of(&recording, CallClass::Parallel, None), [1, 3]);
    assert_eq!(of(&recording, CallClass::ExplicitBarrier, None), [1, 7]);
    assert_eq!(of(&recording, CallClass::ExplicitBarrier, Some(Count::Waiting)), [0, 6]);
    assert_eq!(of(&recording, CallClass::ImplicitBarrier, Some(Count::Waiting)), [0, 6]);
    assert_eq!(computation(&recording), [10 + 19 + 9, 7 + 4 + 1 + 2]);
    assert_eq!(recording.threads.iter().map(popmeter_recording::ThreadRecording::nanos).collect::<Vec<_>>(), [41, 31]);
}

#[test]
fn waiting_around_tasks_in_the_closing_barrier_lies_in_the_slices_where_it_happened() {
    const SLICE: u64 = 1024;
    let mut rank = Rank::new();
    let team = rank.fork(0, [0; 2]);
    for thread in 0..2 {
        rank.at(SLICE, thread).arrive(team).unwrap();
        for start in [2, 5] {
            rank.at(start * SLICE, thread).begin_task(0, 7).unwrap();
            rank.at((start + 2) * SLICE, thread).end_task(7).unwrap();
        }
    }
    rank.at(8 * SLICE, 0).join(team).unwrap();
    let recording = rank.recording();
    assert_eq!(of(&recording, CallClass::ImplicitBarrier, None), [3 * SLICE; 2]);
    for thread in &recording.threads {
        let waits = thread.spans.iter().filter(|span| span.class == TimeClass::OpenMp);
        let mut waits = Vec::from_iter(waits.map(|span| (span.start / SLICE, span.nanos)));
        waits.sort_unstable();
        assert_eq!(waits, [(1, SLICE), (4, SLICE), (7, SLICE)]);
    }
}

#[test]
fn the_end_of_a_skipped_region_does_not_end_the_one_around_it() {
    let mut rank = Rank::new();
    let team = rank.fork(0, [0; 2]);
    rank.at(1, 0).skip_fork();
    rank.at(2, 0).join_innermost().unwrap();
    (0..2).for_each(|thread| rank.at(5, thread).arrive(team).unwrap());
    rank.at(9, 0).join_innermost().unwrap();
    assert_eq!(of(&rank.recording(), CallClass::ImplicitBarrier, None), [4, 4]);
}

#[test]
fn short_regions_of_changing_size_are_settled_in_batches_and_lose_nothing() {
    let mut rank = Rank::new();
    for start in (0..300).map(|round| 20 * round) {
        rank.region(start, [4, 2], start + 5);
        let team = rank.at(start + 10, 0).fork(&Site::direct(&REGION)).unwrap().unwrap();
        rank.at(start + 10, 0).begin(team, 0, 1).unwrap();
        rank.at(start + 13, 0).join(team).unwrap();
    }
    let recording = rank.recording();
    assert_eq!(of(&recording, CallClass::ImplicitBarrier, None), [300, 900]);
    assert_eq!(of(&recording, CallClass::ImplicitBarrier, Some(Count::Waiting)), [0, 600]);
    assert_eq!(of(&recording, CallClass::Parallel, Some(Count::LongestComputation)), [2100, 0]);
}

#[test]
fn a_master_that_starts_late_on_a_region_that_never_ends_has_no_less_time_than_its_worker() {
    let mut rank = Rank::new();
    rank.fork(10, [15, 11]);
    rank.at(40, 0);
    assert_eq!(
        rank.recording().threads.iter().map(popmeter_recording::ThreadRecording::nanos).collect::<Vec<_>>(),
        [40, 29]
    );
}
