//! The part of a thread's measurement that is the same for all paradigms.
//!
//! `state` defines `ThreadCore`, and how a thread enters and leaves a measured call. A wrapper describes the call with
//! an `EventSite` (`site`), for which `locator` finds the call path, at a cost that `new_paths` counts and bounds.
//! `throttling` leaves very frequent calls untimed, and `logging` writes the thread's events to the log.
//!
//! A call path starts at the thread's *base*: the root of the call tree, or the innermost open construct that contains
//! the program's own code. Every paradigm's paths can hang under a user region or an instrumented function, so the
//! stack of those is kept here too: `region_stack` has the data, and `regions` opens and closes them.

mod followed;
pub(crate) mod locator;
pub(crate) mod logging;
mod new_paths;
#[cfg(test)]
mod polling_tests;
pub(crate) mod region_stack;
pub(crate) mod regions;
pub(crate) mod site;
pub(crate) mod state;
pub(crate) mod throttling;
#[cfg(test)]
mod throttling_tests;
