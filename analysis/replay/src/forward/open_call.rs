//! What is known of a call between its `Enter` and its `Leave`, which may lie in different chunks.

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
    pub channels: Vec<MatchKey>,
}
