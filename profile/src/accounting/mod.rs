//! Adds up one thread's times and counts. Nothing here reads the stack or decides what a call is.
//!
//! A thread's time is a sequence of intervals, which are either inside a call or computation between two calls. When an
//! interval ends, `thread_profile` adds its length to a total: a call's to the `NodeMetrics` of its call path, and
//! computation to the `ComputeInterval` of the two call paths around it. Those totals are in `totals`, where other
//! threads can read them. `path_node` is the thread's private handle for a call path. `slices` adds the same time up by
//! when it happened, and `counters` reads hardware counters at the ends of computation. `pending` holds the time that
//! samples have found in calls which were not timed, and `reattribution` moves such time from one total to another.

pub(crate) mod counters;
pub(crate) mod path_node;
pub(crate) mod pending;
mod reattribution;
pub(crate) mod slices;
pub(crate) mod thread_profile;
pub(crate) mod totals;
