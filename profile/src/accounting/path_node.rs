//! A call path as one thread holds it: where its totals are, and what followed it the last time.

use std::cell::Cell;

use popmeter_callpath::{Hit, Key};
use popmeter_metrics::TimeClass;
use popmeter_primitives::{OutOfMemory, try_leak};
use popmeter_recording::NodeId;

use crate::accounting::counter_reader::PathCounters;
use crate::accounting::slices::ThreadSlices;
use crate::accounting::totals::{AfterAndInside, ComputeInterval, INSIDE, NodeMetrics, state_of};
use crate::location::LocationId;
use crate::single_writer::RelaxedU64;

/// A call path as its thread holds it.
#[repr(align(64))]
pub(crate) struct PathNode {
    pub metrics: &'static NodeMetrics,
    pub node: NodeId,
    pub location: LocationId,
    /// For the account: after it and inside it.
    pub(super) states: AfterAndInside<u64>,
    /// Of the computation after it and of the time inside it.
    pub(super) classes: AfterAndInside<TimeClass>,
    pub(super) slices: &'static ThreadSlices,
    /// Where the computation after it last led, and its gap. In a loop that is the next one too.
    pub(super) computation: Cell<(*const PathNode, &'static ComputeInterval)>,
    /// The call that last followed this one, for the same reason.
    pub successor: Cell<Option<(Key, Hit<&'static PathNode>)>>,
    /// For a parallel region, once known: its body and its closing barrier.
    pub parts: Cell<Option<ParallelParts>>,
    /// For an instrumented function: the length of all its visits.
    pub inclusive: Cell<u64>,
    pub(super) path_counters: Option<PathCounters>,
}

pub(super) const NOWHERE: NodeId = NodeId::MAX;
static NO_COMPUTATION: ComputeInterval =
    ComputeInterval { from: NOWHERE, to: NOWHERE, location: 0, ticks: RelaxedU64::ZERO };

/// The two children that every parallel region has in the call tree.
#[derive(Clone, Copy)]
pub(crate) struct ParallelParts {
    pub body: &'static PathNode,
    pub closing_barrier: &'static PathNode,
}

impl PathNode {
    pub(super) fn new(
        metrics: &'static NodeMetrics,
        slices: &'static ThreadSlices,
    ) -> Result<&'static Self, OutOfMemory> {
        Ok(try_leak(Self {
            metrics,
            node: metrics.node,
            location: metrics.location,
            states: AfterAndInside { after: state_of(metrics), inside: state_of(metrics) | INSIDE },
            computation: Cell::new((std::ptr::null(), &NO_COMPUTATION)),
            successor: Cell::new(None),
            parts: Cell::new(None),
            classes: metrics.classes,
            slices,
            inclusive: Cell::new(0),
            path_counters: metrics.counter_totals.map(PathCounters::new),
        })?)
    }

    #[inline(always)]
    pub(super) fn computation_up_to(&self, next: &Self) -> Option<&'static ComputeInterval> {
        let (known, computation) = self.computation.get();
        std::ptr::eq(known, next).then_some(computation)
    }
}
