//! The graph of one window.
//!
//! Call number n has the points 2n, its entry, and 2n + 1, its exit. Further points stand for the last entry of several members
//! into a collective call or a barrier. A point comes when the previous one of its thread has, and all its edges have arrived,
//! plus a time of its own. For an entry, that time is the computation before the call.

use std::ops::Range;
use std::sync::OnceLock;

use popmeter_trace::WindowDescription;

use super::activities::ActivityId;

pub type PointId = u32;
pub const NO_POINT: PointId = PointId::MAX;

pub const fn entry(call: u32) -> PointId {
    2 * call
}

pub const fn exit(call: u32) -> PointId {
    2 * call + 1
}

#[derive(Clone, Copy)]
pub struct Point {
    /// When it was measured, in nanoseconds from the start of the window.
    pub time: f64,
    pub own_nanos: f64,
    pub previous: PointId,
    /// What the time of its own is spent on.
    pub activity: ActivityId,
    /// Its edges end at this index, and start where those of the point before it end.
    pub edges_end: u32,
}

/// The part that a call plays in an OpenMP team.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TeamRole {
    None,
    Begin,
    Join,
}

#[derive(Clone, Copy)]
pub struct Call {
    /// An index into the job's threads.
    pub thread: u32,
    pub cnode: u32,
    pub team_role: TeamRole,
}

/// What a point waits for along an edge. Most are named after the wait state that results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependency {
    LateSender,
    LateReceiver,
    Barrier,
    AllToAll,
    LateBroadcast,
    EarlyReduce,
    EarlyScan,
    NonBlocking,
    Finalize,
    TeamBarrier,
    Fork,
    Join,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: PointId,
    pub to: PointId,
    /// How long after `from` it arrives. That is negative only where two clocks differ.
    pub nanos: f64,
    /// How many times it crosses the network one after another, and with how many bytes in all.
    pub latencies: f32,
    pub bytes: f32,
    pub dependency: Dependency,
}

impl Edge {
    pub fn immediate(from: PointId, to: PointId, dependency: Dependency) -> Self {
        Self { from, to, nanos: 0.0, latencies: 0.0, bytes: 0.0, dependency }
    }
}

/// A message from the call that has started its send to the call that has completed its receive.
#[derive(Clone, Copy)]
pub struct Message {
    pub send: u32,
    pub receive: u32,
    pub bytes: u64,
}

pub struct WindowGraph {
    pub description: WindowDescription,
    pub calls: Vec<Call>,
    pub points: Vec<Point>,
    pub edges: Vec<Edge>,
    /// All points, each after those that it depends on.
    pub order: Vec<PointId>,
    pub messages: Vec<Message>,
    /// For each thread of the job, its calls in the order of time.
    pub calls_by_thread: Vec<Vec<u32>>,
    /// The nanoseconds in calls that may have waited for a partner which the trace does not name.
    pub nanos_without_partner: f64,
    /// The calls that have received with a wildcard, in ascending order.
    pub wildcard_calls: Vec<u32>,
    /// For the critical path: each point on it with the time from which its thread was on the path, the latest first.
    pub critical_path: OnceLock<Vec<(PointId, f64)>>,
}

impl WindowGraph {
    pub fn time(&self, point: PointId) -> f64 {
        self.points[point as usize].time
    }

    /// Converts a time on the job's clock to that of the points.
    pub fn relative(&self, time: u64) -> f64 {
        if time < self.description.time.start {
            -((self.description.time.start - time) as f64)
        } else {
            (time - self.description.time.start) as f64
        }
    }

    pub fn edge_indexes(&self, point: PointId) -> Range<usize> {
        let start = point.checked_sub(1).map_or(0, |before| self.points[before as usize].edges_end);
        start as usize..self.points[point as usize].edges_end as usize
    }

    pub fn edges_to(&self, point: PointId) -> &[Edge] {
        &self.edges[self.edge_indexes(point)]
    }

    /// `None` for a point that stands for several calls.
    pub fn call_of(&self, point: PointId) -> Option<&Call> {
        self.calls.get(point as usize / 2)
    }

    /// If `point` had to wait for another thread: what for, and the point of that thread which came last.
    pub fn awaited(&self, point: PointId) -> Option<(Dependency, PointId)> {
        let latest = |point| self.edges_to(point).iter().max_by(|a, b| self.time(a.from).total_cmp(&self.time(b.from)));
        let (edge, previous) = (latest(point)?, self.points[point as usize].previous);
        if previous != NO_POINT && self.time(edge.from) <= self.time(previous) {
            return None;
        }
        let mut cause = edge.from;
        while self.call_of(cause).is_none() {
            cause = latest(cause)?.from;
        }
        Some((edge.dependency, cause))
    }

    /// For each point: its activity, the share of it that lies in the counted time, and its nanoseconds.
    pub fn counted_activities(&self) -> impl Iterator<Item = (ActivityId, f64, f64)> {
        let [start, end] =
            [self.description.counted.start, self.description.counted.end].map(|time| self.relative(time));
        self.points.iter().map(move |point| {
            let began = point.time - point.own_nanos;
            let share = match start <= began && point.time <= end {
                true => 1.0,
                false => (point.time.min(end) - began.max(start)).max(0.0) / point.own_nanos.max(1.0),
            };
            (point.activity, share, point.own_nanos)
        })
    }
}

/// Calls `visit` for each instance of an activity that counts, with how often it does and with its nanoseconds.
pub fn for_each_instance(windows: &[WindowGraph], mut visit: impl FnMut(usize, f64, f64)) {
    for window in windows {
        let weight = window.description.role.weight();
        window
            .counted_activities()
            .for_each(|(activity, share, nanos)| visit(activity as usize, weight * share, nanos));
    }
}
