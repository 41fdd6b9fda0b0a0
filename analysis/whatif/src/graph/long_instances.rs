//! Sets apart the iterations in which a thread computes for much longer than usual, as when rank 0 writes output in every tenth.
//!
//! The samples tell only how all time after a call is divided among functions. If a function that runs in a few long instances
//! were taken to have its share of each, a change to it would go to iterations in which another rank is the slower one. So those
//! instances become an activity of their own. What makes them long is taken to be the time that the thread has in each call path
//! beyond what the other threads have after the same call. The others get such an activity for the same iterations, so that work
//! can be moved to them there.

use std::collections::BTreeMap;

use ahash::AHashMap;
use popmeter_trace::Part;

use super::activities::{Activities, Activity, ActivityId};
use super::window::{PointId, WindowGraph, for_each_instance};

/// An instance is long from so many times the geometric mean of all.
const LONG_FACTOR: f64 = 2.0;
/// Long instances are set apart if they exceed the others by this share of the runtime in all.
const LEAST_SHARE: f64 = 0.02;

/// The activities after one call on all threads.
type Peers = Vec<usize>;

/// The number and the nanoseconds of some instances.
#[derive(Clone, Copy, Default)]
struct Sum {
    count: f64,
    nanos: f64,
}

/// For each activity, the sums of its usual and of its long instances.
fn sums_by(
    windows: &[WindowGraph],
    activities: usize,
    class_of: impl Fn(usize, f64) -> (usize, bool),
) -> Vec<[Sum; 2]> {
    let mut sums = vec![[Sum::default(); 2]; activities];
    for_each_instance(windows, |id, count, nanos| {
        let (id, is_long) = class_of(id, nanos);
        let sum = &mut sums[id][usize::from(is_long)];
        (sum.count, sum.nanos) = (sum.count + count, sum.nanos + count * nanos);
    });
    sums
}

/// The nanoseconds by which the long instances exceed as many usual ones.
fn excess([usual, long]: [Sum; 2]) -> f64 {
    if usual.count > 0.0 { (long.nanos - long.count * usual.nanos / usual.count).max(0.0) } else { 0.0 }
}

/// Returns whether it has made any new activity.
pub fn split_off(activities: &mut Activities, windows: &mut [WindowGraph], runtime: f64) -> bool {
    let (all, count) = (&activities.all, activities.all.len());
    let is_candidate = |id: usize| !all[id].is_inside && all[id].traced_nanos > LEAST_SHARE * runtime;
    let mut logarithms = vec![0.0; count];
    for_each_instance(windows, |id, count, nanos| {
        if is_candidate(id) {
            logarithms[id] += count * nanos.max(1.0).ln();
        }
    });
    let least_long = |id: usize| LONG_FACTOR * (logarithms[id] / all[id].traced_count).exp();
    let mut bounds = Vec::from_iter((0..count).map(|id| if is_candidate(id) { least_long(id) } else { f64::INFINITY }));
    let sums = sums_by(windows, count, |id, nanos| (id, nanos > bounds[id]));
    (0..count).filter(|&id| excess(sums[id]) <= LEAST_SHARE * runtime).for_each(|id| bounds[id] = f64::INFINITY);

    let mut groups = BTreeMap::<_, Peers>::new();
    for (id, activity) in all.iter().enumerate().skip(1).filter(|(_, it)| !it.is_inside && it.traced_count > 0.0) {
        groups.entry(activity.call).or_default().push(id);
    }
    let groups = Vec::from_iter(groups.into_values().filter(|peers| peers.iter().any(|&id| bounds[id].is_finite())));
    if groups.is_empty() {
        return false;
    }
    // The new activities follow the old ones, in this order.
    let originals = groups.concat();
    let long_ids = AHashMap::from_iter(originals.iter().copied().zip(count as ActivityId..));
    windows.iter_mut().for_each(|window| relabel(window, &groups, &bounds, &long_ids));
    let sums = sums_by(windows, count, |id, _| id.checked_sub(count).map_or((id, false), |new| (originals[new], true)));
    for peers in &groups {
        divide_parts(activities, peers, &sums, &bounds);
    }
    true
}

