//! What is known of a call between its `Enter` and its `Leave`, which may lie in different chunks.

use std::collections::BTreeSet;
use std::rc::Rc;

use popmeter_eventlog::RequestId;

use crate::matching::operation::{CommState, FinishMode, PendingOperation};
use crate::model::call::LoggedCall;
use crate::model::hash::MatchKey;

/// An operation that a call may have waited for by the time that it returns.
pub enum Finishing {
    Operation(Rc<PendingOperation>, FinishMode),
    /// A request that the call completes. It is looked up only when the call is left, because another thread may not
    /// yet have started it when the call is entered.
    Request(RequestId),
}

/// One thread, and the call that it is in.
#[derive(Default)]
pub struct ThreadInCall {
    pub call: LoggedCall,
    /// The thread's location, which changes only when it joins or leaves an OpenMP team.
    pub location: u32,
    pub finishing: Vec<Finishing>,
    /// The number of targets that the call has synchronised with, although its epoch has not accessed them.
    pub unneeded_synchronisations: u64,
    /// The communicators and windows that the call creates, each with its number in the log. Other threads see them
    /// only once the call returns, since until then they may still be using the same number for an older one.
    pub created: Vec<(u32, Rc<CommState>)>,
    /// The channels that the call sends on, and the bitwise complements of those that it receives on. If another
    /// thread's open call has the same entry, the order of the two operations is ambiguous.
    pub channels: ChannelList,
}

/// A list of channels that is cheap to fill, and that can be searched quickly even for an `MPI_Startall` of very many.
#[derive(Default)]
pub struct ChannelList {
    pub all: Vec<MatchKey>,
    /// The first `indexed_count` of `all`. Only a search in a long list fills this.
    index: BTreeSet<MatchKey>,
    indexed_count: usize,
}

impl ChannelList {
    pub fn contains(&mut self, channel: MatchKey) -> bool {
        const MOST_SCANNED: usize = 16;
        if self.all.len() - self.indexed_count > MOST_SCANNED {
            self.index.extend(&self.all[self.indexed_count..]);
            self.indexed_count = self.all.len();
        }
        self.all[self.indexed_count..].contains(&channel) || self.index.contains(&channel)
    }

    #[inline]
    pub fn clear(&mut self) {
        self.all.clear();
        if std::mem::take(&mut self.indexed_count) > 0 {
            self.index.clear();
        }
    }
}
