//! Long, regular runs. Each gives one rank's events in one step, and a step lasts [`STEP`].

use popmeter_eventlog::{Budget, Collective, Event, Pattern, SendMode};

use crate::harness::{Rank, WORLD, call, receive, send};

const STEP: u64 = 10_000;

pub type Workload = fn(rank: u32, size: u32, step: u64, steps: u64) -> Vec<Event>;

/// The logs are on disk.
pub fn ranks(workload: Workload, size: u32, steps: u64) -> Vec<Rank> {
    let budget = Budget { memory: 0, disk: 1 << 32, directory: Some(std::env::temp_dir()) };
    let events = |rank| (0..steps).flat_map(move |step| workload(rank, size, step, steps));
    (0..size)
        .map(|rank| Rank::stored(budget.clone(), 60 << 10, [rank, size], (steps + 1) * STEP, events(rank)))
        .collect()
}

/// Rank 0 only sends, with a new tag each time. The first receive is a wildcard, which is completed last.
pub fn stream(rank: u32, _: u32, step: u64, steps: u64) -> Vec<Event> {
    let time = (step + 1) * STEP;
    match (rank, step) {
        (0, _) => call(4, time, time + 50, [send(1, step)]).collect(),
        (_, 0) => {
            call(5, time, time + 50, [Event::Receive { request: Some(1), circle: WORLD, source: None, tag: None }])
                .collect()
        }
        _ => {
            let last = (step == steps - 1).then_some(Event::Arrived { request: 1, source: 0, tag: 0 });
            call(6, time - 100, time + 100, [receive(0, step)].into_iter().chain(last)).collect()
        }
    }
}

/// Every call depends on the one before it, on the other rank.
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

/// An exchange with both neighbours in a ring, and a sum. The ranks take turns in being late.
pub fn halo(rank: u32, size: u32, step: u64, _: u64) -> Vec<Event> {
    let (time, peers) = (step * STEP, [(rank + 1) % size, (rank + size - 1) % size]);
    let start = time + 1000 + (u64::from(rank) + step) % 4 * 500;
    let mut events = Vec::new();
    for (part, request) in (0..4).zip(4 * step..) {
        let (request, peer, enter) = (Some(request), peers[part as usize % 2], start + 100 * part);
        let event = match part {
            0 | 1 => Event::Receive { request, circle: WORLD, source: Some(peer), tag: Some(0) },
            _ => Event::Send { request, circle: WORLD, peer, tag: 0, bytes: 800, mode: SendMode::Standard },
        };
        events.extend(call(4 + part as u32 / 2, enter, enter + 60, [event]));
    }
    events.extend(call(6, start + 400, time + 4000, (4 * step..).take(4).map(|request| Event::Completed { request })));
    let what = Collective { sends: true, receives: true, ..Collective::without_data(Pattern::AllToAll) };
    events.extend(call(7, start + 4000, time + 8000, [Event::Collective { request: None, circle: WORLD, what }]));
    events
}
