//! Made-up applications that are hard to estimate from windows, each in another way.

use popmeter_eventlog::{Collective, CollectivePattern, Event};

use crate::harness::{RankLog, WORLD};
use crate::program::{Program, Recording};

#[derive(Clone, Copy)]
pub struct Application {
    pub name: &'static str,
    pub ranks: u32,
    /// Runs a program whose busiest rank logs about so many calls.
    pub body: fn(&mut Program, calls: u64),
}

impl Application {
    pub fn record(self, calls: u64, recording: Recording) -> Vec<RankLog> {
        let mut program = Program::new(self.ranks, recording);
        (self.body)(&mut program, calls);
        program.finish()
    }
}

pub const HALO: Application = Application { name: "halo exchange", ranks: 4, body: halo };
pub const UNEQUAL_RATES: Application = Application { name: "unequal call rates", ranks: 4, body: unequal_rates };
pub const ALL: [Application; 10] = [
    HALO,
    Application { name: "wavefront", ranks: 6, body: wavefront },
    Application { name: "master with wildcards", ranks: 4, body: master_and_workers },
    Application { name: "phases", ranks: 4, body: phases },
    Application { name: "new tags", ranks: 3, body: new_tags },
    Application { name: "many recurring tags", ranks: 2, body: recurring_tags },
    UNEQUAL_RATES,
    Application { name: "hybrid", ranks: 3, body: hybrid },
    Application { name: "one long parallel region", ranks: 2, body: one_region },
    Application { name: "new communicators", ranks: 3, body: new_communicators },
];

/// Each rank exchanges messages with both its neighbours in a ring, in five calls for each of the `tags`.
pub fn exchange(program: &mut Program, tags: std::ops::Range<u64>) {
    let size = program.ranks().end;
    let mut requests = vec![Vec::new(); size as usize];
    for step in [1, size - 1] {
        for tag in tags.clone() {
            let post = |rank| program.start_receive(rank, Some((rank + size - step) % size), tag);
            let posted = Vec::from_iter((0..size).map(post));
            for rank in program.ranks() {
                let peer = (rank + step) % size;
                let (send, arrival) = program.start_send(rank, peer, tag);
                requests[rank as usize].push(send);
                requests[peer as usize].push((Event::Completed { request: posted[peer as usize] }, arrival));
            }
        }
    }
    for rank in program.ranks() {
        program.wait(rank, &requests[rank as usize]);
    }
}

/// One time step, in which each rank computes for about as long as `work` says.
pub fn halo_step(program: &mut Program, step: u64, work: impl Fn(u32) -> u64) {
    for rank in program.ranks() {
        program.compute(rank, work(rank));
    }
    exchange(program, 0..1);
    if step.is_multiple_of(10) {
        program.allreduce(WORLD);
    }
}

fn halo(program: &mut Program, calls: u64) {
    for step in 0..calls / 5 {
        halo_step(program, step, |rank| 10_000 + 1000 * u64::from(rank));
    }
}

/// Sweeps of eight planes pass through the ranks, in one direction and then in the other.
fn wavefront(program: &mut Program, calls: u64) {
    let mut order = Vec::from_iter(program.ranks());
    for _ in 0..calls / 16 {
        for _ in 0..8 {
            let mut arrival = 0;
            for (place, &rank) in order.iter().enumerate() {
                if place > 0 {
                    program.receive(rank, order[place - 1], 1, arrival);
                }
                program.compute(rank, 5000);
                if let Some(&next) = order.get(place + 1) {
                    arrival = program.send(rank, next, 1);
                }
            }
        }
        order.reverse();
    }
}

/// Rank 0 gives each worker a new task when it has the result of the last, which it receives from any source.
fn master_and_workers(program: &mut Program, calls: u64) {
    let mut results = Vec::from_iter(program.ranks().skip(1).map(|worker| (program.send(worker, 0, 2), worker)));
    for task in 0..calls / 3 {
        results.sort_by(|a, b| b.cmp(a));
        let (arrival, worker) = results.pop().unwrap();
        let request = program.start_receive(0, None, 2);
        program.wait(0, &[(Event::WildcardCompleted { request, source: worker, tag: 2 }, arrival)]);
        program.compute(0, 3000);
        let arrival = program.send(0, worker, 3);
        program.receive(worker, 0, 3, arrival);
        program.compute(worker, if task.is_multiple_of(7) { 40_000 } else { 8000 });
        results.push((program.send(worker, 0, 2), worker));
    }
    for (arrival, worker) in results {
        program.receive(0, worker, 2, arrival);
    }
}

