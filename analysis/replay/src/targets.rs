//! Passive-target epochs, on the target: only it can tell whom an origin's call has waited for.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::exchange::Outbox;
use crate::operation::{Entry, Key, Message};

/// Of the releases before the end of a call, only this many of the latest are looked at.
const RELEASES_SEARCHED: usize = 64;

/// An origin's call in a passive-target epoch. It knows a wait for a lock as `serial`, and one for progress as the next.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Query {
    pub window: Key,
    pub serial: u64,
    pub enter: u64,
    pub leave: u64,
    pub is_exclusive: bool,
    pub unlocks: bool,
}

/// An origin's call to unlock.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Release {
    pub window: Key,
    pub enter: u64,
    pub leave: u64,
    pub location: u32,
    pub is_exclusive: bool,
}

/// Calls stay here, with their ranks, until the replay is past their end.
#[derive(Default)]
pub struct Target {
    pub queries: Vec<(u32, Query)>,
    pub releases: Vec<(u32, Release)>,
    /// When this rank was out of MPI in the present stretch: from a time until the entry into a call.
    pub absences: Vec<(u64, Entry)>,
}

impl Target {
    pub fn answer(&mut self, horizon: u64, outbox: &mut Outbox) {
        self.releases.sort_by_key(|(_, release)| (release.window, release.enter));
        for &(origin, query) in &self.queries {
            let mut reply = |serial, entry| outbox.send(origin, Message::Partner { serial, entry, port: None });
            self.latest_conflict(origin, query).inspect(|&entry| reply(query.serial, entry));
            let absence = self.absences.get(self.absences.partition_point(|(_, back)| back.time <= query.enter));
            if let Some(&(_, back)) = absence.filter(|(since, back)| *since <= query.enter && back.time <= query.leave)
            {
                reply(query.serial + 1, back);
            }
        }
        self.queries.retain(|(_, query)| query.leave > horizon);
        self.releases.retain(|(_, release)| release.leave > horizon);
        self.absences.clear();
    }

    fn latest_conflict(&self, origin: u32, query: Query) -> Option<Entry> {
        let begun = self
            .releases
            .partition_point(|(_, release)| (release.window, release.enter) <= (query.window, query.leave));
        let candidates = self.releases[..begun].iter().rev().take(RELEASES_SEARCHED);
        let conflict = |&(rank, release): &(u32, Release)| {
            let conflicts =
                rank != origin && release.window == query.window && (release.is_exclusive || query.is_exclusive);
            // The next holder can have the lock before the last one is back from its call. If that has been in its
            // call all along, or both are unlocking, the order is the other way round.
            let time = if release.leave <= query.leave {
                release.leave
            } else {
                Some(release.enter).filter(|_| !query.unlocks)?
            };
            (conflicts && time > query.enter).then_some(Entry { time, rank, location: release.location })
        };
        candidates.filter_map(conflict).max()
    }
}
