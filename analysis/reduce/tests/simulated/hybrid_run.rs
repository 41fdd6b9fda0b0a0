//! Reduces and replays a made-up run of two ranks with two OpenMP threads each, and checks its profile and its report.
//!
//! All times are whole seconds, so that the expected values can be worked out by hand. [`rank`] has the run's timeline.

use std::collections::BTreeMap;

use popmeter_eventlog::{Budget, Collective, CollectivePattern, Event, MadeUpLog, SendMode, TeamEvent};
use popmeter_metrics::{CallClass, Count, LocationKind, TimeClass};
use popmeter_pop::{IdealRuntime, Report, Selection};
use popmeter_recording::{
    Address, CallTotals, Computation, Frame, Module, Node, NodeId, Operation, Recording, ThreadRecording,
};
use popmeter_reduce::{Destination, ProcessInput, ProcessLog, ProcessMeasurement, ReductionScope, reduce};
use popmeter_replay::Timebase;
use popmeter_transport::{Transport, simulate};

use crate::{FINALIZE, SECOND, SEND, SimulatedRun, Unobserved, namer};

/// A made-up MPI call that takes no time and does nothing.
static MARK: Operation = Operation { name: "MPI_Mark", class: CallClass::OtherMpi };
static RECV: Operation = Operation { name: "MPI_Recv", class: CallClass::PointToPoint };
static ALLREDUCE: Operation = Operation { name: "MPI_Allreduce", class: CallClass::AllToAll };
static REGION: Operation = Operation { name: "region", class: CallClass::Parallel };
static BODY: Operation = Operation { name: "body", class: CallClass::Body };
static BARRIER: Operation = Operation { name: "barrier", class: CallClass::ImplicitBarrier };

// The program's functions, by number. The profile calls them `f_1` and so on, and function 0 `main`.
const SETUP: u64 = 1;
const A: u64 = 2;
const B: u64 = 3;
const POST: u64 = 4;
const FIRST_MESSAGE: u64 = 5;
const SECOND_MESSAGE: u64 = 6;
const MAIN: u64 = 0;

/// Builds one rank's recording and its event log together, so that the two agree.
///
/// Times are seconds from the start of the run. Each step of the script begins at `now`, and ends at its `until`.
struct RankScript {
    nodes: Vec<Node>,
    threads: [ThreadRecording; 2],
    events: [Vec<Event>; 2],
    now: u64,
}

impl RankScript {
    fn new(rank: u32) -> Self {
        let threads = [(LocationKind::Master, 0), (LocationKind::Worker, 1)]
            .map(|(kind, location_id)| ThreadRecording { kind, location_id, ..Default::default() });
        let mut script =
            Self { nodes: vec![Node { parent: 0, frame: Frame::Root }], threads, events: Default::default(), now: 0 };
        script.call(MAIN, &MARK, 0, Event::Communicator { comm: 0, id: 1, rank, size: 2, side: 0 }, &[]);
        script
    }

    fn child(&mut self, parent: NodeId, frame: Frame) -> NodeId {
        self.nodes.push(Node { parent, frame });
        self.nodes.len() as NodeId - 1
    }

    /// Adds a call path on which `function` calls `operation`, and returns its node.
    fn node(&mut self, function: u64, operation: &'static Operation) -> NodeId {
        let caller = self.child(0, Frame::Code(Address { module: 0, offset: function, function }));
        self.child(caller, Frame::Call(operation))
    }

    /// Logs a call, and the event that says what it did.
    fn log(&mut self, thread: usize, node: NodeId, [enter, leave]: [u64; 2], event: Event) {
        self.events[thread].extend([Event::Call { node, enter: enter * SECOND, leave: leave * SECOND }, event]);
    }

    /// Adds a call's time and counts to the recording.
    fn total(&mut self, thread: usize, node: NodeId, seconds: u64, counted: &[(Count, u64)]) {
        let mut counts = [0; Count::COUNT];
        for &(count, value) in counted {
            counts[count as usize] = value;
        }
        self.threads[thread].calls.push(CallTotals { node, nanos: seconds * SECOND, counts });
    }

