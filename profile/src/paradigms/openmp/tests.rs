//! The model of teams, on a fake clock. One system thread plays all members.

use std::cell::Cell;

use popmeter_counters::Clock;
use popmeter_metrics::{CallClass, Count, TimeClass};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{Frame, Operation, Recording};

use super::{OmpTeam, OpenMpState};
use crate::paradigms::Thread;
use crate::paradigms::user::{begin_region, end_region};
use crate::recorder::process::{Recorder, RecorderOptions};
use crate::thread::site::EventSite;
use crate::thread::state::ThreadCore;

static REGION: Operation = Operation { name: "region", class: CallClass::Parallel };
static BARRIER: Operation = Operation { name: "barrier", class: CallClass::ExplicitBarrier };

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
}

/// A recorder with a master (thread 0) and a worker (thread 1).
struct TwoThreadRank {
    recorder: &'static Recorder,
    threads: [Thread; 2],
}

impl TwoThreadRank {
    fn new() -> Self {
        NOW.set(0);
        let recorder = Recorder::run(
            RecorderOptions {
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
            },
            None,
        );
        recorder.start();
        Self { recorder, threads: [(); 2].map(|()| Thread::new(recorder).unwrap()) }
    }

    /// Sets the clock to `time`, and returns a thread.
    fn at(&mut self, time: u64, thread: usize) -> &mut Thread {
        NOW.set(time);
        &mut self.threads[thread]
    }

    /// Reports an OpenMP event of a thread at the tick `time`.
    fn event<T>(
        &mut self,
        time: u64,
        thread: usize,
        report: impl FnOnce(&mut OpenMpState, &mut ThreadCore) -> Result<T, OutOfMemory>,
    ) -> T {
        let Thread { core, openmp, .. } = self.at(time, thread);
        report(openmp, core).unwrap()
    }

    fn recording(&mut self) -> Recording {
        self.threads[0].flush().unwrap();
        self.recorder.recording().unwrap()
    }

    /// Forks a team at `time`, whose two members start on the body at the times `starts`.
    fn fork(&mut self, time: u64, starts: [u64; 2]) -> &'static OmpTeam {
        let team = self.event(time, 0, |omp, core| omp.fork(core, &EventSite::direct(&REGION))).unwrap();
        for (thread, start) in starts.into_iter().enumerate() {
            self.event(start, thread, |omp, core| omp.begin(core, team, thread as u32, 2));
        }
        team
    }

    /// Plays a region from `start` to `end`. Each thread computes for its ticks in `computing`, and then sits in the
    /// closing barrier.
    fn region(&mut self, start: u64, computing: [u64; 2], end: u64) {
        let team = self.fork(start, [start; 2]);
        for (thread, ticks) in computing.into_iter().enumerate() {
            self.event(start + ticks, thread, |omp, core| omp.arrive(core, team));
        }
        self.event(end, 0, |omp, core| omp.join(core, team));
    }
}

/// For each thread, the time in the constructs of a class, or with `count` that count of theirs.
fn total_of(recording: &Recording, class: CallClass, count: Option<Count>) -> Vec<u64> {
    let is_wanted =
        |node: u32| matches!(recording.nodes[node as usize].frame, Frame::Call(operation) if operation.class == class);
    let total = |thread: &popmeter_recording::ThreadRecording| {
        let calls = thread.calls.iter().filter(|call| is_wanted(call.node));
        calls.map(|call| count.map_or(call.nanos, |count| call.counts[count as usize])).sum()
    };
    recording.threads.iter().map(total).collect()
}

fn computation(recording: &Recording) -> Vec<u64> {
    recording
        .threads
        .iter()
        .map(|thread| thread.computation.iter().map(|computation| computation.nanos).sum())
        .collect()
}

#[test]
fn the_closing_barrier_and_the_longest_computation_of_each_instance() {
    let mut rank = TwoThreadRank::new();
    rank.region(3, [4, 2], 8);
    rank.region(8, [4, 8], 17);
    let recording = rank.recording();
    assert_eq!(computation(&recording), [11, 10]);
    assert_eq!(total_of(&recording, CallClass::ImplicitBarrier, None), [6, 4]);
    assert_eq!(total_of(&recording, CallClass::ImplicitBarrier, Some(Count::Waiting)), [4, 2]);
    assert_eq!(total_of(&recording, CallClass::Parallel, Some(Count::LongestComputation)), [12, 0]);
}

#[test]
fn a_marked_region_gets_its_exact_time_and_a_thread_that_only_marks_is_not_the_master() {
    static MARKED: Operation = Operation { name: "marked", class: CallClass::Region };
    let mut rank = TwoThreadRank::new();
    begin_region(rank.at(1, 1), &EventSite::direct(&MARKED)).unwrap();
    end_region(rank.at(4, 1), &MARKED, EventSite::NO_STACK).unwrap();
    let team = rank.event(5, 0, |omp, core| omp.fork(core, &EventSite::direct(&REGION))).unwrap();
    rank.event(5, 0, |omp, core| omp.begin(core, team, 0, 1));
    rank.event(9, 0, |omp, core| omp.arrive(core, team));
    rank.event(9, 0, |omp, core| omp.join(core, team));
    let recording = rank.recording();
    assert_eq!(computation(&recording), [9, 3]);
    assert_eq!(total_of(&recording, CallClass::Region, Some(Count::Visits)), [0, 1]);
}

