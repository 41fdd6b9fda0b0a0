//! What the program itself marks: regions, the stopping and starting of the measurement, and instrumented functions.
//!
//! `regions` has the functions of `popmeter.h`, and `compiler_hooks` those that `-finstrument-functions` calls.
//! `exports` makes entry points of both. `filter` applies the user's filter file to the names.

mod compiler_hooks;
mod exports;
mod filter;
pub mod regions;

use std::sync::atomic::Ordering;

use popmeter_reduce::ProcessMeasurement;
use popmeter_settings::Settings;

use crate::host::c_library;
use crate::lifecycle::adapter::Adapter;

pub struct UserAdapter;

impl Adapter for UserAdapter {
    fn resolve_c_library(&self) {
        c_library::prepare(exports::COMPILER_HOOKS.iter().map(|export| &export.next));
    }

    fn check_settings(&self, settings: &Settings) -> Option<String> {
        filter::load(settings.filter.as_deref()?)
    }

    fn begin(&self, settings: &Settings) {
        compiler_hooks::MUTES.store(settings.mute, Ordering::Relaxed);
    }

    fn after_dlclose(&self) {
        compiler_hooks::UNLOADS.fetch_add(1, Ordering::Relaxed);
    }

    fn add_results(&self, _: &Settings, results: &mut ProcessMeasurement) {
        results.recording.muted = compiler_hooks::MUTED.lock().clone();
    }
}