/// The same calls go through a balanced start, a slow network, a long imbalance, and steps that are 20 times as long.
fn phases(program: &mut Program, calls: u64) {
    let steps = calls / 5;
    for step in 0..steps {
        let (latency, work, imbalance) = match 100 * step / steps {
            0..10 => (1000, 20_000, 0),
            10..50 => (20_000, 5000, 0),
            50..98 => (2000, 5000, 10_000),
            _ => (2000, 400_000, 0),
        };
        program.latency = latency;
        halo_step(program, step, |rank| work + if rank == 1 { imbalance } else { 0 });
    }
}

fn new_tags(program: &mut Program, calls: u64) {
    for step in 0..calls / 5 {
        for rank in program.ranks() {
            program.compute(rank, if (step / 3 + u64::from(rank)).is_multiple_of(3) { 15_000 } else { 8000 });
        }
        exchange(program, step..step + 1);
    }
}

/// More tags are under way at once than the log has groups of tags.
fn recurring_tags(program: &mut Program, calls: u64) {
    for step in 0..calls / 70 {
        program.compute(step as u32 % 2, 20_000);
        let [from, to] = [step as u32 % 2, (step as u32 + 1) % 2];
        let arrivals = Vec::from_iter((0..70).map(|tag| program.send(from, to, tag)));
        for (tag, arrival) in arrivals.into_iter().enumerate().rev() {
            program.receive(to, from, tag as u64, arrival);
        }
    }
}

/// Ranks 0 and 1 make a hundred times the calls of the other two.
fn unequal_rates(program: &mut Program, calls: u64) {
    for _ in 0..calls / 200 {
        for rank in (0..200).map(|turn| turn % 2) {
            program.compute(rank, 1500);
            let arrival = program.send(rank, 1 - rank, 0);
            program.receive(1 - rank, rank, 0, arrival);
        }
        program.compute(2, 500_000);
        let arrival = program.send(2, 3, 0);
        program.receive(3, 2, 0, arrival);
        program.compute(3, 150_000);
        program.allreduce(WORLD);
    }
}

fn hybrid(program: &mut Program, calls: u64) {
    for step in 0..calls / 14 {
        for rank in program.ranks() {
            program.fork(rank);
            program.compute_in_team(rank, [6000, 9000], false);
            program.compute_in_team(rank, [4000 + 2000 * u64::from(rank), 3000], true);
        }
        halo_step(program, step, |_| 2000);
    }
}

fn one_region(program: &mut Program, calls: u64) {
    for rank in program.ranks() {
        program.fork(rank);
    }
    for _ in 0..calls / 7 {
        for rank in program.ranks() {
            program.compute_in_team(rank, [6000, 7000 + 3000 * u64::from(rank)], false);
        }
        exchange(program, 0..1);
    }
    for rank in program.ranks() {
        program.compute_in_team(rank, [1000; 2], true);
    }
}

/// Each step makes a communicator, which gets the number of the one before it.
fn new_communicators(program: &mut Program, calls: u64) {
    let (size, what) = (program.ranks().end, Collective::without_data(CollectivePattern::NewCommunicator));
    for step in 0..calls / 6 {
        let define = |rank| Event::Communicator { comm: 1, id: 1000 + step, rank, size, side: 0 };
        program.collective(10, |rank| vec![Event::Collective { request: None, comm: WORLD, what }, define(rank)]);
        for from in [0, 0, 1] {
            program.compute(from, 6000);
            let arrival = program.now(from) + 2000;
            let mode = popmeter_eventlog::SendMode::Standard;
            program.call(from, 4, 0, [Event::Send { request: None, comm: 1, peer: 2, tag: 0, bytes: 8, mode }]);
            program.call(2, 5, arrival, [Event::Receive { request: None, comm: 1, source: Some(from), tag: Some(0) }]);
        }
        program.allreduce(1);
    }
}
