//! Runs the whole reduction on simulated ranks, with made-up recordings whose results are known exactly.
//!
//! The tests in this file have no threads and no replay. Those in `hybrid_run.rs` have both, and those in `devices.rs`
//! have GPUs.

use std::collections::BTreeMap;
use std::fs::File;

use popmeter_cube::{Anchor, Reader};
use popmeter_metrics::{CallClass, Count, Metric, Paradigm, Requirement};
use popmeter_pop::Selection;
use popmeter_recording::{
    Address, CallTotals, Computation, Frame, Module, Node, Operation, Recording, ThreadRecording, Usage,
};
use popmeter_reduce::{
    Destination, Finished, ProcessInput, ProcessMeasurement, ReductionScope, RunSetup, StartUp, reduce,
};
use popmeter_symbols::NamedFunction;
use popmeter_transport::{Failure, Outcome, SimulatedTransport, Simulation, Transport, TransportFuture, simulate};

mod devices;
mod hybrid_run;

/// One second in nanoseconds.
const SECOND: u64 = 1_000_000_000;
static INIT: Operation = Operation { name: "MPI_Init", class: CallClass::InitExit };
static SEND: Operation = Operation { name: "MPI_Send", class: CallClass::PointToPoint };
static FINALIZE: Operation = Operation { name: "MPI_Finalize", class: CallClass::InitExit };

/// An observer for which the replay takes no time, so that it never reaches its time limit.
struct Unobserved;

impl popmeter_replay::ProgressObserver for Unobserved {
    fn elapsed(&self) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    fn progress(&mut self, _: f64) {}
}

/// Names function 0 `main`, and any other by its module and number, as in `ocean_3`.
fn namer(module: &Module, addresses: &[Address]) -> Vec<Vec<NamedFunction>> {
    let name = |address: &Address| match address.function {
        0 => "main".to_owned(),
        number => format!("{}_{number}", module.file_name()),
    };
    addresses.iter().map(|address| vec![NamedFunction { name: name(address), ..NamedFunction::default() }]).collect()
}

/// The input of rank r. Even ranks run the program `ocean`, and odd ones `air`.
///
/// `main` calls function number r % 7 + 1, which calls `MPI_Send` twice, for 1 s in all. The rank computes for 1 s
/// between the two sends, and then for 1 + r % 4 seconds in `main` before it calls `MPI_Finalize`.
fn process(rank: u32) -> ProcessInput {
    let program = if rank.is_multiple_of(2) { "ocean" } else { "air" };
    let code = |offset, function| Frame::Code(Address { module: 0, offset, function });
    let function = u64::from(rank % 7 + 1);
    let frames = [
        (0, Frame::Root),
        (0, code(1, 0)),
        (1, code(100 + function, function)),
        (2, Frame::Call(&SEND)),
        (0, code(2, 0)),
        (4, Frame::Call(&FINALIZE)),
    ];
    let call = |node, nanos, visits, bytes| {
        let mut counts = [0; Count::COUNT];
        counts[Count::Visits as usize] = visits;
        counts[Count::BytesSent as usize] = bytes;
        CallTotals { node, nanos, counts }
    };
    let master = ThreadRecording {
        calls: vec![call(3, SECOND, 2, u64::from(rank) << 32), call(5, 0, 1, 0)],
        computation: vec![
            Computation { from: 3, to: 3, nanos: SECOND },
            Computation { from: 3, to: 5, nanos: u64::from(1 + rank % 4) * SECOND },
        ],
        ..ThreadRecording::default()
    };
    let recording = Recording {
        nodes: frames.map(|(parent, frame)| Node { parent, frame }).into(),
        modules: vec![Module { path: format!("/{program}").into(), ..Module::default() }],
        threads: vec![master],
        ..Recording::default()
    };
    let start_up = StartUp { computation: SECOND, call: &INIT, in_call: 3 * SECOND, overhead: 0 };
    let measurement = ProcessMeasurement {
        recording,
        start_up: Some(start_up),
        closing_call: Some(5),
        has_io: true,
        ..ProcessMeasurement::default()
    };
    ProcessInput {
        host: format!("node{}", rank % 3),
        program: program.into(),
        measurement: Ok(measurement),
        notes: vec![],
    }
}

/// A reduction that has ended.
struct SimulatedRun {
    /// The destination of the files.
    scratch: tempfile::TempDir,
    /// What rank 0 has returned.
    result: Outcome<Finished>,
    /// The length of the longest chain of messages that each had to wait for the one before.
    rounds: u32,
    /// The size of the largest message, in bytes.
    largest_message: usize,
}