    /// The master makes an MPI call from `function`.
    fn call(
        &mut self,
        function: u64,
        operation: &'static Operation,
        until: u64,
        event: Event,
        counted: &[(Count, u64)],
    ) -> NodeId {
        let node = self.node(function, operation);
        self.log(0, node, [self.now, until], event);
        self.total(0, node, until - self.now, counted);
        self.now = until;
        node
    }

    /// The master computes in `function`. There are no samples, so a call of no length at each end shows where it is.
    fn compute(&mut self, function: u64, until: u64) {
        let node = self.node(function, &MARK);
        self.events[0].extend([self.now, until].map(|time| Event::Call {
            node,
            enter: time * SECOND,
            leave: time * SECOND,
        }));
        self.threads[0].computation.push(Computation { from: node, to: node, nanos: (until - self.now) * SECOND });
        self.now = until;
    }

    /// A parallel region in `function`. Each thread computes for its number of seconds, and then is in the barrier.
    fn region(&mut self, function: u64, computing: [u64; 2], until: u64) {
        let (region, start, longest) = (self.node(function, &REGION), self.now, computing[0].max(computing[1]));
        let (body, barrier) = (self.child(region, Frame::Call(&BODY)), self.child(region, Frame::Call(&BARRIER)));
        self.log(0, region, [start; 2], Event::Team(TeamEvent::Fork { team: 0, barrier }));
        self.total(0, region, 0, &[(Count::LongestComputation, longest * SECOND)]);
        for (thread, seconds) in computing.into_iter().enumerate() {
            self.log(thread, body, [start; 2], Event::Team(TeamEvent::Begin { team: 0, location_id: thread as u32 }));
            self.log(thread, body, [start + seconds; 2], Event::Team(TeamEvent::Arrive));
            self.threads[thread].computation.push(Computation { from: body, to: body, nanos: seconds * SECOND });
            self.total(thread, barrier, until - start - seconds, &[(Count::Waiting, (longest - seconds) * SECOND)]);
        }
        self.log(0, region, [until; 2], Event::Team(TeamEvent::Join));
        self.now = until;
    }

    fn send(&mut self, function: u64, bytes: u64, until: u64) {
        let event = Event::Send { request: None, comm: 0, peer: 1, tag: 0, bytes, mode: SendMode::Standard };
        self.call(function, &SEND, until, event, &[(Count::Sends, 1), (Count::BytesSent, bytes)]);
    }

    fn receive(&mut self, function: u64, bytes: u64, until: u64) {
        let event = Event::Receive { request: None, comm: 0, source: Some(0), tag: Some(0) };
        self.call(function, &RECV, until, event, &[(Count::Receives, 1), (Count::BytesReceived, bytes)]);
    }

    /// Ends the run with an `MPI_Allreduce` that returns at 25 s, and `MPI_Finalize`.
    fn end(mut self) -> (ProcessInput, ProcessLog) {
        let what = Collective { sends: true, receives: true, ..Collective::without_data(CollectivePattern::AllToAll) };
        self.call(
            MAIN,
            &ALLREDUCE,
            25,
            Event::Collective { request: None, comm: 0, what },
            &[(Count::CollectiveExchanges, 1)],
        );
        let closing_call = Some(self.node(MAIN, &FINALIZE));
        let mut log = MadeUpLog::new(Budget { memory: 1 << 20, ..Budget::default() }, 0, |ticks| ticks);
        for (thread, events) in self.events.into_iter().enumerate() {
            log.add(thread, events);
        }
        let process_log = ProcessLog {
            log: log.close(25 * SECOND),
            clock_domain: 0,
            timebase: Timebase::through([0, 0], [1, 1]),
            clock_uncertainty: 0,
            lead: 0,
            opening: [0; 2],
            last_polls: (0, 0),
            rendezvous: 32 << 10,
            time_limit: None,
            trace: Some(popmeter_reduce::TraceExtent::Bounded),
        };
        let modules = vec![Module { path: "/f".into(), ..Module::default() }];
        let recording = Recording {
            nodes: self.nodes,
            modules,
            threads: self.threads.into(),
            window: [0, 25 * SECOND],
            ..Recording::default()
        };
        let measurement = ProcessMeasurement { recording, closing_call, has_io: true, ..ProcessMeasurement::default() };
        (
            ProcessInput {
                host: "host".into(),
                program: "app".into(),
                measurement: Ok(measurement),
                notes: Vec::new(),
            },
            process_log,
        )
    }
}

