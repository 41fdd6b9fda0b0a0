//! The point-to-point requests that have started and are not known to be complete.

use popmeter_primitives::FastMap;
use serde::{Deserialize, Serialize};

use super::undo::{UndoKind, UndoRecord};
use crate::event::{Event, RequestId};

/// How many of the latest sends are remembered. The completion of many sends is never logged, so keeping each until
/// then would take ever more memory.
const SENDS_REMEMBERED: usize = 1024;
/// The table of the other requests is emptied at this size, which only a program that frees active receives reaches.
const MAX_UNCOUNTED: usize = 1 << 18;

/// The start of a request.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct StartedRequest {
    pub id: RequestId,
    pub event: Event,
    /// The tick at which the starting call was left, and the number of the section that has it.
    pub tick: u64,
    pub section: u64,
}

#[derive(Default)]
pub(super) struct ActiveRequests {
    /// The requests whose message is counted when they complete: receives, and partitioned sends.
    uncounted: FastMap<RequestId, StartedRequest>,
    /// The latest other sends, each at the index that [`send_slot`] gives. This is empty until the first.
    sends: Vec<Option<StartedRequest>>,
}

/// A thread's ids rise in steps of 2.
fn send_slot(id: RequestId) -> usize {
    (id / 2) as usize % SENDS_REMEMBERED
}

impl ActiveRequests {
    #[inline]
    pub fn add(&mut self, request: StartedRequest, is_counted: bool) {
        if is_counted {
            if self.sends.is_empty() {
                self.sends.resize(SENDS_REMEMBERED, None);
            }
            self.sends[send_slot(request.id)] = Some(request);
        } else {
            if self.uncounted.len() >= MAX_UNCOUNTED {
                self.uncounted.clear();
            }
            self.uncounted.insert(request.id, request);
        }
    }

    /// Forgets a request that has ended. Returns its start, and whether its message has been counted.
    #[inline]
    pub fn end(&mut self, id: RequestId, undo: &mut UndoRecord) -> Option<(Event, bool)> {
        let send = self.sends.get_mut(send_slot(id)).and_then(|slot| slot.take_if(|send| send.id == id));
        let is_counted = send.is_some();
        let request = send.or_else(|| self.uncounted.remove(&id))?;
        if request.section != undo.section {
            undo.save(UndoKind::Request, (request, is_counted));
        }
        Some((request.event, is_counted))
    }

    /// The requests in the order in which they were started, each with whether its message has been counted.
    pub fn in_order(&self) -> Vec<(StartedRequest, bool)> {
        let sends = self.sends.iter().flatten().map(|&send| (send, true));
        let mut all = Vec::from_iter(self.uncounted.values().map(|&request| (request, false)).chain(sends));
        all.sort_by_key(|(request, _)| (request.tick, request.id));
        all
    }
}
