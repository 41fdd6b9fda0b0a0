//! POSIX and stdio calls on files.
//!
//! They are measured only on a thread that the recorder knows and that is computing. That leaves out the calls of MPI,
//! of the OpenMP runtime and of popmeter itself.
//!
//! `exports` lists the interposed functions, each with what it acts on and how many bytes it moves (`call_shape`).
//! `wrapper` measures any of them by that description, and `untimed` only counts those that are too frequent for that.
//! `descriptors` knows which descriptors are files, and `stream` looks into a `FILE`.

mod call_shape;
mod descriptors;
mod exports;
mod stream;
mod untimed;
mod wrapper;

use std::sync::atomic::Ordering;

use popmeter_reduce::ProcessMeasurement;
use popmeter_settings::Settings;

use crate::lifecycle::adapter::Adapter;

pub struct PosixIoAdapter;

impl Adapter for PosixIoAdapter {
    fn resolve_c_library(&self) {
        exports::prepare();
    }

    fn begin(&self, settings: &Settings) {
        descriptors::note_pseudo_file_systems();
        wrapper::IS_ON.store(settings.io, Ordering::Relaxed);
    }

    fn add_results(&self, settings: &Settings, results: &mut ProcessMeasurement) {
        results.has_io = settings.io;
    }
}