/// The timeline of each rank. Rank 0 waits in its large send for a late receiver, and rank 1 then waits for the late
/// sender of the small message.
fn rank(rank: u32) -> (ProcessInput, ProcessLog) {
    let mut script = RankScript::new(rank);
    if rank == 0 {
        script.compute(SETUP, 3);
        script.region(A, [4, 2], 8);
        script.send(FIRST_MESSAGE, 1 << 20, 13);
        script.region(B, [4, 8], 22);
        script.send(SECOND_MESSAGE, 8, 23);
    } else {
        script.compute(SETUP, 1);
        script.region(A, [8, 6], 10);
        script.receive(FIRST_MESSAGE, 1 << 20, 12);
        script.region(B, [3, 2], 16);
        script.receive(SECOND_MESSAGE, 8, 23);
        script.compute(POST, 24);
    }
    script.end()
}

fn run(alter: impl Fn(u32, &mut ProcessLog)) -> SimulatedRun {
    run_altered(|rank, _, process_log| alter(rank, process_log))
}

/// Reduces and replays the two ranks, after `alter` has had the chance to change each one's input.
fn run_altered(alter: impl Fn(u32, &mut ProcessInput, &mut ProcessLog)) -> SimulatedRun {
    let scratch = tempfile::tempdir().unwrap();
    let destination = Destination::new(Some(scratch.path()));
    let simulation = simulate(2, 1, async |link| {
        let (mut process, mut process_log) = rank(link.rank());
        alter(link.rank(), &mut process, &mut process_log);
        // The first profile must be complete before the replay begins.
        let observer = || -> Box<dyn popmeter_replay::ProgressObserver> {
            assert!(scratch.path().join("profile.cubex").exists());
            Box::new(Unobserved)
        };
        reduce(&link, &process, Some((process_log, &observer)), ReductionScope::World, namer, &destination).await
    });
    let result = simulation.results.into_iter().next().flatten().flatten().unwrap();
    let run = SimulatedRun { scratch, result, rounds: 0, largest_message: 0 };
    // No partial file remains, and only a replay that succeeds leaves a trace.
    let files = std::fs::read_dir(&run.scratch).unwrap().map(|entry| entry.unwrap().file_name());
    let mut files = Vec::from_iter(files);
    files.sort();
    let count = 2 + usize::from(run.finished().report.replay.is_some());
    assert_eq!(files, ["profile.cubex", "summary.json", "trace.popmeter"][..count]);
    run
}

/// The rows of `metric`, each with the values of rank 0's two threads and then rank 1's. A row's key is the outermost
/// and the innermost region of its call path, with `comp` for unsampled computation.
fn rows(run: &SimulatedRun, metric: &str) -> BTreeMap<String, Vec<f64>> {
    let (anchor, mut reader) = popmeter_cube::Reader::open(run.file()).unwrap();
    let mut rows = BTreeMap::new();
    let name = |cnode| anchor.region_of(cnode).name.replace("[unsampled computation]", "comp");
    let collect = |cnode, row: &popmeter_cube::Row| {
        rows.insert(format!("{} {}", name(anchor.path(cnode)[1]), name(cnode)), row.reals().collect());
    };
    reader.rows(&anchor, anchor.metric(metric).unwrap(), collect).unwrap();
    rows
}