/// Reduces `size` ranks without a replay. `seed` selects the order in which the simulator runs them, and `wrap` can put
/// a faulty transport around each rank's own.
fn run_over<T: Transport>(
    size: u32,
    seed: u64,
    wrap: impl Fn(SimulatedTransport) -> T,
    process: impl Fn(u32) -> ProcessInput,
) -> SimulatedRun {
    let scratch = tempfile::tempdir().unwrap();
    let destination = Destination::new(Some(scratch.path()));
    let Simulation { results, rounds, largest_message } = simulate(size, seed, async |link| {
        let process = process(link.rank());
        reduce(&wrap(link), &process, None, ReductionScope::World, namer, &destination).await
    });
    assert!(results.iter().all(Option::is_some), "every rank finishes");
    SimulatedRun { scratch, result: results.into_iter().next().flatten().flatten().unwrap(), rounds, largest_message }
}

fn run(size: u32, seed: u64, process: impl Fn(u32) -> ProcessInput) -> SimulatedRun {
    run_over(size, seed, |link| link, process)
}

impl SimulatedRun {
    fn finished(&self) -> &Finished {
        self.result.as_ref().unwrap()
    }

    fn file(&self) -> File {
        File::open(self.finished().files.as_ref().unwrap().join("profile.cubex")).unwrap()
    }

    /// Reads the profile back. Returns its definitions, and the non-zero values of `metric` by rank and call path.
    fn values(&self, metric: &str) -> (Anchor, BTreeMap<(u32, String), f64>) {
        let (anchor, mut reader) = Reader::open(self.file()).unwrap();
        let mut values = BTreeMap::new();
        let collect = |cnode, row: &popmeter_cube::Row| {
            let path: Vec<_> = anchor.path(cnode)[1..].iter().map(|&cnode| &*anchor.region_of(cnode).name).collect();
            for (location, value) in anchor.locations.iter().zip(row.reals()).filter(|&(_, value)| value != 0.0) {
                values.insert((anchor.groups[location.group].rank, path.join("/")), value);
            }
        };
        reader.rows(&anchor, anchor.metric(metric).unwrap(), collect).unwrap();
        (anchor, values)
    }
}

/// The seconds, by rank and call path, that the profile must have for the given ranks of [`process`].
fn expected_time(ranks: impl Iterator<Item = u32>) -> BTreeMap<(u32, String), f64> {
    let of_rank = |rank: u32| {
        let function = format!("main/{}_{}", if rank.is_multiple_of(2) { "ocean" } else { "air" }, rank % 7 + 1);
        let times = [
            ("[start-up]/[unsampled computation]".to_owned(), 1),
            ("[start-up]/MPI_Init".to_owned(), 3),
            (format!("{function}/MPI_Send"), 1),
            (format!("{function}/[unsampled computation]"), 1),
            ("main/[unsampled computation]".to_owned(), 1 + rank % 4),
            ("main/MPI_Finalize".to_owned(), 3 - rank % 4),
        ];
        times.into_iter().filter(|&(_, time)| time > 0).map(move |(path, time)| ((rank, path), f64::from(time)))
    };
    ranks.flat_map(of_rank).collect()
}

#[test]
fn a_thousand_ranks_with_two_programs_give_every_value_in_its_place() {
    let run = run(1000, 1, process);
    let (anchor, time) = run.values("time");
    assert_eq!(time, expected_time(0..1000));
    assert!(anchor.groups.iter().all(|group| anchor.system[group.node].name == format!("node{}", group.rank % 3)));
    assert_eq!(run.values("bytes").1[&(999, "main/air_6/MPI_Send".into())], (999u64 << 32) as f64);

    let report = &run.finished().report;
    assert_eq!((report.complete, report.ranks, report.runtime), (true, 1000, 6.0));
    assert_eq!((report.standard.load_balance, report.standard.communication), (Some(3.5 / 5.0), Some(5.0 / 6.0)));
    assert_eq!(popmeter_pop::report(run.file(), &Selection::default()).unwrap(), *report);
    assert!(run.largest_message < 100_000, "{} bytes", run.largest_message);
    assert!(run.rounds <= 11 * 10, "{} rounds for eleven passes over ten levels", run.rounds);
}

