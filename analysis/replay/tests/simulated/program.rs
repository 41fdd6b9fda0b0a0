//! Runs a made-up MPI program on a made-up network, and logs it.
//!
//! The caller goes through the ranks' calls in an order in which each send comes before its receive completes.

use std::collections::BTreeMap;

use popmeter_eventlog::{Budget, Collective, CollectivePattern, Event, MadeUpLog, RequestId, SendMode, TeamEvent};
use popmeter_replay::{CallTime, Timebase};

use crate::harness::{BODY, PARALLEL, RankLog, TEAM_BARRIER, WORLD, call, define_world};

pub const SEND: u32 = 4;
pub const RECEIVE: u32 = 5;
const START_SEND: u32 = 6;
const START_RECEIVE: u32 = 7;
const WAIT: u32 = 8;
const ALLREDUCE: u32 = 9;

/// The true time at which a run starts.
const START: u64 = 1 << 36;
/// The nanoseconds that a call takes if it need not wait.
const CALL_NANOS: u64 = 300;

/// By how many nanoseconds a host's clock is ahead, so many nanoseconds after the start.
pub type ClockError = fn(host: u32, elapsed: u64) -> i64;

/// How a run is recorded.
#[derive(Clone, Copy)]
pub struct Recording {
    pub memory: u64,
    /// Shifts the system clocks of all ranks, which changes the windows that they keep.
    pub seed: u64,
    /// With these, each two ranks are on a host of their own. They are the errors of its ticks and of its system clock.
    pub clock_errors: Option<[ClockError; 2]>,
}

impl Recording {
    pub const WHOLE: Self = Self { memory: 1 << 28, seed: 0, clock_errors: None };
}

struct Process {
    /// The true time of the master.
    now: u64,
    log: MadeUpLog<Box<dyn Fn(u64) -> u64>>,
    /// The nanoseconds in MPI calls and their number, by their node and by whether they are in a parallel region.
    mpi_nanos: BTreeMap<(u32, bool), [u64; 2]>,
    last_request: RequestId,
    is_in_region: bool,
    workers: u32,
}

/// A request: the event that completes it, and the earliest time at which that can happen.
pub type Request = (Event, u64);

pub struct Program {
    processes: Vec<Process>,
    tick_error: ClockError,
    has_hosts: bool,
    pub random: fastrand::Rng,
    /// The nanoseconds that a message takes.
    pub latency: u64,
}

impl Program {
    pub fn new(size: u32, Recording { memory, seed, clock_errors }: Recording) -> Self {
        let [tick_error, system_error] = clock_errors.unwrap_or([|_, _| 0; 2]);
        let process = |rank: u32| {
            // The errors change so slowly that those at the tick will do for those at the true time.
            let system_clock = move |ticks: u64| {
                let elapsed = ticks.saturating_sub(START);
                (ticks + (seed << 52) / 7)
                    .saturating_add_signed(system_error(rank / 2, elapsed) - tick_error(rank / 2, elapsed))
            };
            let budget = Budget { memory, ..Budget::default() };
            let mut log = MadeUpLog::new(budget, START, Box::new(system_clock) as Box<dyn Fn(u64) -> u64>);
            log.add(0, define_world(rank, size, START));
            Process { now: START, log, mpi_nanos: BTreeMap::new(), last_request: 0, is_in_region: false, workers: 0 }
        };
        let (processes, random) = ((0..size).map(process).collect(), fastrand::Rng::with_seed(1));
        Self { processes, tick_error, has_hosts: clock_errors.is_some(), random, latency: 2000 }
    }

    pub fn ranks(&self) -> std::ops::Range<u32> {
        0..self.processes.len() as u32
    }

    fn ticks(&self, rank: u32, time: u64) -> u64 {
        time.saturating_add_signed((self.tick_error)(rank / 2, time - START))
    }

    fn log(&mut self, rank: u32, thread: usize, node: u32, times: [u64; 2], events: impl IntoIterator<Item = Event>) {
        let [enter, leave] = times.map(|time| self.ticks(rank, time));
        self.processes[rank as usize].log.add(thread, call(node, enter, leave, events));
    }

    pub fn now(&self, rank: u32) -> u64 {
        self.processes[rank as usize].now
    }

    /// A random time within a quarter of `mean`.
    pub fn about(&mut self, mean: u64) -> u64 {
        self.random.u64(mean - mean / 4..=mean + mean / 4)
    }

    pub fn compute(&mut self, rank: u32, mean: u64) {
        self.processes[rank as usize].now += self.about(mean);
    }

    /// Makes an MPI call that cannot return before the time `ready`.
    pub fn call(&mut self, rank: u32, node: u32, ready: u64, events: impl IntoIterator<Item = Event>) {
        let enter = self.now(rank) + 50;
        let leave = ready.max(enter + CALL_NANOS);
        self.log(rank, 0, node, [enter, leave], events);
        let process = &mut self.processes[rank as usize];
        let [nanos, calls] = process.mpi_nanos.entry((node, process.is_in_region)).or_default();
        (*nanos, *calls) = (*nanos + leave - enter, *calls + 1);
        process.now = leave;
    }

    fn new_request(&mut self, rank: u32) -> RequestId {
        self.processes[rank as usize].last_request += 2;
        self.processes[rank as usize].last_request
    }

