//! Replays one-sided calls on the rank that makes them.
//!
//! - General active-target synchronisation is replayed as messages: `MPI_Win_post` sends one to each origin, which
//!   `MPI_Win_start` receives, and `MPI_Win_complete` sends one to each target, which `MPI_Win_wait` receives.
//! - A fence is a collective operation (`start.rs`). In addition, each target is told when the last access to it ended.
//! - In a passive-target epoch, only the target can tell what a call has waited for, so it is asked
//!   (`matching/rma_target.rs`).

use popmeter_eventlog::{Rma, WIN_COMPLETE_TAG, WIN_POST_TAG};

use super::open_call::Finishing;
use super::start::OperationStarter;
use crate::matching::operation::{CommState, FinishMode, OperationKind, WindowEpochs};
use crate::matching::p2p::{ReceiveMode, channel_key};
use crate::messages::{ForwardMessage, LockRelease, PassiveCall};
use crate::model::hash::MatchKey;

/// The target is not asked about a passive-target call of fewer nanoseconds than this. Any wait in such a call would be
/// within the error of the clocks.
const SHORTEST_PASSIVE_CALL: u64 = 1000;

impl OperationStarter<'_> {
    /// Acts on one `Event::Rma`. `peer` is a rank in `MPI_COMM_WORLD`, or `None` if the call names no single process.
    pub fn start_one_sided(&mut self, window: &CommState, action: Rma, peer: Option<u32>) {
        let epochs = &mut *window.epochs.borrow_mut();
        let own = self.entry.rank;
        match (action, peer) {
            (Rma::Post, Some(origin)) => {
                self.announce_send(channel_key(window.id, own, origin, WIN_POST_TAG), origin, 0, None);
                let complete =
                    self.matcher.operations.start_part(epochs.awaited_completes.take(), || OperationKind::WinComplete);
                self.post_receive(
                    channel_key(window.id, origin, own, WIN_COMPLETE_TAG),
                    &complete,
                    ReceiveMode::Normal,
                );
                epochs.awaited_completes = Some(complete);
            }
            (Rma::Wait, _) => self.finish_in_this_call(epochs.awaited_completes.take(), FinishMode::Blocking),
            (Rma::Start, Some(target)) => {
                let post = self.matcher.operations.start_part(epochs.awaited_posts.take(), || OperationKind::WinPost);
                self.post_receive(channel_key(window.id, target, own, WIN_POST_TAG), &post, ReceiveMode::Normal);
                epochs.started_targets.push(target);
                epochs.awaited_posts = Some(post);
                // MPI may wait for the posts here, in an access or in `MPI_Win_complete`, so all of those look at them.
                // The call has one event for each target, and the longer list replaces that of its previous event.
                self.open.finishing.clear();
                self.finish_in_this_call(epochs.awaited_posts.clone(), FinishMode::Observing);
            }
            (Rma::Complete, _) => {
                for target in epochs.started_targets.drain(..) {
                    let last_access = epochs.last_accesses.remove(&target).unwrap_or(0);
                    self.open.unneeded_synchronisations += u64::from(last_access == 0);
                    self.announce_send(
                        channel_key(window.id, own, target, WIN_COMPLETE_TAG),
                        target,
                        last_access,
                        None,
                    );
                }
                self.finish_in_this_call(epochs.awaited_posts.take(), FinishMode::Blocking);
            }
            (Rma::Access, Some(target)) => {
                // A time of 0 would mean that there was no access.
                epochs.last_accesses.insert(target, self.open.call.leave.max(1));
                if epochs.locks_all {
                    epochs.unflushed.insert(target);
                }
                self.finish_in_this_call(epochs.awaited_posts.clone(), FinishMode::Observing);
                self.ask_target(window, epochs, target, false);
            }
            (Rma::LockShared | Rma::LockExclusive, Some(target)) => {
                epochs.locks.insert(target, action == Rma::LockExclusive);
                self.ask_target(window, epochs, target, false);
            }
            (Rma::LockShared, None) => epochs.locks_all = true,
            (Rma::Flush, Some(target)) => {
                epochs.unflushed.remove(&target);
                self.ask_target(window, epochs, target, false);
            }
            (Rma::Flush, None) => {
                for target in std::mem::take(&mut epochs.unflushed).into_iter().chain(epochs.locks.keys().copied()) {
                    self.ask_target(window, epochs, target, false);
                }
            }
            (Rma::Unlock, Some(target)) => self.unlock(window, epochs, target),
            (Rma::Unlock, None) => {
                // `MPI_Win_lock_all` counts as holding a lock only on the targets that its epoch has accessed.
                while let Some((&target, _)) = epochs.last_accesses.first_key_value() {
                    self.unlock(window, epochs, target);
                }
                epochs.locks_all = false;
            }
            (Rma::Post | Rma::Start | Rma::Access | Rma::LockExclusive, None) => {}
        }
    }

    /// Tells each target of the epoch that `fence` closes when this rank's last access to it ended, for Early Fence.
    pub fn announce_accesses_before_fence(&mut self, window: &CommState, fence: MatchKey) {
        for (target, time) in std::mem::take(&mut window.epochs.borrow_mut().last_accesses) {
            self.outgoing.send(target, ForwardMessage::AccessedBeforeFence { fence, time });
        }
    }

    /// Asks `target` whether the present call has waited for another origin's lock, or for the target to make progress.
    /// It does nothing unless this rank has `target` locked. `unlocks` says whether the call ends the epoch.
    fn ask_target(&mut self, window: &CommState, epochs: &WindowEpochs, target: u32, unlocks: bool) {
        let (enter, leave) = (self.open.call.enter, self.open.call.leave);
        let is_exclusive = match epochs.locks.get(&target) {
            Some(&is_exclusive) => is_exclusive,
            None if epochs.locks_all => false,
            None => return,
        };
        if leave - enter < SHORTEST_PASSIVE_CALL {
            return;
        }
        // The target relies on the two serial numbers being consecutive.
        let serial = self.matcher.operations.next_serial();
        for kind in [OperationKind::Lock { serial }, OperationKind::Progress { serial: serial + 1 }] {
            let operation = self.matcher.operations.start(|| kind);
            self.open.finishing.push(Finishing::Operation(operation, FinishMode::Blocking));
        }
        let call = PassiveCall { window: window.id, serial, enter, leave, is_exclusive, unlocks };
        self.outgoing.send(target, ForwardMessage::PassiveCall(call));
    }

    fn unlock(&mut self, window: &CommState, epochs: &mut WindowEpochs, target: u32) {
        // `MPI_Win_unlock_all` has nothing to wait for at a target whose accesses have all been flushed.
        if epochs.unflushed.remove(&target) || !epochs.locks_all {
            self.ask_target(window, epochs, target, true);
        }
        epochs.last_accesses.remove(&target);
        let release = LockRelease {
            window: window.id,
            enter: self.open.call.enter,
            leave: self.open.call.leave,
            location: self.entry.location,
            is_exclusive: epochs.locks.remove(&target) == Some(true),
        };
        self.outgoing.send(target, ForwardMessage::LockReleased(release));
    }
}
