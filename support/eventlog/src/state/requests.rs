//! The point-to-point requests that have started and are not known to be complete.

use popmeter_primitives::FastMap;
use serde::{Deserialize, Serialize};

use super::undo::{UndoKind, UndoRecord};
use crate::event::{Event, RequestId};

/// The number of slots for the latest requests.
const SLOTS: usize = 1024;
/// The table of older requests is emptied at this size, which only a program that frees active receives reaches.
const MAX_DISPLACED: usize = 1 << 18;

/// The start of a request.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct StartedRequest {
    pub id: RequestId,
    pub event: Event,
    /// Whether its message has been counted. That of a receive, or of a partitioned send, counts when it completes.
    pub is_counted: bool,
    /// The tick at which the starting call was left, and the number of the section that has it.
    pub tick: u64,
    pub section: u64,
}

#[derive(Default)]
pub(super) struct ActiveRequests {
    /// The latest requests, each at the index that [`slot`] gives. This is empty until the first.
    latest: Vec<Option<StartedRequest>>,
    /// The requests that have lost their slot and are not counted yet. The others are forgotten then, since the
    /// completion of many sends is never logged, and keeping them would take ever more memory.
    displaced: FastMap<RequestId, StartedRequest>,
}

/// A thread's ids rise in steps of 2.
fn slot(id: RequestId) -> usize {
    (id / 2) as usize % SLOTS
}

impl ActiveRequests {
    #[inline(always)]
    pub fn add(&mut self, request: StartedRequest) {
        if !matches!(self.latest.get(slot(request.id)), Some(None | Some(StartedRequest { is_counted: true, .. }))) {
            self.free_slot(request.id);
        }
        self.latest[slot(request.id)] = Some(request);
    }

    #[cold]
    fn free_slot(&mut self, id: RequestId) {
        self.latest.resize(SLOTS, None);
        if self.displaced.len() >= MAX_DISPLACED {
            self.displaced.clear();
        }
        self.displaced.extend(self.latest[slot(id)].filter(|older| older.id != id).map(|older| (older.id, older)));
    }

    /// Forgets a request that has ended, and returns its start.
    #[inline(always)]
    pub fn end(&mut self, id: RequestId, undo: &mut UndoRecord) -> Option<StartedRequest> {
        let mut request = self.latest.get_mut(slot(id))?.take_if(|request| request.id == id);
        if !self.displaced.is_empty() {
            request = request.or(self.displaced.remove(&id));
        }
        let request = request?;
        if request.section != undo.section {
            undo.save(UndoKind::Request, request);
        }
        Some(request)
    }

    /// The requests in the order in which they were started.
    pub fn in_order(&self) -> Vec<StartedRequest> {
        let mut all = Vec::from_iter(self.displaced.values().chain(self.latest.iter().flatten()).copied());
        all.sort_by_key(|request| (request.tick, request.id));
        all
    }
}