#[test]
fn tasks_in_barriers_are_useful_and_every_tick_of_a_region_has_one_class() {
    let mut rank = TwoThreadRank::new();
    let team = rank.fork(10, [11, 13]);
    let mut enter = |time, thread| {
        let visit = rank.at(time, thread).enter(&EventSite::direct(&BARRIER)).unwrap().unwrap();
        let Thread { core, openmp, .. } = &mut rank.threads[thread];
        openmp.arrive_at_barrier(core);
        visit
    };
    let visits = [enter(30, 0), enter(20, 1)];
    rank.event(22, 1, |omp, core| omp.begin_task(core, 0, 7));
    rank.event(26, 1, |omp, core| omp.end_task(core, 7));
    for (thread, visit) in visits.into_iter().enumerate() {
        rank.event(31, thread, |omp, core| omp.leave_barrier(core, visit));
    }
    rank.event(32, 1, |omp, core| omp.arrive(core, team));
    rank.event(33, 1, |omp, core| omp.begin_task(core, 0, 7));
    rank.event(35, 1, |omp, core| omp.end_task(core, 7));
    rank.event(40, 0, |omp, core| omp.arrive(core, team));
    rank.event(41, 0, |omp, core| omp.join(core, team));

    let recording = rank.recording();
    assert_eq!(total_of(&recording, CallClass::Parallel, None), [1, 3]);
    assert_eq!(total_of(&recording, CallClass::ExplicitBarrier, None), [1, 7]);
    assert_eq!(total_of(&recording, CallClass::ExplicitBarrier, Some(Count::Waiting)), [0, 6]);
    assert_eq!(total_of(&recording, CallClass::ImplicitBarrier, Some(Count::Waiting)), [0, 6]);
    assert_eq!(computation(&recording), [10 + 19 + 9, 7 + 4 + 1 + 2]);
    assert_eq!(recording.threads.iter().map(popmeter_recording::ThreadRecording::nanos).collect::<Vec<_>>(), [41, 31]);
}

#[test]
fn waiting_around_tasks_in_the_closing_barrier_lies_in_the_slices_where_it_happened() {
    const SLICE: u64 = 1024;
    let mut rank = TwoThreadRank::new();
    let team = rank.fork(0, [0; 2]);
    for thread in 0..2 {
        rank.event(SLICE, thread, |omp, core| omp.arrive(core, team));
        for start in [2, 5] {
            rank.event(start * SLICE, thread, |omp, core| omp.begin_task(core, 0, 7));
            rank.event((start + 2) * SLICE, thread, |omp, core| omp.end_task(core, 7));
        }
    }
    rank.event(8 * SLICE, 0, |omp, core| omp.join(core, team));
    let recording = rank.recording();
    assert_eq!(total_of(&recording, CallClass::ImplicitBarrier, None), [3 * SLICE; 2]);
    for thread in &recording.threads {
        let waits = thread.spans.iter().filter(|span| span.class == TimeClass::OpenMp);
        let mut waits = Vec::from_iter(waits.map(|span| (span.start / SLICE, span.nanos)));
        waits.sort_unstable();
        assert_eq!(waits, [(1, SLICE), (4, SLICE), (7, SLICE)]);
    }
}

#[test]
fn the_end_of_a_skipped_region_does_not_end_the_one_around_it() {
    let mut rank = TwoThreadRank::new();
    let team = rank.fork(0, [0; 2]);
    rank.at(1, 0).openmp.skip_fork();
    rank.event(2, 0, |omp, core| omp.join_innermost(core));
    for thread in 0..2 {
        rank.event(5, thread, |omp, core| omp.arrive(core, team));
    }
    rank.event(9, 0, |omp, core| omp.join_innermost(core));
    assert_eq!(total_of(&rank.recording(), CallClass::ImplicitBarrier, None), [4, 4]);
}

#[test]
fn short_regions_of_changing_size_are_counted_in_batches_and_lose_nothing() {
    let mut rank = TwoThreadRank::new();
    for start in (0..300).map(|round| 20 * round) {
        rank.region(start, [4, 2], start + 5);
        let team = rank.event(start + 10, 0, |omp, core| omp.fork(core, &EventSite::direct(&REGION))).unwrap();
        rank.event(start + 10, 0, |omp, core| omp.begin(core, team, 0, 1));
        rank.event(start + 13, 0, |omp, core| omp.join(core, team));
    }
    let recording = rank.recording();
    assert_eq!(total_of(&recording, CallClass::ImplicitBarrier, None), [300, 900]);
    assert_eq!(total_of(&recording, CallClass::ImplicitBarrier, Some(Count::Waiting)), [0, 600]);
    assert_eq!(total_of(&recording, CallClass::Parallel, Some(Count::LongestComputation)), [2100, 0]);
}

#[test]
fn a_master_that_starts_late_on_a_region_that_never_ends_has_no_less_time_than_its_worker() {
    let mut rank = TwoThreadRank::new();
    rank.fork(10, [15, 11]);
    rank.at(40, 0);
    assert_eq!(
        rank.recording().threads.iter().map(popmeter_recording::ThreadRecording::nanos).collect::<Vec<_>>(),
        [40, 29]
    );
}
