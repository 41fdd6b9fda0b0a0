//! Finds the wait states in a chunk, once each operation knows its partner.
//!
//! All waits have one form. If a call is entered before its partner, it waits from its own entry until the
//! partner's, but never beyond its own end. For Late Sender:
//!
//! ```text
//! sender    ------------------------[ MPI_Send ]------
//! receiver  ------[ MPI_Recv                     ]----
//!                 |<- Late Sender ->|
//! ```
//!
//! - `rules` says, for each kind of operation, whether a call counts as waiting and in which wait state. A call that
//!   completes several operations waits for the latest of their partners.
//! - `analyzer` goes through the chunk's calls in order. It applies the rules, measures and charges each wait, extends
//!   the timelines (`crate::timeline`), and queues the master's calls for re-timing (`crate::ideal`).
//! - `wrong_order` moves a Late Sender to Wrong Order afterwards, if an older message is received later.
//! - `teams` finds the waits of OpenMP threads for each other.
//!
//! To add a wait state, declare it in `popmeter_metrics::WaitState`, give it a rule in `rules`, and say in
//! `DelayKind::of` where its costs go.

pub mod analyzer;
mod rules;
mod teams;
mod wrong_order;
