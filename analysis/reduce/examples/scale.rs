//! Measures how the end of a run (reduction, replay and writing) scales with the number of ranks. The ranks are
//! simulated, all on this thread. Each argument is a number of ranks, which is run without and with the replay.
//!
//!     cargo run --release -p popmeter-reduce --example scale -- 1000 10000 100000

use std::time::{Duration, Instant};

use popmeter_eventlog::{Budget, Collective, CollectivePattern, Event, MadeUpLog, SendMode};
use popmeter_metrics::{CallClass, Count};
use popmeter_recording::{
    Address, CallTotals, Computation, Frame, Module, Node, Operation, Recording, ThreadRecording,
};
use popmeter_reduce::{Destination, ProcessInput, ProcessLog, ProcessMeasurement, ReductionScope, reduce};
use popmeter_replay::{ProgressObserver, Timebase};
use popmeter_symbols::NamedFunction;
use popmeter_transport::{Transport, simulate};

/// The number of time steps of the simulated program.
const STEPS: u64 = 10;
/// The length of one time step, in nanoseconds.
const STEP: u64 = 1_000_000;
const RANKS_PER_HOST: u32 = 128;

static CALLS: [Operation; 4] = [
    Operation { name: "MPI_Send", class: CallClass::PointToPoint },
    Operation { name: "MPI_Recv", class: CallClass::PointToPoint },
    Operation { name: "MPI_Allreduce", class: CallClass::AllToAll },
    Operation { name: "MPI_Finalize", class: CallClass::InitExit },
];
/// The node of `CALLS[0]` in the recorded call tree. The root and `main` come before it, and the other calls follow.
const FIRST_NODE: u32 = 2;

/// An observer for which the replay takes no time, so that it never reaches its time limit.
struct SilentObserver;

impl ProgressObserver for SilentObserver {
    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }

    fn progress(&mut self, _: f64) {}
}

/// The recording and the event log of one rank. In each time step, it computes for one of four lengths, sends to the
/// next rank in a ring, receives from the previous one, and takes part in an `MPI_Allreduce`.
fn rank_of(rank: u32, size: u32) -> (ProcessInput, ProcessLog) {
    let computes = STEP / 10 * u64::from(1 + rank % 4);
    // The times within a step at which the three calls begin, and at which the last one ends.
    let edges = [computes, computes + STEP / 100, STEP / 2, STEP];
    let (peer, source) = ((rank + 1) % size, Some((rank + size - 1) % size));
    let what = Collective { sends: true, receives: true, ..Collective::without_data(CollectivePattern::AllToAll) };
    let operations = [
        Event::Send { request: None, comm: 0, peer, tag: 0, bytes: 800, mode: SendMode::Standard },
        Event::Receive { request: None, comm: 0, source, tag: Some(0) },
        Event::Collective { request: None, comm: 0, what },
    ];
    let step = |start: u64| {
        let call = move |index: usize| Event::Call {
            node: FIRST_NODE + index as u32,
            enter: start + edges[index],
            leave: start + edges[index + 1],
        };
        (0..3).flat_map(move |index| [call(index), operations[index]])
    };
    let opening = [
        Event::Call { node: FIRST_NODE + 2, enter: 0, leave: 0 },
        Event::Communicator { comm: 0, id: 1, rank, size, side: 0 },
    ];
    let mut log = MadeUpLog::new(Budget { memory: 1 << 20, ..Budget::default() }, 0, |ticks| ticks);
    let events = opening.into_iter().chain((0..STEPS).flat_map(|number| step(number * STEP)));
    log.add(0, events);

    let totals = |index: usize| {
        let mut counts = [0; Count::COUNT];
        counts[Count::Visits as usize] = STEPS;
        CallTotals { node: FIRST_NODE + index as u32, nanos: STEPS * (edges[index + 1] - edges[index]), counts }
    };
    let computation = vec![Computation { from: FIRST_NODE + 2, to: FIRST_NODE, nanos: STEPS * computes }];
    let main = [Frame::Root, Frame::Code(Address { module: 0, offset: 1, function: 0 })]
        .map(|frame| Node { parent: 0, frame });
    let recording = Recording {
        nodes: main.into_iter().chain(CALLS.iter().map(|call| Node { parent: 1, frame: Frame::Call(call) })).collect(),
        modules: vec![Module { path: "/app".into(), ..Module::default() }],
        threads: vec![ThreadRecording {
            calls: (0..3).map(totals).collect(),
            computation,
            ..ThreadRecording::default()
        }],
        window: [0, STEPS * STEP],
        ..Recording::default()
    };
    let measurement =
        Ok(ProcessMeasurement { recording, closing_call: Some(FIRST_NODE + 3), ..ProcessMeasurement::default() });
    let process_log = ProcessLog {
        log: log.close(STEPS * STEP),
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
    (
        ProcessInput {
            host: format!("node{}", rank / RANKS_PER_HOST),
            program: "app".into(),
            measurement,
            notes: Vec::new(),
        },
        process_log,
    )
}

fn run(size: u32, replays: bool) {
    let (scratch, start) = (tempfile::tempdir().expect("there is a place for temporary files"), Instant::now());
    let destination = Destination::new(Some(scratch.path()));
    let namer = |_: &Module, addresses: &[Address]| {
        vec![vec![NamedFunction { name: "main".into(), ..NamedFunction::default() }]; addresses.len()]
    };
    let mut simulation = None;
    let memory = allocation_counter::measure(|| {
        simulation = Some(simulate(size, 0, async |link| {
            let (process, process_log) = rank_of(link.rank(), size);
            reduce(
                &link,
                &process,
                replays.then_some((process_log, &|| Box::new(SilentObserver))),
                ReductionScope::World,
                namer,
                &destination,
            )
            .await
            .map(Box::new)
        }));
    });
    let mut simulation = simulation.expect("it has run");
    let finished = simulation.results.swap_remove(0).flatten().expect("rank 0 finishes").expect("nothing fails");
    assert_eq!(
        finished.report.replay.map(|replay| (replay.coverage, replay.unmatched)),
        replays.then_some((1.0, Some(0)))
    );
    let file = finished
        .files
        .and_then(|directory| directory.join("profile.cubex").metadata())
        .expect("the profile is written");
    println!(
        "{size:>7}  {:>6}  {:>7.2}  {:>6}  {:>10}  {:>11}  {:>7.1}",
        if replays { "on" } else { "off" },
        start.elapsed().as_secs_f64(),
        simulation.rounds,
        simulation.largest_message / 1000,
        memory.bytes_max / u64::from(size) / 1000,
        file.len() as f64 / 1e6,
    );
}

fn main() {
    println!("  ranks  replay  seconds  rounds  message kB  kB per rank  file MB");
    for size in std::env::args().skip(1).map(|size| size.parse().expect("each argument is a number of ranks")) {
        for replays in [false, true] {
            run(size, replays);
        }
    }
}