#[track_caller]
fn assert_rows(run: &SimulatedRun, metric: &str, expected: &[(&str, [f64; 4])]) {
    assert_eq!(
        rows(run, metric),
        expected.iter().map(|&(path, row)| (path.to_owned(), row.to_vec())).collect(),
        "{metric}"
    );
}

#[test]
fn serialisation_and_transfer_in_all_models_and_for_a_focus() {
    let run = run(|_, _| ());
    let report = &run.finished().report;
    let Report { standard: s, multiplicative: m, additive: a, cube: c, .. } = report;
    let [replay, outside_regions, all_eager, cube_formula] = [20.0, 20.0, 18.0, 21.0].map(Some);
    assert_eq!(report.ideal_runtime, IdealRuntime { replay, outside_regions, all_eager, cube_formula, error: None });
    assert_eq!(
        [s.serialisation, m.mpi_serialisation, a.process_serialisation, c.serialisation],
        [0.65, 0.85, 0.88, 0.85].map(Some)
    );
    assert_eq!([s.transfer, m.mpi_transfer, a.process_transfer, c.transfer], [Some(0.8); 4]);
    assert_eq!(
        (
            s.parallel,
            report.time.useful(),
            report.time.mpi(),
            report.time.get(TimeClass::OpenMp),
            report.time.get(TimeClass::Idle)
        ),
        (Some(0.42), 42.0, 18.0, Some(17.0), Some(23.0))
    );
    assert_eq!(popmeter_pop::report(run.file(), &Selection::default()).unwrap(), *report);

    // The focus is on A and the first message. Rank 0 spends 5 s in A and 5 s in its send, of which 2 s remain on an
    // ideal network. Rank 1 spends 9 s in A and 2 s in its receive, of which none remain.
    let focus =
        popmeter_pop::report(run.file(), &Selection { focus: vec!["f_2".into(), "f_5".into()], whole: false }).unwrap();
    assert_eq!(
        (focus.runtime, focus.ideal_runtime.replay, focus.standard.serialisation),
        (11.0, Some(9.0), Some(8.0 / 9.0))
    );
}

#[test]
fn wait_states_with_their_counts_instances_and_pairs() {
    let run = run(|_, _| ());
    assert_rows(&run, "mpi_latereceiver", &[("f_5 MPI_Send", [2.0, 0.0, 0.0, 0.0])]);
    assert_rows(&run, "mpi_latesender", &[("f_6 MPI_Recv", [0.0, 0.0, 6.0, 0.0])]);
    assert_rows(&run, "mpi_wait_nxn", &[("main MPI_Allreduce", [1.0, 0.0, 0.0, 0.0])]);
    assert_rows(
        &run,
        "omp_ibarrier_wait",
        &[("f_2 barrier", [0.0, 2.0, 0.0, 2.0]), ("f_3 barrier", [4.0, 0.0, 0.0, 1.0])],
    );
    let totals = [
        ("mpi_latesender_wo", 0),
        ("mpi_nxn_completion", 0),
        ("mpi_point2point", 15),
        ("mpi_collective", 3),
        ("mpi_cls_count", 1),
        ("mpi_clr_count", 1),
        ("comms_recv", 2),
        ("bytes_sent", 1048584),
    ];
    for (metric, total) in totals {
        assert_eq!(rows(&run, metric).values().flatten().sum::<f64>(), f64::from(total), "{metric}");
    }
    let late_sender = &run.finished().report.wait_states.as_ref().unwrap()[0];
    let worst = &late_sender.worst[0];
    assert_eq!(
        (late_sender.instances, worst.start, worst.length, worst.rank, worst.partner),
        (Some(1), 16.0, 6.0, 1, 0)
    );
    assert_eq!(worst.path, ["f_6", "MPI_Recv"]);
    let pairs =
        "rank,partner,messages_sent,bytes_sent,seconds_waited\n0,1,2,1048584,3.000000000\n1,0,0,0,6.000000000\n";
    assert_eq!(popmeter_pop::pairs(run.file()).unwrap(), pairs);
}

