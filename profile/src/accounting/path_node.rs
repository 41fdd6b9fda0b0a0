//! A call path as one thread holds it: where its totals are, and what followed it the last time.

use std::cell::Cell;

use popmeter_callpath::{CacheHit, PathKey};
use popmeter_metrics::TimeClass;
use popmeter_primitives::{OutOfMemory, try_leak};
use popmeter_recording::NodeId;

use crate::accounting::counters::PathCounters;
use crate::accounting::slices::ThreadSlices;
use crate::accounting::totals::{AfterAndInside, ComputeInterval, INSIDE, NodeMetrics, state_of};
use crate::location::LocationId;
use crate::single_writer::RelaxedU64;

/// One call path in one location, as the thread that records it holds it. It has all that the hot path needs, and
/// caches that only this thread uses. It is never freed.
#[repr(C, align(64))]
pub(crate) struct PathNode {
    pub metrics: &'static NodeMetrics,
    /// This call path and location packed into one word, which the thread publishes so that the sampler and snapshots
    /// can tell where it is. There is one such word for computing after the call, and one for being inside it.
    pub(super) states: AfterAndInside<u64>,
    pub(super) slices: &'static ThreadSlices,
    /// The call path that the computation after this call last led to, and the total between the two. In a loop, the
    /// next computation leads there too.
    pub(super) computation: Cell<(*const PathNode, &'static ComputeInterval)>,
    /// The cache entry of the call that last followed this one. Trying it first saves a loop the search in the cache.
    pub successor: Cell<Option<(PathKey, CacheHit<&'static PathNode>)>>,
    pub node: NodeId,
    /// The time classes of the computation after this call, and of the time inside it.
    pub(super) classes: AfterAndInside<TimeClass>,
    pub location: LocationId,
    /// For a parallel construct, once they are known: the call paths of its body and of its closing barrier.
    pub parts: Cell<Option<ParallelParts>>,
    /// For an instrumented function: the ticks of all its visits, including what it has called.
    pub inclusive: Cell<u64>,
    /// For a throttled lock: moving sums of the ticks of its contended acquisitions, and of all. Only timed ones are in them.
    pub acquisitions: Cell<[u32; 2]>,
    /// Whether a polling loop has ever gone on after a successful call here, as it does after `MPI_Request_get_status`.
    pub has_continued_polling_loop: Cell<bool>,
    pub(super) path_counters: Option<PathCounters>,
}

// The fields before `location` are all that the fast path reads, and they fit into two cache lines.
const _: () = assert!(std::mem::offset_of!(PathNode, location) <= 2 * 64);

/// A node id that is in no call tree.
pub(super) const NOWHERE: NodeId = NodeId::MAX;
/// Fills [`PathNode::computation`] until a computation has followed the call. Nothing is ever added to it.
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
            acquisitions: Cell::new([0; 2]),
            has_continued_polling_loop: Cell::new(false),
            path_counters: metrics.counter_totals.map(PathCounters::new),
        })?)
    }

    /// The total of the computation from this call to `next`, if that is the one that is cached.
    #[inline(always)]
    pub(super) fn computation_up_to(&self, next: &Self) -> Option<&'static ComputeInterval> {
        let (known, computation) = self.computation.get();
        std::ptr::eq(known, next).then_some(computation)
    }
}