#[test]
fn only_the_metrics_that_were_measured_are_declared() {
    // These ranks have no threads, samples, counters or replay. They have measured file I/O, though they did none.
    let is_measured = |metric: &Metric| metric.requirements().all(|need| need == Requirement::Paradigm(Paradigm::Io));
    let expected = Vec::from_iter(Metric::ALL.into_iter().filter(is_measured).map(Metric::name));
    let (anchor, _) = run(2, 1, process).values("time");
    assert_eq!(Vec::from_iter(anchor.metrics.iter().map(|metric| &*metric.name)), expected);
}

#[test]
fn kernel_time_is_a_part_of_the_cpu_time_and_is_declared_only_if_all_ranks_have_it() {
    let run = |kernel_seconds: [Option<u64>; 2]| {
        run(2, 1, |rank| {
            let mut process = process(rank);
            let recording = &mut process.measurement.as_mut().unwrap().recording;
            recording.peak_memory = Some(1);
            recording.threads[0].usage = Some(Usage {
                cpu_nanos: 3 * SECOND,
                kernel_nanos: kernel_seconds[rank as usize].map(|seconds| seconds * SECOND),
                core_wait_nanos: Some(0),
                ..Usage::default()
            });
            process
        })
    };
    let by_rank = |run: &SimulatedRun, metric: Metric| Vec::from_iter(run.values(metric.name()).1.into_values());
    // Rank 1's reading exceeds its CPU time, as it can through rounding.
    let both = run([Some(1), Some(4)]);
    assert_eq!([Metric::CpuTime, Metric::KernelTime].map(|metric| by_rank(&both, metric)), [[3.0, 3.0], [1.0, 3.0]]);
    let one = run([Some(1), None]);
    assert_eq!(by_rank(&one, Metric::CpuTime), [3.0, 3.0]);
    assert_eq!(one.values("time").0.metric(Metric::KernelTime.name()), None);
}

#[test]
fn the_set_up_is_that_of_rank_0_with_the_binding_of_the_first_ranks() {
    let run = run(100, 1, |rank| {
        let mut process = process(rank);
        let measurement = process.measurement.as_mut().unwrap();
        measurement.recording.threads[0].usage = Some(Usage { cores: [rank, rank + 1].into(), ..Usage::default() });
        measurement.setup = (rank == 0).then(|| RunSetup {
            command: Some("ocean '<a b>'".into()),
            start: Some(86_400 + 61),
            openmp_runtimes: vec!["libgomp.so.1".into(), "libomp.so.5".into()],
            variables: [("OMP_PLACES", "cores\n"), ("HOME", "/")]
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
            ..RunSetup::default()
        });
        process
    });
    let attributes = run.values("time").0.attributes;
    let line = |(key, value): (&String, _)| Some(format!("{}={value}", key.strip_prefix("popmeter.setup.")?));
    let bindings = (0..8).map(|rank| format!("binding.{rank}={rank}-{}", rank + 1));
    let others = [
        "command=ocean '<a b>'",
        "openmp=libgomp.so.1, libomp.so.5",
        "start=1970-01-02T00:01:01Z",
        "variable.OMP_PLACES=cores\u{fffd}",
    ];
    assert_eq!(
        Vec::from_iter(attributes.iter().filter_map(line)),
        Vec::from_iter(bindings.chain(others.map(String::from)))
    );
}

#[test]
fn message_sizes_are_declared_only_if_all_ranks_have_counted_them() {
    let run = |counting_ranks: u32| {
        run(2, 1, |rank| {
            let mut process = process(rank);
            let recording = &mut process.measurement.as_mut().unwrap().recording;
            recording.has_message_sizes = rank < counting_ranks;
            recording.threads[0].calls[0].counts[Count::MessagesFrom4K as usize] = 2;
            process
        })
    };
    let sends =
        [(0, "main/ocean_1/MPI_Send"), (1, "main/air_2/MPI_Send")].map(|(rank, path)| ((rank, path.into()), 2.0));
    for metric in [Metric::Messages, Metric::MessagesFrom4K] {
        assert_eq!(run(2).values(metric.name()).1, sends.clone().into());
        assert_eq!(run(1).values("time").0.metric(metric.name()), None);
    }
}

#[test]
fn focus_and_whole_are_computed_from_the_file() {
    let run = run(4, 1, process);
    let report = |focus: &[&str], whole| {
        let selection = Selection { focus: focus.iter().map(|&name| name.into()).collect(), whole };
        let report = popmeter_pop::report(run.file(), &selection).unwrap();
        (report.runtime, report.time.useful(), report.standard.load_balance)
    };
    assert_eq!(report(&[], true), (10.0, 18.0, Some(4.5 / 6.0)));
    assert_eq!(report(&["ocean_1", "air_2"], false), (2.0, 2.0, Some(0.5)));
    assert_eq!(report(&["main", "air_2"], false), report(&[], false));
    assert_eq!(report(&["MPI_Init"], false), (3.0, 0.0, None));
}

