//! Writes logs from lists of events, and replays them on the simulator.
//!
//! A tick is one nanosecond. A call at node `n` has the activity `n`, and the computation before it has `100 + n`.

use std::cell::RefCell;
use std::time::Duration;

use popmeter_eventlog::{Budget, Event, MadeUpLog, RecordedLog, SendMode};
use popmeter_replay::{
    Activity, CallKind, CallTime, Findings, ProgressObserver, ReplayInput, ReplayedLog, Timebase, Tuning, replay,
};
use popmeter_transport::{Outcome, SimulatedTransport, Transport, simulate};

/// The node that stands for `MPI_Test`. Node 0 is the root, and most others are plain MPI calls.
pub const TEST: u32 = 1;
/// The node that stands for a one-sided access.
pub const TRANSFER: u32 = 2;
/// The node of the closing call.
pub const FINALIZE: u32 = 3;
/// The number of nodes that are MPI calls. The next three are those of a parallel region.
pub const NODES: u32 = 12;
pub const PARALLEL: u32 = NODES;
pub const BODY: u32 = NODES + 1;
pub const TEAM_BARRIER: u32 = NODES + 2;
/// The log's number for `MPI_COMM_WORLD`.
pub const WORLD: u32 = 0;
/// The size in bytes from which a send waits for its receive on the ideal network.
pub const RENDEZVOUS: u64 = 1000;

pub fn computation_before(node: u32) -> u64 {
    u64::from(100 + node)
}

/// The events of one call, which does what `does` says.
pub fn call(node: u32, enter: u64, leave: u64, does: impl IntoIterator<Item = Event>) -> impl Iterator<Item = Event> {
    [Event::Call { node, enter, leave }].into_iter().chain(does)
}

pub fn send(peer: u32, tag: u64) -> Event {
    Event::Send { request: None, comm: WORLD, peer, tag, bytes: 8, mode: SendMode::Standard }
}

pub fn receive(source: u32, tag: u64) -> Event {
    Event::Receive { request: None, comm: WORLD, source: Some(source), tag: Some(tag) }
}

/// The call at the time `start` that defines `MPI_COMM_WORLD`.
pub fn define_world(rank: u32, size: u32, start: u64) -> impl Iterator<Item = Event> {
    call(0, start, start, [Event::Communicator { comm: WORLD, id: 77, rank, size, side: 0 }])
}

/// One rank's input to a replay.
pub struct RankLog {
    pub log: RecordedLog,
    /// The times at which the run starts, and at which the rank enters `MPI_Finalize`.
    pub start: u64,
    pub end: u64,
    pub timebase: Timebase,
    pub clock_domain: u64,
    pub call_times: Vec<CallTime>,
    pub workers: u32,
}

impl RankLog {
    /// Keeps the log in memory, with a budget that makes its blocks small, so that short tests cross their boundaries.
    pub fn new(rank: u32, size: u32, end: u64, events: impl IntoIterator<Item = Event>) -> Self {
        Self::stored(Budget { memory: 2 << 20, ..Budget::default() }, [rank, size], end, [events])
    }

    /// Writes a log that defines `MPI_COMM_WORLD` at time 0, and then has the events of each of the `threads`.
    pub fn stored(
        budget: Budget,
        [rank, size]: [u32; 2],
        end: u64,
        threads: impl IntoIterator<Item = impl IntoIterator<Item = Event>>,
    ) -> Self {
        let mut log = MadeUpLog::new(budget, 0, |ticks| ticks);
        log.add(0, define_world(rank, size, 0));
        for (thread, events) in threads.into_iter().enumerate() {
            log.add(thread, events);
        }
        let timebase = Timebase::through([0, 0], [end, end]);
        Self { log: log.close(end), start: 0, end, timebase, clock_domain: 0, call_times: Vec::new(), workers: 0 }
    }
}

/// A fake clock for the time limit, which advances by `step` whenever the replay reports progress.
#[derive(Clone, Copy, Default)]
pub struct Stopwatch {
    pub now: Duration,
    pub step: Duration,
}

impl ProgressObserver for Stopwatch {
    fn elapsed(&self) -> Duration {
        self.now
    }

    fn progress(&mut self, share: f64) {
        assert!((0.0..=1.0).contains(&share));
        self.now += self.step;
    }
}

#[derive(Clone, Copy, Default)]
pub struct ReplayOptions {
    /// Decides the order in which the simulator runs the ranks.
    pub seed: u64,
    pub tuning: Tuning,
    pub stopwatch: Stopwatch,
}

/// Replays a run, and returns each rank's findings or failure.
pub fn attempt(ranks: Vec<RankLog>, options: ReplayOptions) -> Vec<Outcome<Findings>> {
    replay_and(ranks, options, async |_, findings, _| Ok(findings))
}

/// Replays a run, and then calls `then` on each rank.
pub fn replay_and<T>(
    ranks: Vec<RankLog>,
    ReplayOptions { seed, tuning, stopwatch }: ReplayOptions,
    then: impl AsyncFn(&SimulatedTransport, Findings, ReplayedLog) -> Outcome<T>,
) -> Vec<Outcome<T>> {
    let ranks: Vec<_> = ranks.into_iter().map(|rank| RefCell::new(Some(rank))).collect();
    let run = simulate(ranks.len() as u32, seed, async |transport| {
        let RankLog { log, start, end, timebase, clock_domain, call_times, workers } =
            ranks[transport.rank() as usize].take().unwrap();
        let mut kinds = vec![CallKind::Mpi; NODES as usize];
        kinds[TEST as usize] = CallKind::Test;
        kinds[TRANSFER as usize] = CallKind::RmaAccess;
        kinds[0] = CallKind::Body;
        kinds.extend([CallKind::Management, CallKind::Body, CallKind::OutsideMpi]);
        let input = ReplayInput {
            location_ids: log.log.threads.iter().map(|thread| thread.location_id).collect(),
            log,
            timebase,
            clock_domain,
            clock_uncertainty: 2000,
            call_times,
            start,
            end,
            last_node: FINALIZE,
            last_polls: (0, 0),
            kinds,
            identify: &mut |activity| match activity {
                Activity::Call(node) => node.into(),
                Activity::Computation { to, .. } => computation_before(to),
            },
            workers,
            time_for_other_work: Duration::ZERO,
            rendezvous: RENDEZVOUS,
            time_limit: Some(Duration::from_secs(1000)),
            tuning,
        };
        let (findings, log) = replay(&transport, input, &mut { stopwatch }).await?;
        then(&transport, findings, log).await
    });
    run.results.into_iter().map(|result| result.expect("no rank is left waiting")).collect()
}

/// Replays a run that must not fail.
pub fn run(ranks: Vec<RankLog>, options: ReplayOptions) -> Vec<Findings> {
    attempt(ranks, options).into_iter().map(Result::unwrap).collect()
}