/// Gives the long instances their new activities, and on each other thread the instance that begins nearest to one.
fn relabel(window: &mut WindowGraph, groups: &[Peers], bounds: &[f64], long_ids: &AHashMap<usize, ActivityId>) {
    // For each activity, the starts and the points of its instances, which are in the order of time.
    let mut instances = vec![Vec::<(f64, PointId)>::new(); bounds.len()];
    let mut is_split = vec![false; bounds.len()];
    long_ids.keys().for_each(|&id| is_split[id] = true);
    for (point, id) in window.points.iter().zip(0..).filter(|(point, _)| is_split[point.activity as usize]) {
        instances[point.activity as usize].push((point.time - point.own_nanos, id));
    }
    for peers in groups {
        let is_long = |id: usize, point: PointId| window.points[point as usize].own_nanos > bounds[id];
        let long = peers.iter().flat_map(|&id| instances[id].iter().filter(move |&&(_, point)| is_long(id, point)));
        let mut starts = Vec::from_iter(long.map(|&(start, _)| start));
        starts.sort_unstable_by(f64::total_cmp);
        for &id in peers {
            // An instance has the starts that are nearer to its own than to that of the one before or after it.
            let (own, mut from) = (&instances[id], 0);
            for (index, &(start, point)) in own.iter().enumerate() {
                let bound = own.get(index + 1).map_or(f64::INFINITY, |&(next, _)| start.midpoint(next));
                let to = starts.partition_point(|&long_start| long_start < bound);
                if std::mem::replace(&mut from, to) < to {
                    window.points[point as usize].activity = long_ids[&id];
                }
            }
        }
    }
}

/// Adds the new activity of each of the `peers`, and moves its share of the parts to it.
fn divide_parts(activities: &mut Activities, peers: &Peers, sums: &[[Sum; 2]], bounds: &[f64]) {
    let total = |parts: &[Part]| parts.iter().map(|part| part.nanos as f64).sum::<f64>();
    let excess_share = |id: usize| excess(sums[id]) / (sums[id][0].nanos + sums[id][1].nanos).max(1.0);
    // The threads without long instances of their own show what a usual one consists of.
    let mut usual = AHashMap::<u32, f64>::new();
    for &id in peers.iter().filter(|&&id| bounds[id].is_infinite()) {
        for part in &activities.parts[activities.all[id].parts.clone()] {
            *usual.entry(part.cnode).or_default() += part.nanos as f64;
        }
    }
    let all_usual = usual.values().sum::<f64>();
    let least_excess = peers.iter().map(|&id| excess(sums[id])).fold(f64::INFINITY, f64::min);
    for &id in peers {
        let activity = activities.all[id].clone();
        let own = &mut activities.parts[activity.parts.clone()];
        let (whole, extra) = (total(own), excess_share(id) * total(own));
        let beyond_usual = |part: &Part| match all_usual > 0.0 && bounds[id].is_finite() {
            true => (part.nanos as f64 - usual.get(&part.cnode).unwrap_or(&0.0) / all_usual * (whole - extra)).max(0.0),
            false => 0.0,
        };
        let found: f64 = own.iter().map(beyond_usual).sum();
        let explained = found.min(extra);
        // All other time of the long instances is divided as that of the usual ones.
        let long_nanos = whole * sums[id][1].nanos / (sums[id][0].nanos + sums[id][1].nanos).max(1.0);
        let long_share = (long_nanos - explained) / (whole - explained).max(1.0);
        let move_part = |part: &mut Part| {
            let in_excess = beyond_usual(part) * explained / found.max(1.0);
            let nanos = ((in_excess + (part.nanos as f64 - in_excess) * long_share).round() as u64).min(part.nanos);
            part.nanos -= nanos;
            Part { nanos, ..*part }
        };
        let moved = Vec::from_iter(own.iter_mut().map(move_part));
        let parts = activities.parts.len()..activities.parts.len() + moved.len();
        activities.parts.extend(moved);
        // Iterations that are long on all threads alike need no explanation.
        let unexplained_nanos = (extra - explained - if peers.len() > 1 { least_excess } else { 0.0 }).max(0.0);
        activities.all.push(Activity { is_long: true, unexplained_nanos, parts, ..activity });
    }
}
