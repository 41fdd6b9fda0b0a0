//! Replays one window under a scenario.

use super::scenario::Scenario;
use crate::graph::TracedRun;
use crate::graph::activities::{PathKind, UNCHANGED};
use crate::graph::window::{NO_POINT, PointId, WindowGraph, entry, exit};

/// The new time of each point.
fn retime(window: &WindowGraph, scenario: &Scenario) -> Vec<f64> {
    let mut times = vec![0f64; window.points.len()];
    for &id in &window.order {
        let point = &window.points[id as usize];
        let effect = &scenario.effects[point.activity as usize];
        let mut ready = if point.previous == NO_POINT { 0.0 } else { times[point.previous as usize] };
        // The edges to an entry are those of a fork or a join, which stay even in a region that takes no time.
        if !(effect.is_removed && id % 2 == 1) {
            for edge in window.edges_to(id) {
                let added = f64::from(edge.latencies) * scenario.added_latency_nanos
                    + f64::from(edge.bytes) * scenario.added_nanos_per_byte;
                let (clock_error, nanos) = (edge.nanos.min(0.0), edge.nanos.max(0.0));
                ready = ready.max(times[edge.from as usize] + clock_error + (nanos + added).max(0.0) * effect.factor);
            }
        }
        times[id as usize] = ready + point.own_nanos * effect.factor + effect.added_nanos;
    }
    times
}

/// The last of a thread's points up to `time`, and the first after it. Either is the other if there is none.
fn points_around(window: &WindowGraph, thread: usize, time: f64) -> [PointId; 2] {
    let calls = &window.calls_by_thread[thread];
    let left = calls.partition_point(|&call| window.time(exit(call)) <= time);
    match (left.checked_sub(1).map(|index| calls[index]), calls.get(left).copied()) {
        (_, Some(call)) if window.time(entry(call)) <= time => [entry(call), exit(call)],
        (Some(before), Some(after)) => [exit(before), entry(after)],
        (Some(last), None) => [exit(last); 2],
        (None, first) => [entry(first.expect("each master has a call")); 2],
    }
}

/// For each rank, the nanoseconds by which the window's counted time becomes longer on its master.
pub fn added_nanos(run: &TracedRun<'_>, window: &WindowGraph, scenario: &Scenario) -> Vec<f64> {
    let (times, description) = (retime(window, scenario), &window.description);
    let [start, end, cut] =
        [description.counted.start, description.counted.end, description.time.end].map(|time| window.relative(time));
    let shift = |point: PointId| times[point as usize] - window.time(point);
    let shift_at = |time: f64, [before, after]: [PointId; 2]| {
        let share = ((time - window.time(before)) / (window.time(after) - window.time(before)).max(1.0)).max(0.0);
        shift(before) + share * (shift(after) - shift(before))
    };
    // `None` if the master is waiting for something that comes only after the window.
    let of_master = |thread: usize| {
        let at_end @ [_, next] = points_around(window, thread, end);
        let is_waiting = match next % 2 {
            0 => window.points[next as usize].activity == UNCHANGED,
            _ => run.activities.kinds[window.calls[next as usize / 2].cnode as usize] == PathKind::Mpi,
        };
        let at_start = if run.is_sampled() { shift_at(start, points_around(window, thread, start)) } else { 0.0 };
        (!(description.is_cut && is_waiting && window.time(next) >= cut)).then(|| shift_at(end, at_end) - at_start)
    };
    let known = Vec::from_iter(run.activities.threads_of_rank.iter().map(|threads| of_master(threads.start)));
    let mean = known.iter().flatten().sum::<f64>() / known.iter().flatten().count().max(1) as f64;
    known.into_iter().map(|added| added.unwrap_or(mean)).collect()
}
