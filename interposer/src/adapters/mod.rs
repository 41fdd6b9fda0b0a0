//! One module for each paradigm or other source of measurements.
//!
//! An adapter has the functions that it exports, which report to the recorder, and its state for the whole process. It
//! takes part in the life cycle by implementing [`Adapter`]. Its state for each thread, if it has any, is in
//! `profile/src/paradigms/`.

mod generated_code;
mod gpu;
mod mpi;
mod node;
mod openmp;
mod posix_io;
mod python;
mod sampling;
mod threads;
mod user;

use crate::lifecycle::adapter::Adapter;

/// The one list of adapters. Their hooks are called in this order, which is also that of their notes in a report.
///
/// `lifecycle::adapter::all_adapters` finds the list by the name of its section, which must hold nothing else.
#[used]
#[unsafe(link_section = "popmeter_adapters")]
static ADAPTERS: &[&dyn Adapter] = &[
    &openmp::OpenMpAdapter,
    &sampling::SamplingAdapter,
    &threads::ThreadsAdapter,
    &python::PythonAdapter,
    &generated_code::GeneratedCodeAdapter,
    &posix_io::PosixIoAdapter,
    &user::UserAdapter,
    &gpu::GpuAdapter,
    &node::NodeAdapter,
    &mpi::MpiAdapter,
];