    /// The time at which a message arrives that `rank` sends in its next call.
    fn arrival(&mut self, rank: u32) -> u64 {
        self.now(rank) + 50 + self.about(self.latency)
    }

    /// Sends a message, and returns the time at which it arrives.
    pub fn send(&mut self, rank: u32, peer: u32, tag: u64) -> u64 {
        let arrival = self.arrival(rank);
        self.call(rank, SEND, 0, [crate::harness::send(peer, tag)]);
        arrival
    }

    pub fn receive(&mut self, rank: u32, source: u32, tag: u64, arrival: u64) {
        self.call(rank, RECEIVE, arrival, [crate::harness::receive(source, tag)]);
    }

    /// Starts a send. Returns its request, and the time at which the message arrives.
    pub fn start_send(&mut self, rank: u32, peer: u32, tag: u64) -> (Request, u64) {
        let (request, arrival) = (self.new_request(rank), self.arrival(rank));
        let send = Event::Send { request: Some(request), comm: WORLD, peer, tag, bytes: 800, mode: SendMode::Standard };
        self.call(rank, START_SEND, 0, [send]);
        ((Event::Completed { request }, 0), arrival)
    }

    pub fn start_receive(&mut self, rank: u32, source: Option<u32>, tag: u64) -> RequestId {
        let request = self.new_request(rank);
        self.call(
            rank,
            START_RECEIVE,
            0,
            [Event::Receive { request: Some(request), comm: WORLD, source, tag: Some(tag) }],
        );
        request
    }

    pub fn wait(&mut self, rank: u32, requests: &[Request]) {
        let ready = requests.iter().map(|&(_, ready)| ready).max().unwrap_or(0);
        self.call(rank, WAIT, ready, requests.iter().map(|&(event, _)| event));
    }

    /// Lets all ranks make a collective call in which each depends on all others.
    pub fn collective(&mut self, node: u32, events: impl Fn(u32) -> Vec<Event>) {
        let last = self.ranks().map(|rank| self.now(rank)).max().unwrap();
        for rank in self.ranks() {
            let ready = last + 50 + self.about(2 * self.latency);
            self.call(rank, node, ready, events(rank));
        }
    }

    pub fn allreduce(&mut self, comm: u32) {
        let what = Collective { sends: true, receives: true, ..Collective::without_data(CollectivePattern::AllToAll) };
        self.collective(ALLREDUCE, |_| vec![Event::Collective { request: None, comm, what }]);
    }

    fn team_event(&mut self, rank: u32, thread: usize, node: u32, times: [u64; 2], event: TeamEvent) {
        self.log(rank, thread, node, times, [Event::Team(event)]);
    }

    /// Starts a parallel region of two threads.
    pub fn fork(&mut self, rank: u32) {
        let now = self.now(rank);
        self.team_event(rank, 0, PARALLEL, [now; 2], TeamEvent::Fork { team: 0, barrier: TEAM_BARRIER });
        for thread in 0..2 {
            self.team_event(
                rank,
                thread,
                BODY,
                [now + 200; 2],
                TeamEvent::Begin { team: 0, location_id: thread as u32 },
            );
        }
        let process = &mut self.processes[rank as usize];
        (process.now, process.is_in_region, process.workers) = (now + 200, true, 1);
    }

    /// Lets both threads compute for about so long, and then meet at a barrier, which may be that of the region's end.
    pub fn compute_in_team(&mut self, rank: u32, means: [u64; 2], ends_region: bool) {
        let arrivals = means.map(|mean| self.now(rank) + self.about(mean));
        let all_leave = arrivals[0].max(arrivals[1]) + 200;
        for (thread, arrival) in arrivals.into_iter().enumerate() {
            match ends_region {
                true => self.team_event(rank, thread, BODY, [arrival; 2], TeamEvent::Arrive),
                false => self.team_event(rank, thread, TEAM_BARRIER, [arrival, all_leave], TeamEvent::Barrier),
            }
        }
        if ends_region {
            self.team_event(rank, 0, PARALLEL, [all_leave; 2], TeamEvent::Join);
        }
        let process = &mut self.processes[rank as usize];
        (process.now, process.is_in_region) = (all_leave, !ends_region);
    }

    pub fn finish(self) -> Vec<RankLog> {
        let last = self.ranks().map(|rank| self.now(rank)).max().unwrap() + 1000;
        let ticks =
            Vec::from_iter(self.ranks().map(|rank| [self.now(rank) + 100, last].map(|time| self.ticks(rank, time))));
        let of_rank = |((process, [end, last_tick]), rank): ((Process, [u64; 2]), u32)| {
            let time = |((node, is_in_parallel_region), [nanos, calls]): ((u32, bool), [u64; 2])| CallTime {
                node,
                location: 0,
                nanos,
                calls,
                function: node.into(),
                is_in_parallel_region,
            };
            // As in a real run, each host's clock is known exactly at the start and at the end.
            let timebase = Timebase::through([START; 2], [last_tick, last]);
            RankLog {
                log: process.log.close(last_tick),
                start: START,
                end: timebase.time(end),
                timebase,
                clock_domain: if self.has_hosts { (rank / 2).into() } else { 0 },
                call_times: process.mpi_nanos.into_iter().map(time).collect(),
                workers: process.workers,
            }
        };
        self.processes.into_iter().zip(ticks).zip(0..).map(of_rank).collect()
    }
}