#[test]
fn the_critical_path_and_both_kinds_of_imbalance() {
    let run = run(|_, _| ());
    let critical = [
        ("f_1 comp", [0.0, 0.0, 1.0, 0.0]),
        ("f_2 comp", [0.0, 0.0, 8.0, 0.0]),
        ("f_2 barrier", [0.0, 0.0, 1.0, 0.0]),
        ("f_5 MPI_Send", [3.0, 0.0, 0.0, 0.0]),
        ("f_3 comp", [0.0, 8.0, 0.0, 0.0]),
        ("f_3 barrier", [1.0, 0.0, 0.0, 0.0]),
        ("f_6 MPI_Recv", [0.0, 0.0, 1.0, 0.0]),
        ("f_4 comp", [0.0, 0.0, 1.0, 0.0]),
        ("main MPI_Allreduce", [0.0, 0.0, 1.0, 0.0]),
    ];
    assert_rows(&run, "critical_path", &critical);
    let of_computation = |metric| {
        let rows = rows(&run, metric);
        [1, 2, 3, 4].map(|function| rows.get(&format!("f_{function} comp")).map_or(0.0, |row| row.iter().sum()))
    };
    assert_eq!(of_computation("critical_path_imbalance"), [0.0, 3.0, 3.75, 0.75]);
    assert_eq!(of_computation("imbalance"), [2.0, 8.0, 7.5, 1.0]);
    assert_eq!(of_computation("imbalance_below_singularity"), [0.0, 0.0, 0.0, 0.5]);
}

#[test]
fn delays_name_the_thread_and_the_region_behind_a_late_receiver() {
    let run = run(|_, _| ());
    // Up to its receive, rank 1 has computed 4 s more in A than rank 0, which has waited 2 s.
    assert_rows(&run, "delay_latereceiver", &[("f_2 comp", [0.0, 0.0, 2.0, 0.0])]);
    assert_rows(&run, "delay_ompbarrier", &[("f_2 comp", [2.0, 0.0, 2.0, 0.0]), ("f_3 comp", [0.0, 4.0, 1.0, 0.0])]);
    // Rank 0's master sends late partly because it has waited for its worker at the barrier of B. So a share of the
    // Late Sender's 6 s is a long-term cost of that worker's computation.
    assert!(rows(&run, "delay_ompbarrier_longterm")["f_3 comp"][1] > 2.0);
    let cause = &run.finished().report.causes.as_ref().unwrap()[0];
    assert_eq!((&*cause.path[0], cause.ranks[0].rank), ("f_3", 0));
}

#[test]
fn initialisation_completes_from_when_the_first_rank_has_left_it() {
    let run = run_altered(|rank, process, process_log| {
        let [entered, left] = [[0, 5], [2, 8]][rank as usize].map(|time| time * SECOND);
        process_log.opening = [entered, left];
        process.measurement.as_mut().unwrap().start_up = Some(popmeter_reduce::StartUp {
            computation: entered,
            call: &crate::INIT,
            in_call: left - entered,
            overhead: 0,
        });
    });
    assert_rows(&run, "mpi_init_completion", &[("[start-up] MPI_Init", [0.0, 0.0, 3.0, 0.0])]);
}

#[test]
fn a_replay_that_fails_leaves_the_profile_and_says_why() {
    let run = run(|rank, process_log| {
        if rank == 1 {
            process_log.log.log.threads[1].blocks[0].place = popmeter_eventlog::StoredBytes::Memory(vec![0]);
        }
    });
    let report = &run.finished().report;
    assert_eq!((report.standard.parallel, report.standard.transfer, report.replay), (Some(0.42), None, None));
    assert!(report.notes[0] == "The replay failed on rank 1: its log is damaged.", "{:?}", report.notes);
}
