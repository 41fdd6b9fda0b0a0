//! The replay's work must grow no faster than the run, however much is pending in it.
//!
//! The work is counted in instructions. For that, the test runs this executable again under valgrind.

use std::io::Write;
use std::process::Command;

use popmeter_eventlog::{Budget, Collective, CollectivePattern, Event, SendMode};
use popmeter_replay::Tuning;

use crate::harness::{RankLog, ReplayOptions, WORLD, call, receive, run, send};

/// The variable that makes the test only replay one run. Its value is the run's index in [`RUNS`], and its length.
const RUN_VARIABLE: &str = "REPLAY_GROWTH_RUN";
/// The nanoseconds from one call to the next.
const STEP: u64 = 100;

/// Returns the calls of each thread of one of two ranks, in a run of the given length. A call is a list of events.
type Run = fn(rank: u32, length: u64) -> Vec<Vec<Vec<Event>>>;

const RUNS: [(&str, Run); 5] = [
    ("pending requests", pending_requests),
    ("queued sends", queued_sends),
    ("live communicators", live_communicators),
    ("pending collectives", pending_collectives),
    ("threads that start many sends in one call", many_sends_in_one_call),
];

fn start_send(request: u64, peer: u32, tag: u64) -> Event {
    Event::Send { request: Some(request), comm: WORLD, peer, tag, bytes: 8, mode: SendMode::Standard }
}

fn barrier(request: Option<u64>, comm: u32) -> Event {
    Event::Collective { request, comm, what: Collective::without_data(CollectivePattern::Barrier) }
}

fn complete_all(requests: u64) -> Vec<Event> {
    (1..=requests).map(|request| Event::Completed { request }).collect()
}

/// Each rank posts all receives, half of them with one tag, starts all sends, and completes them all in one call.
fn pending_requests(rank: u32, length: u64) -> Vec<Vec<Vec<Event>>> {
    let (peer, tag) = (1 - rank, |number: u64| number % 2 * number);
    let post =
        |number| Event::Receive { request: Some(number), comm: WORLD, source: Some(peer), tag: Some(tag(number)) };
    let starts =
        (1..=length).map(post).chain((1..=length).map(|number| start_send(length + number, peer, tag(number))));
    vec![starts.map(|event| vec![event]).chain([complete_all(2 * length)]).collect()]
}

/// Each rank sends all its messages, with a tag for each, before it receives any.
fn queued_sends(rank: u32, length: u64) -> Vec<Vec<Vec<Event>>> {
    let events = (0..length).map(|tag| send(1 - rank, tag)).chain((0..length).map(|tag| receive(1 - rank, tag)));
    vec![events.map(|event| vec![event]).collect()]
}

fn live_communicators(rank: u32, length: u64) -> Vec<Vec<Vec<Event>>> {
    let create = |comm| Event::Communicator { comm, id: 100 + u64::from(comm), rank, size: 2, side: 0 };
    let numbers = 1..=length as u32;
    vec![numbers.clone().map(create).chain(numbers.map(|comm| barrier(None, comm))).map(|event| vec![event]).collect()]
}

fn pending_collectives(_: u32, length: u64) -> Vec<Vec<Vec<Event>>> {
    vec![(1..=length).map(|request| vec![barrier(Some(request), WORLD)]).chain([complete_all(length)]).collect()]
}

/// Both threads of rank 0 are in their call at the same time, so the replay looks for channels that both use.
fn many_sends_in_one_call(rank: u32, length: u64) -> Vec<Vec<Vec<Event>>> {
    let tags = |thread: u64| 4 * length * thread..4 * length * (thread + 1);
    match rank {
        0 => (0..2).map(|thread| vec![tags(thread).map(|tag| send(1, tag)).collect()]).collect(),
        _ => vec![vec![tags(0).chain(tags(1)).map(|tag| receive(0, tag)).collect()]],
    }
}

/// Replays a run in short chunks, which makes any work that a chunk does on all pending operations stand out.
fn replay_run(calls_of: Run, length: u64) {
    let rank_log = |rank| {
        let threads = calls_of(rank, length).into_iter().map(|calls| {
            calls.into_iter().zip(1..).flat_map(|(events, step)| call(4, step * STEP, step * STEP + STEP / 2, events))
        });
        let budget = Budget { memory: 1 << 30, ..Budget::default() };
        RankLog::stored(budget, [rank, 2], (2 * length + 2) * STEP, threads)
    };
    let tuning = Tuning { chunk_steps: 24, ..Tuning::default() };
    let summary = &run(vec![rank_log(0), rank_log(1)], ReplayOptions { tuning, ..ReplayOptions::default() })[0].summary;
    assert_eq!((summary.quality, &summary.sample, &summary.no_path), (Default::default(), &None, &None));
}

/// The instructions that this executable takes to replay one of the [`RUNS`].
fn instructions(run: usize, length: u64) -> f64 {
    let counts = tempfile::NamedTempFile::new().unwrap();
    let output = Command::new("valgrind")
        .args(["--tool=cachegrind", "--cache-sim=no", &format!("--cachegrind-out-file={}", counts.path().display())])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "growth::ten_times_the_pending_operations_take_ten_times_the_instructions"])
        .env(RUN_VARIABLE, format!("{run} {length}"))
        .output()
        .unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    let counts = std::fs::read_to_string(counts).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("summary:")).unwrap().trim().parse().unwrap()
}

#[test]
fn ten_times_the_pending_operations_take_ten_times_the_instructions() {
    if let Ok(chosen) = std::env::var(RUN_VARIABLE) {
        let (run, length) = chosen.split_once(' ').unwrap();
        return replay_run(RUNS[run.parse::<usize>().unwrap()].1, length.parse().unwrap());
    }
    if Command::new("valgrind").arg("--version").output().is_err() {
        // The test harness would capture `eprintln!`.
        return std::io::stderr().write_all(b"SKIPPED: the replay's growth: valgrind is not installed\n").unwrap();
    }
    let start_up = instructions(0, 1);
    let growths = std::array::from_fn::<_, { RUNS.len() }, _>(|run| {
        let [short, long] = [400, 4000].map(|length| instructions(run, length) - start_up);
        (RUNS[run].0, long / short)
    });
    println!("{growths:.2?}");
    // Sorting and searching add a logarithm.
    assert!(growths.iter().all(|&(_, growth)| growth < 12.0));
}
