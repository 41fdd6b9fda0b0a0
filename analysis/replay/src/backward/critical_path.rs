//! Follows the critical path backwards through one chunk.
//!
//! The path is on one location of one rank at a time. No rank can tell by itself whether the path will still come to it
//! in this chunk. So the rank on which it reaches the start of the chunk tells all others, along a tree of the ranks.

use std::ops::Range;

use super::costs::OwnWait;
use super::encoding::LoggedChunk;
use super::messages::BackwardMessage;
use crate::exchange::driven::Outbox;
use crate::model::activity::ActivitySite;
use crate::model::call::CallEntry;
use crate::model::context::counted_nanos;
use crate::model::totals::SiteNanos;
use crate::timeline::segments::ChunkSegments;

/// What one rank knows of the critical path from one chunk to the next.
pub struct CriticalPath {
    pub rank: u32,
    /// This rank's parent and children in the tree.
    tree_neighbours: Vec<u32>,
    /// The point that the path has been followed back to, if that is on this rank.
    position: Option<CallEntry>,
    /// This rank's time on the path so far.
    pub nanos: SiteNanos,
}

impl CriticalPath {
    pub fn new(rank: u32, tree_neighbours: Vec<u32>, end: CallEntry) -> Self {
        Self { rank, tree_neighbours, position: (end.rank == rank).then_some(end), nanos: SiteNanos::default() }
    }
}

/// Whether the path has reached the start of the chunk, as far as this rank knows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PathStatus {
    InChunk,
    /// It has, as the rank `informant` has found or passed on. This rank has yet to tell its other neighbours.
    Left {
        informant: u32,
    },
    LeftAndAnnounced,
}

/// One rank's work on the critical path in one chunk.
pub struct ChunkPath<'a> {
    path: &'a mut CriticalPath,
    /// Each location's segments that the path has not passed yet. They are popped from the end.
    timelines: Vec<ChunkSegments>,
    /// For each location, the number of waits among those segments.
    remaining_waits: Vec<usize>,
    status: PathStatus,
    /// The time that goes into the results.
    counted: Range<u64>,
}

impl<'a> ChunkPath<'a> {
    /// `waits` has the waits of each location, in the order of time. `advance` must be given the same.
    pub fn new(path: &'a mut CriticalPath, chunk: LoggedChunk, waits: &[Vec<OwnWait>]) -> Self {
        let LoggedChunk { timelines, counted, .. } = chunk;
        let remaining_waits = waits.iter().map(Vec::len).collect();
        Self { path, timelines, remaining_waits, status: PathStatus::InChunk, counted }
    }

    /// Takes the path over from another rank.
    pub fn continue_at(&mut self, location: u32, time: u64) {
        self.path.position = Some(CallEntry { time, rank: self.path.rank, location });
    }

    /// Notes that the path has reached the start of the chunk, which `informant` knows already.
    pub fn mark_left(&mut self, informant: u32) {
        self.status = PathStatus::Left { informant };
    }

    /// Follows the path for as long as it is on this rank and in this chunk, and tells the other ranks what they must
    /// know.
    pub fn advance(&mut self, waits: &[Vec<OwnWait>], outgoing: &mut impl Outbox<BackwardMessage>) {
        let own = self.path.rank;
        while self.status == PathStatus::InChunk
            && let Some(mut position) = self.path.position
        {
            self.path.position = match self.walk_to_wait(&mut position, waits) {
                Some(cause) if cause.rank == own => Some(cause),
                Some(CallEntry { time, rank, location }) => {
                    outgoing.send(rank, BackwardMessage::PathContinues { location, time });
                    None
                }
                None => {
                    self.mark_left(own);
                    Some(position)
                }
            };
        }
        if let PathStatus::Left { informant } = self.status {
            for &neighbour in self.path.tree_neighbours.iter().filter(|&&rank| rank != informant) {
                outgoing.send(neighbour, BackwardMessage::PathLeftChunk);
            }
            self.status = PathStatus::LeftAndAnnounced;
        }
    }

    pub fn is_done(&self) -> bool {
        self.status != PathStatus::InChunk
    }

    /// Moves `position` back along its timeline, and charges the work that it passes, until it comes to a wait. Returns
    /// the point on the wait's causer at which the path goes on, or `None` at the start of the chunk.
    ///
    /// Segments are used up, so each wait is passed at most once. The path therefore ends even if wrong clocks make a
    /// cycle.
    fn walk_to_wait(&mut self, position: &mut CallEntry, waits: &[Vec<OwnWait>]) -> Option<CallEntry> {
        let location = position.location;
        let timeline = &mut self.timelines[location as usize];
        while let Some((state, length)) = timeline.segments.pop() {
            let start = timeline.end - length;
            // A segment that lies after `position` is not on the path, and has `end <= start`.
            let end = timeline.end.min(position.time);
            timeline.end = start;
            position.time = position.time.min(start);
            if state.is_waiting() {
                let remaining = &mut self.remaining_waits[location as usize];
                *remaining -= 1;
                let wait = waits[location as usize][*remaining].logged;
                if end > start {
                    return Some(CallEntry { time: end, rank: wait.cause_rank, location: wait.cause_location });
                }
            } else if end > start
                && let Some(activity) = state.activity()
            {
                self.path.nanos.add(ActivitySite { activity, location }, counted_nanos(&self.counted, start, end));
            }
        }
        None
    }
}
