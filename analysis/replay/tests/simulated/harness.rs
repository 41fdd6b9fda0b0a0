//! Writes logs from scripts, and replays them. Ticks are nanoseconds, and node `n` is activity `n`.

use std::cell::RefCell;
use std::time::Duration;

use popmeter_eventlog::{Budget, Event, Log, SendMode, Store, ThreadLog};
use popmeter_replay::{Activity, CallKind, Findings, Input, Observer, Timebase, Tuning, replay};
use popmeter_transport::{Outcome, Transport, simulate};

/// All other nodes are plain MPI calls.
pub const TEST: u32 = 1;
pub const TRANSFER: u32 = 2;
pub const FINALIZE: u32 = 3;
pub const NODES: u32 = 12;
pub const WORLD: u32 = 0;
pub const RENDEZVOUS: u64 = 1000;

pub fn computation_before(node: u32) -> u64 {
    u64::from(100 + node)
}

pub fn call(node: u32, enter: u64, leave: u64, does: impl IntoIterator<Item = Event>) -> impl Iterator<Item = Event> {
    [Event::Call { node, enter, leave }].into_iter().chain(does)
}

pub fn send(peer: u32, tag: u64) -> Event {
    Event::Send { request: None, circle: WORLD, peer, tag, bytes: 8, mode: SendMode::Standard }
}

pub fn receive(source: u32, tag: u64) -> Event {
    Event::Receive { request: None, circle: WORLD, source: Some(source), tag: Some(tag) }
}

pub struct Rank {
    pub log: Log,
    /// Its entry into `MPI_Finalize`.
    pub end: u64,
}

impl Rank {
    pub fn new(rank: u32, size: u32, end: u64, events: impl IntoIterator<Item = Event>) -> Self {
        Self::stored(Budget { memory: u64::MAX / 2, ..Budget::default() }, 50, [rank, size], end, events)
    }

    pub fn stored(
        budget: Budget,
        block_size: usize,
        [rank, size]: [u32; 2],
        end: u64,
        events: impl IntoIterator<Item = Event>,
    ) -> Self {
        let start = call(FINALIZE, 0, 0, [Event::Circle { circle: WORLD, id: 77, rank, size, side: 0 }]);
        let mut store = Store::new(budget);
        let threads = vec![ThreadLog::of(0, start.chain(events), block_size, &mut store).unwrap()];
        Self { log: Log { store, threads, stopped: None }, end }
    }
}

/// Each look at it finds that `step` more has passed.
#[derive(Clone, Copy, Default)]
pub struct Stopwatch {
    pub now: Duration,
    pub step: Duration,
}

impl Observer for Stopwatch {
    fn elapsed(&self) -> Duration {
        self.now
    }

    fn progress(&mut self, share: f64) {
        assert!((0.0..=1.0).contains(&share));
        self.now += self.step;
    }
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub seed: u64,
    pub tuning: Tuning,
    pub stopwatch: Stopwatch,
}

pub fn attempt(ranks: Vec<Rank>, Options { seed, tuning, stopwatch }: Options) -> Vec<Outcome<Findings>> {
    let ranks: Vec<_> = ranks.into_iter().map(|rank| RefCell::new(Some(rank))).collect();
    let run = simulate(ranks.len() as u32, seed, async |link| {
        let Rank { log, end } = ranks[link.rank() as usize].take().unwrap();
        let mut kinds = vec![CallKind::Mpi; NODES as usize];
        (kinds[TEST as usize], kinds[TRANSFER as usize]) = (CallKind::Test, CallKind::Transfer);
        let input = Input {
            slots: log.threads.iter().map(|thread| thread.slot).collect(),
            log,
            timebase: Timebase::through([0, 0], [1, 1]),
            start: 0,
            end,
            last_node: FINALIZE,
            last_polls: (0, 0),
            kinds,
            identify: &mut |activity| match activity {
                Activity::Call(node) => node.into(),
                Activity::Computation { to, .. } => computation_before(to),
            },
            workers: 0,
            rendezvous: RENDEZVOUS,
            time_limit: Some(Duration::from_secs(1000)),
            tuning,
        };
        replay(&link, input, &mut { stopwatch }).await
    });
    run.results.into_iter().map(|result| result.expect("no rank is left waiting")).collect()
}

pub fn run(ranks: Vec<Rank>, options: Options) -> Vec<Findings> {
    attempt(ranks, options).into_iter().map(Result::unwrap).collect()
}
