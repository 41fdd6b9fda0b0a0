//! What popmeter keeps about communicators and windows.
//!
//! `communicators` caches the answers to queries, such as a communicator's size. `comm_ids` gives each communicator and
//! window an id that all its members agree on, for the replay, and `comm_numbers` its short name in the event log.
//! Both kinds of record are found by handle in a `HandleMap` (`handle_map`), which any thread may read without a lock,
//! and hold their data in `atomic_words`. `freed` lets one thread free an object while another is in a call on it.

pub mod atomic_words;
pub mod comm_ids;
mod comm_numbers;
pub mod communicators;
pub mod freed;
pub mod handle_map;
