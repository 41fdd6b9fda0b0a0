//! Long, regular runs, for the memory test.

use popmeter_eventlog::{Budget, Collective, CollectivePattern, Event, SendMode};

use crate::harness::{RankLog, WORLD, call, receive, send};

/// The nanoseconds that one iteration of a workload takes.
const STEP: u64 = 10_000;

/// Returns the events of one rank of `size` in iteration number `step` of `steps`.
pub type Workload = fn(rank: u32, size: u32, step: u64, steps: u64) -> Vec<Event>;

/// Writes the logs of a run. They go to disk, so that they do not count as the replay's memory.
pub fn ranks(workload: Workload, size: u32, steps: u64) -> Vec<RankLog> {
    let budget = Budget { memory: 0, disk: 1 << 34, directory: Some(std::env::temp_dir()) };
    let events = |rank| (0..steps).flat_map(move |step| workload(rank, size, step, steps));
    (0..size).map(|rank| RankLog::stored(budget.clone(), [rank, size], (steps + 1) * STEP, [events(rank)])).collect()
}

/// Rank 0 only sends, with a new tag each time. Rank 1's first receive is a wildcard that is completed at the very end,
/// so the replay must look ahead over the whole log to match it.
pub fn stream(rank: u32, _: u32, step: u64, steps: u64) -> Vec<Event> {
    let time = (step + 1) * STEP;
    match (rank, step) {
        (0, _) => call(4, time, time + 50, [send(1, step)]).collect(),
        (_, 0) => call(5, time, time + 50, [Event::Receive { request: Some(1), comm: WORLD, source: None, tag: None }])
            .collect(),
        _ => {
            let last = (step == steps - 1).then_some(Event::WildcardCompleted { request: 1, source: 0, tag: 0 });
            call(6, time - 100, time + 100, [receive(0, step)].into_iter().chain(last)).collect()
        }
    }
}

/// Two ranks send a message to and fro, so the whole run is one chain of dependencies.
pub fn ping_pong(rank: u32, _: u32, step: u64, _: u64) -> Vec<Event> {
    let (time, peer) = (step * STEP, rank ^ 1);
    match rank % 2 {
        0 => call(4, time + 1000, time + 1100, [send(peer, 0)])
            .chain(call(5, time + 1200, time + 6500, [receive(peer, 0)]))
            .collect(),
        _ => call(5, time + 100, time + 1500, [receive(peer, 0)])
            .chain(call(4, time + 6000, time + 6100, [send(peer, 0)]))
            .collect(),
    }
}

/// A non-blocking exchange with both neighbours in a ring, and then an allreduce. The ranks take turns in being late.
pub fn halo(rank: u32, size: u32, step: u64, _: u64) -> Vec<Event> {
    let (time, peers) = (step * STEP, [(rank + 1) % size, (rank + size - 1) % size]);
    let start = time + 1000 + (u64::from(rank) + step) % 4 * 500;
    let mut events = Vec::new();
    for (part, request) in (0..4).zip(4 * step..) {
        let (request, peer, enter) = (Some(request), peers[part as usize % 2], start + 100 * part);
        let event = match part {
            0 | 1 => Event::Receive { request, comm: WORLD, source: Some(peer), tag: Some(0) },
            _ => Event::Send { request, comm: WORLD, peer, tag: 0, bytes: 800, mode: SendMode::Standard },
        };
        events.extend(call(4 + part as u32 / 2, enter, enter + 60, [event]));
    }
    events.extend(call(6, start + 400, time + 4000, (4 * step..).take(4).map(|request| Event::Completed { request })));
    let what = Collective { sends: true, receives: true, ..Collective::without_data(CollectivePattern::AllToAll) };
    events.extend(call(7, start + 4000, time + 8000, [Event::Collective { request: None, comm: WORLD, what }]));
    events
}
