//! What an MPI operation transfers, and with whom.
//!
//! A call's arguments are boiled down to a `Traffic` (`counts`). It says what to count when the operation starts and
//! when it completes, and has the `Partners` (`partners`) that go into the event log. A blocking call does all of that
//! at once. For a nonblocking one, `requests` remembers the rest until a wait or a test completes it. `persistent`
//! keeps the event that each start of a persistent request logs.

pub mod counts;
pub mod partners;
pub mod persistent;
pub mod requests;
