//! The one model of OpenMP, which the events of every runtime feed.
//!
//! A member of a team counts its own time from the start of the region's body until it arrives at the closing barrier,
//! or until the end of the last task that it runs there. The rest (the fork, that barrier and the waiting in it) is
//! counted by the master after the join, from the times that each member has left in its `MemberRecord`. So nothing
//! depends on events that runtimes report late or not at all. The runtime's own fork and barriers order all accesses
//! to an [`OmpTeam`].
//!
//! `team` has the memory that members share, and `state` what each thread keeps to itself. The events are methods of
//! [`OpenMpState`], in `parallel`, `barriers` and `tasks`. `join` is the master's counting after the join, and
//! `contention` measures the waiting for locks.

mod barriers;
mod contention;
mod join;
mod parallel;
pub(crate) mod state;
mod tasks;
mod team;
#[cfg(test)]
mod tests;

pub use contention::{needs_releases, note_acquisition, note_release};
pub use state::OpenMpState;
pub use team::OmpTeam;