#[test]
fn a_rank_without_a_measurement_keeps_relaying_and_is_named() {
    for failing in [0, 512, 999] {
        let run = run(1000, failing.into(), |rank| match rank == failing {
            true => ProcessInput { measurement: Err("memory ran out".into()), ..process(rank) },
            false => process(rank),
        });
        assert_eq!(run.values("time").1, expected_time((0..1000).filter(|&rank| rank != failing)));
        let report = &run.finished().report;
        assert_eq!((report.complete, report.standard.parallel), (false, None));
        assert!(report.notes[0].ends_with(&format!("rank {failing}: memory ran out.")), "{:?}", report.notes);
    }
}

#[test]
fn a_rank_that_panics_on_its_own_recording_is_left_out() {
    let run = run(8, 3, |rank| {
        let mut process = process(rank);
        process.measurement.as_mut().unwrap().recording.threads[0].calls[0].node += 99 * u32::from(rank == 4);
        process
    });
    assert_eq!(run.values("time").1, expected_time((0..8).filter(|&rank| rank != 4)));
    assert!(run.finished().report.notes[0].contains("rank 4: internal error"));
}

/// A transport that garbles one of the messages that rank 4 receives.
struct GarblingLink {
    link: SimulatedTransport,
    /// How many messages rank 4 still receives intact before that one.
    countdown: std::cell::Cell<i32>,
}

impl Transport for GarblingLink {
    fn rank(&self) -> u32 {
        self.link.rank()
    }

    fn size(&self) -> u32 {
        self.link.size()
    }

    fn send(&self, to: u32, message: Vec<u8>) -> TransportFuture<'_, ()> {
        Box::pin(async move { self.link.send(to, message).await })
    }

    fn receive(&self, from: u32) -> TransportFuture<'_, Vec<u8>> {
        Box::pin(async move {
            let message = self.link.receive(from).await?;
            let garbled = self.rank() == 4 && !message.is_empty();
            Ok(if garbled && self.countdown.replace(self.countdown.get() - 1) == 0 { vec![9] } else { message })
        })
    }

    fn start_send(&self, to: u32, message: Vec<u8>) -> Outcome<()> {
        self.link.start_send(to, message)
    }

    fn try_receive_any(&self) -> TransportFuture<'_, Option<(u32, Vec<u8>)>> {
        Box::pin(async move { self.link.try_receive_any().await })
    }

    fn receive_any_or_time_out(&self) -> TransportFuture<'_, Option<(u32, Vec<u8>)>> {
        Box::pin(async move { self.link.receive_any_or_time_out().await })
    }
}

#[test]
fn a_fault_at_any_stage_leaves_no_rank_waiting_and_no_file() {
    // Rank 4 has two children and a parent, so it receives three messages in each exchange up and down the tree. The
    // 14 messages reach from the agreement on the job's parameters into the unification of the definitions.
    for nth in 0..14 {
        let run = run_over(8, 5, |link| GarblingLink { link, countdown: nth.into() }, process);
        assert!(matches!(run.result, Err(Failure { rank: 4, .. })), "message {nth}");
        assert_eq!(std::fs::read_dir(&run.scratch).unwrap().count(), 0);
    }
}

/// The stored pieces hold the inputs that [`process`] gives, as the first version of popmeter with pieces wrote them.
/// Never regenerate them: they show that old pieces can still be read.
#[test]
fn pieces_of_format_1_give_the_profile_that_their_ranks_would_have() {
    let scratch = tempfile::tempdir().unwrap();
    let merge = |pieces: &std::path::Path| {
        popmeter_reduce::pieces::merge(pieces, namer, &Destination::new(Some(scratch.path())))
    };
    let stored = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/simulated/format-1.pieces");
    let result = Ok(merge(&stored).unwrap());
    assert_eq!(merge(scratch.path()).err().unwrap(), "there is no piece in it");
    let (anchor, times) = SimulatedRun { scratch, result, rounds: 0, largest_message: 0 }.values("time");
    assert_eq!((times, &*anchor.attributes["popmeter.executable.air"]), (expected_time(0..4), "1,3"));
}
