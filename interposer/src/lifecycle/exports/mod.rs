//! Functions of the C library that are interposed although their calls are not measured, because popmeter must learn of
//! them, or must get out of their way. Each ends in the next definition of its own name.
//!
//! - `libraries`: loading and unloading.
//! - `departures`: ways to leave a process or a call that no handler or wrapper would see.
//! - `pauses`: yields, sleeps and other calls that block.
//! - `resources`: calls that popmeter's thread or its memory could make fail.

mod departures;
mod libraries;
mod pauses;
mod resources;

pub use departures::end_without_handlers;

use crate::host::c_library;

pub fn prepare() {
    let all = [departures::EXPORTS, libraries::EXPORTS, pauses::EXPORTS, resources::EXPORTS];
    c_library::prepare(all.into_iter().flatten().map(|export| &export.next));
    pauses::redirect_condition_variables();
}
