//! Puts one rank's times and counts on named call paths and on metrics.

use std::collections::BTreeSet;

use popmeter_metrics::{CallClass, Count, LocationKind};
use popmeter_pop::convention::START_UP;
use popmeter_recording::{Address, Frame, Marker};
use serde::{Deserialize, Serialize};

use crate::calltree::{CallTree, PathId, ROOT, artificial};
use crate::counters::{Counts, Events};
use crate::metrics::{self, MetricId};
use crate::naming::Names;
use crate::paths::{Paths, call_region, unsampled_region};
use crate::replaying::Replayed;
use crate::sharing::{self, Shares};
use crate::whereabouts::{self, Whereabouts};
use crate::{Measurement, StartUp, idleness, machine};

/// A value in nanoseconds, bytes or occurrences. It is yet to be added to the metric's ancestors.
#[derive(Clone, Copy)]
pub struct Entry {
    pub metric: MetricId,
    pub path: PathId,
    pub thread: u32,
    pub value: u64,
}

/// How many calls have a path that is not whole.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct MarkedCalls {
    pub unknown_callers: u64,
    pub omitted_frames: u64,
    pub pooled: u64,
}

/// What all ranks have agreed on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Terms {
    /// The length of the longest rank's window.
    pub window: u64,
    pub slice_nanos: u64,
    pub events: Events,
}

#[derive(Clone)]
pub struct Placed {
    pub tree: CallTree,
    pub entries: Vec<Entry>,
    pub marked: MarkedCalls,
    pub opening_call: Option<PathId>,
    pub replayed: Option<Replayed>,
    pub shares: Shares,
    pub terms: Terms,
    /// The names of the instrumented functions that were muted.
    pub muted: BTreeSet<String>,
    pub whereabouts: Whereabouts,
}

impl Placed {
    pub fn add(&mut self, metric: MetricId, path: PathId, thread: u32, value: u64) {
        if value > 0 {
            self.entries.push(Entry { metric, path, thread, value });
        }
    }
}

pub fn place<'a>(
    measurement: &'a Measurement,
    rank: u32,
    code: &[Option<Address>],
    names: &Names,
    terms: Terms,
) -> (Paths<'a>, Placed) {
    let (recording, window) = (&measurement.recording, terms.window);
    let (entries, marked, opening_call, replayed, shares, muted, whereabouts) = Default::default();
    let mut placed =
        Placed { tree: CallTree::new(""), entries, marked, opening_call, replayed, shares, terms, muted, whereabouts };
    if let Some(start_up) = measurement.start_up {
        place_start_up(start_up, &mut placed);
    }
    let paths = Paths::new(recording, code, names, &mut placed.tree);
    for (totals, thread) in recording.threads.iter().zip(0..) {
        for call in &totals.calls {
            let path = paths.call(call.node, &mut placed.tree);
            // Only popmeter's own work can be at the root.
            let class = paths.operation(call.node).map_or(CallClass::Mark, |operation| operation.class);
            let closes = thread == 0 && Some(call.node) == measurement.closing_call;
            let nanos = call.nanos + if closes { window.saturating_sub(totals.nanos()) } else { 0 };
            let waiting =
                metrics::of_waiting(class).map(|metric| (metric, call.counts[Count::Waiting as usize].min(nanos)));
            placed.add(metrics::of_time(class), path, thread, nanos - waiting.map_or(0, |(_, nanos)| nanos));
            waiting.inspect(|&(metric, nanos)| placed.add(metric, path, thread, nanos));
            // An incomplete count is none, as for a function that is only found on the stack.
            let is_muted = matches!(recording.nodes[call.node as usize].frame, Frame::Construct(_, code) if recording.muted.contains(&code));
            placed.muted.extend(is_muted.then(|| placed.tree.region_of(path).name.clone()));
            let has_visits = !is_muted && (class != CallClass::Function || paths.is_named(call.node, &placed.tree));
            for (metric, count) in metrics::of_counts().filter(|&(_, count)| count != Count::Visits || has_visits) {
                placed.add(metric, path, thread, call.counts[count as usize]);
            }
            let visits =
                |marker| if paths.has_marker(call.node, marker) { call.counts[Count::Visits as usize] } else { 0 };
            placed.marked.unknown_callers += visits(Marker::UnknownCallers);
            placed.marked.omitted_frames += visits(Marker::OmittedFrames);
            placed.marked.pooled += visits(Marker::Pooled);
        }
        sharing::place(totals, thread, &Counts::new(recording, totals, &placed.terms.events), &paths, &mut placed);
    }
    if measurement.ending.is_some() {
        whereabouts::place(recording, rank, &paths, &mut placed);
    }
    machine::place(recording, &mut placed);
    idleness::add(&mut placed, recording.count(LocationKind::Worker));
    (paths, placed)
}

fn place_start_up(start_up: StartUp, placed: &mut Placed) {
    let top = placed.tree.child_named(ROOT, &artificial(START_UP, "All that precedes the measured window."));
    placed.add(metrics::named("overhead"), top, 0, start_up.overhead);
    let computation = placed.tree.child_named(top, &unsampled_region());
    placed.add(metrics::named("comp"), computation, 0, start_up.computation);
    let (operation, nanos) = (start_up.call, start_up.in_call);
    let call = placed.tree.child_named(top, &call_region(operation));
    placed.add(metrics::of_time(operation.class), call, 0, nanos);
    placed.add(metrics::named("visits"), call, 0, 1);
    placed.opening_call = Some(call);
}
