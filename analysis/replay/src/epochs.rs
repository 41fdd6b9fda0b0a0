//! One-sided calls, on the rank that makes them. Post and complete are replayed as messages.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use popmeter_eventlog::Rma;

use crate::channels::{COMPLETION_TAG, EXPOSURE_TAG, Posting, channel};
use crate::graph::Graph;
use crate::intake::{Finishing, How};
use crate::operation::{Circle, Key, Message, Operation, Role};
use crate::starter::Starter;
use crate::targets::{Query, Release};

/// A shorter call is not asked about: any wait in it would be within the error of the clocks.
const SHORTEST_PASSIVE_CALL: u64 = 1000;

/// What is open on one window.
#[derive(Default)]
pub struct Epochs {
    /// The targets of `MPI_Win_start` with their posts, and the completions that `MPI_Win_post` has asked for.
    targets: Vec<u32>,
    exposures: Option<Rc<Operation>>,
    completions: Option<Rc<Operation>>,
    /// By target, the end of the last access.
    accessed: BTreeMap<u32, u64>,
    /// While all are locked, those with accesses since their last flush.
    unflushed: BTreeSet<u32>,
    /// By target, whether its lock is exclusive.
    locks: BTreeMap<u32, bool>,
    locks_all: bool,
}

impl Epochs {
    pub fn keep(&self, graph: &Graph) {
        self.exposures.iter().chain(&self.completions).for_each(|operation| operation.keep(graph));
    }
}

impl Starter<'_> {
    pub fn one_sided(&mut self, window: &Circle, action: Rma, peer: Option<u32>) {
        let epochs = &mut *window.epochs.borrow_mut();
        let own = self.entry.rank;
        match (action, peer) {
            (Rma::Post, Some(origin)) => {
                self.send(channel(window.id, own, origin, EXPOSURE_TAG), origin, 0, None);
                let completion = Operation::beside(epochs.completions.take(), Role::Completion);
                self.post(channel(window.id, origin, own, COMPLETION_TAG), &completion, Posting::Takes);
                epochs.completions = Some(completion);
            }
            (Rma::Wait, _) => self.finish(epochs.completions.take(), How::Blocking),
            (Rma::Start, Some(target)) => {
                let exposure = Operation::beside(epochs.exposures.take(), Role::Exposure);
                self.post(channel(window.id, target, own, EXPOSURE_TAG), &exposure, Posting::Takes);
                epochs.targets.push(target);
                epochs.exposures = Some(exposure);
                self.open.finishing.clear();
                self.finish(epochs.exposures.clone(), How::Looking);
            }
            (Rma::Complete, _) => {
                for target in epochs.targets.drain(..) {
                    let last = epochs.accessed.remove(&target).unwrap_or(0);
                    self.open.unneeded += u64::from(last == 0);
                    self.send(channel(window.id, own, target, COMPLETION_TAG), target, last, None);
                }
                self.finish(epochs.exposures.take(), How::Blocking);
            }
            (Rma::Access, Some(target)) => {
                epochs.accessed.insert(target, self.open.call.leave.max(1));
                epochs.unflushed.extend(epochs.locks_all.then_some(target));
                self.finish(epochs.exposures.clone(), How::Looking);
                self.ask(window, epochs, target, false);
            }
            (Rma::LockShared | Rma::LockExclusive, Some(target)) => {
                epochs.locks.insert(target, action == Rma::LockExclusive);
                self.ask(window, epochs, target, false);
            }
            (Rma::LockShared, None) => epochs.locks_all = true,
            (Rma::Flush, Some(target)) => {
                epochs.unflushed.remove(&target);
                self.ask(window, epochs, target, false);
            }
            (Rma::Flush, None) => {
                for target in std::mem::take(&mut epochs.unflushed).into_iter().chain(epochs.locks.keys().copied()) {
                    self.ask(window, epochs, target, false);
                }
            }
            (Rma::Unlock, Some(target)) => self.unlock(window, epochs, target),
            (Rma::Unlock, None) => {
                while let Some((&target, _)) = epochs.accessed.first_key_value() {
                    self.unlock(window, epochs, target);
                }
                epochs.locks_all = false;
            }
            _ => {}
        }
    }

    /// Tells each target of the epoch that a fence closes when the last access to it ended.
    pub fn fence(&mut self, window: &Circle, fence: Key) {
        for (target, time) in std::mem::take(&mut window.epochs.borrow_mut().accessed) {
            self.outbox.send(target, Message::Accessed { fence, time });
        }
    }

    fn ask(&mut self, window: &Circle, epochs: &Epochs, target: u32, unlocks: bool) {
        let (enter, leave) = (self.open.call.enter, self.open.call.leave);
        let lock = epochs.locks.get(&target).copied().or(epochs.locks_all.then_some(false));
        let Some(is_exclusive) = lock.filter(|_| leave - enter >= SHORTEST_PASSIVE_CALL) else { return };
        let serial = self.matching.next_serial();
        for role in [Role::Lock { serial }, Role::Progress { serial: self.matching.next_serial() }] {
            let operation = self.matching.await_reply(Operation::new(role));
            self.open.finishing.push(Finishing::Operation(operation, How::Blocking));
        }
        let window = window.id;
        self.outbox.send(target, Message::Query(Query { window, serial, enter, leave, is_exclusive, unlocks }));
    }

    fn unlock(&mut self, window: &Circle, epochs: &mut Epochs, target: u32) {
        if epochs.unflushed.remove(&target) || !epochs.locks_all {
            self.ask(window, epochs, target, true);
        }
        epochs.accessed.remove(&target);
        let (window, is_exclusive) = (window.id, epochs.locks.remove(&target) == Some(true));
        let (enter, leave, location) = (self.open.call.enter, self.open.call.leave, self.entry.location);
        self.outbox.send(target, Message::Release(Release { window, enter, leave, location, is_exclusive }));
    }
}
