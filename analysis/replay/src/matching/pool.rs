//! Makes a rank's operations, finds them by their serial number, and reuses their memory.
//!
//! Most operations start and finish within one chunk, and then need neither an allocation nor an entry in a map. One
//! that stays pending costs nothing in the chunks in which nothing happens to it.

use std::rc::Rc;

use super::operation::{OperationKind, PendingOperation};
use crate::ideal::graph::ClockGraph;
use crate::model::hash::ReplayMap;

/// All operations of one rank. Their serial numbers count them in the order in which they start.
#[derive(Default)]
pub struct OperationPool {
    /// The operations that have started in the present chunk, and the serial number of the first of them.
    started: Vec<Rc<PendingOperation>>,
    first_serial: u64,
    /// The unfinished operations of earlier chunks that may still get a reply, by their serial number.
    awaiting_reply: ReplayMap<u64, Rc<PendingOperation>>,
    /// The operations of earlier chunks that have been given a clock of the present chunk.
    revisited: Vec<Rc<PendingOperation>>,
    /// Finished operations to which nothing else refers.
    spare: Vec<Rc<PendingOperation>>,
}

impl OperationPool {
    /// The serial number of the next operation to start.
    #[inline]
    pub fn next_serial(&self) -> u64 {
        self.first_serial + self.started.len() as u64
    }

    /// Starts an operation. `kind` is a closure for the reason that [`crate::model::in_place::PushInPlace`] gives.
    #[inline(always)]
    pub fn start(&mut self, kind: impl FnOnce() -> OperationKind) -> Rc<PendingOperation> {
        self.start_part(None, kind)
    }

    /// Puts a new part in front of the list of parts that starts with `sibling`.
    #[inline(always)]
    pub fn start_part(
        &mut self,
        sibling: Option<Rc<PendingOperation>>,
        kind: impl FnOnce() -> OperationKind,
    ) -> Rc<PendingOperation> {
        let mut operation = self.spare.pop().unwrap_or_else(allocate);
        Rc::get_mut(&mut operation).expect("nothing refers to a spare operation").restart(sibling, kind);
        self.started.push(Rc::clone(&operation));
        operation
    }

    /// Returns the operation that a reply names, or `None` if that has finished in an earlier chunk.
    #[inline]
    pub fn find(&self, serial: u64) -> Option<&Rc<PendingOperation>> {
        match serial.checked_sub(self.first_serial) {
            Some(index) => self.started.get(index as usize),
            None => self.awaiting_reply.get(&serial),
        }
    }

    /// Must be called when `operation` is given a clock, unless it is sure to finish in the present chunk.
    #[inline]
    pub fn note_new_clock(&mut self, operation: &Rc<PendingOperation>) {
        if operation.is_carried_over.replace(false) {
            self.revisited.push(Rc::clone(operation));
        }
    }

    /// Notes that `operation` needs no more replies.
    #[inline]
    pub fn finish(&mut self, operation: &PendingOperation) {
        if let Some(serial) = operation.serial().filter(|&serial| serial < self.first_serial) {
            self.awaiting_reply.remove(&serial);
        }
    }

    /// Lets the operations that go on keep the values of their ideal clocks, and keeps the others for reuse.
    pub fn end_chunk(&mut self, graph: &ClockGraph) {
        for operation in self.revisited.drain(..) {
            operation.carry_over(graph);
        }
        self.first_serial = self.next_serial();
        // A list of parts starts with its latest one, so going backwards frees all parts of a finished list.
        while let Some(mut operation) = self.started.pop() {
            if let Some(finished) = Rc::get_mut(&mut operation) {
                finished.sibling = None;
                self.spare.push(operation);
                continue;
            }
            operation.carry_over(graph);
            if let Some(serial) = operation.serial() {
                self.awaiting_reply.insert(serial, operation);
            }
        }
    }
}

#[cold]
fn allocate() -> Rc<PendingOperation> {
    Rc::default()
}
