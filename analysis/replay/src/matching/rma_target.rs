//! Finds what an origin's call in a passive-target epoch may have waited for. This runs on the target.
//!
//! The target makes no call of its own in such an epoch. But only it hears of all origins' locks on its window, and
//! only it knows when it was outside MPI, where many MPI libraries make no progress on accesses to it.

use crate::exchange::batches::SendBuffers;
use crate::messages::{ForwardMessage, LockRelease, PassiveCall};
use crate::model::call::CallEntry;

/// Of the releases that began before a call ended, only this many of the latest are searched for a conflict.
const RELEASES_SEARCHED: usize = 64;

/// An interval in which no thread of this rank was in MPI.
#[derive(Clone, Copy)]
pub struct OutsideMpi {
    pub since: u64,
    /// The entry into the MPI call that ended the interval.
    pub until: CallEntry,
}

/// This rank in its role as the target of other ranks' locks.
#[derive(Default)]
pub struct PassiveTarget {
    /// The calls that origins have asked about, each with the origin's rank. They stay until the replay is past their
    /// end.
    pub calls: Vec<(u32, PassiveCall)>,
    /// The origins' unlock calls, which are kept in the same way.
    pub releases: Vec<(u32, LockRelease)>,
    /// The intervals that end in the present chunk, in the order of time.
    pub outside_mpi: Vec<OutsideMpi>,
}

impl PassiveTarget {
    /// Replies to the calls that may have waited for something in the chunk that ends at `horizon`.
    pub fn reply(&mut self, horizon: u64, outgoing: &mut SendBuffers) {
        self.releases.sort_by_key(|(_, release)| (release.window, release.enter));
        for &(origin, call) in &self.calls {
            let mut reply =
                |serial, entry| outgoing.send(origin, ForwardMessage::PartnerFound { serial, entry, clock: None });
            if let Some(release) = self.latest_conflict(origin, call) {
                reply(call.serial, release);
            }
            // Wait for Progress: this rank was outside MPI when the call began, and entered MPI before the call ended.
            let next = self.outside_mpi.partition_point(|outside| outside.until.time <= call.enter);
            if let Some(&OutsideMpi { since, until }) = self.outside_mpi.get(next)
                && since <= call.enter
                && until.time <= call.leave
            {
                reply(call.serial + 1, until);
            }
        }
        self.calls.retain(|(_, call)| call.leave > horizon);
        self.releases.retain(|(_, release)| release.leave > horizon);
        self.outside_mpi.clear();
    }

    /// Lock Contention: returns the last moment during `call` at which another origin released a conflicting lock.
    fn latest_conflict(&self, origin: u32, call: PassiveCall) -> Option<CallEntry> {
        let begun =
            self.releases.partition_point(|(_, release)| (release.window, release.enter) <= (call.window, call.leave));
        let candidates = self.releases[..begun].iter().rev().take(RELEASES_SEARCHED);
        let conflict = |&(rank, release): &(u32, LockRelease)| {
            let conflicts =
                rank != origin && release.window == call.window && (release.is_exclusive || call.is_exclusive);
            // A lock is normally taken to be free when its unlock returns. But the next holder can get it, and return,
            // before that, and then the entry into the unlock counts instead. If both calls are unlocks, or the other
            // one began before `call` did, it is more likely that the other origin got the lock second.
            let time = if release.leave <= call.leave {
                release.leave
            } else if call.unlocks {
                return None;
            } else {
                release.enter
            };
            (conflicts && time > call.enter).then_some(CallEntry { time, rank, location: release.location })
        };
        candidates.filter_map(conflict).max()
    }
}
