//! Tells the user, at the exit, why an MPI that was started has not been measured.

use std::ffi::c_int;

use popmeter_callpath::linking::{SymbolScope, is_own};
use popmeter_callpath::loader::{LoadedObject, find_object};
use popmeter_profile::entry::call;

use crate::adapters::mpi::library::handle::out;
use crate::adapters::mpi::library::instance::OPENSHMEM_SYMBOL;
use crate::host::stderr::say_once_per_job;

/// The address of `PMPI_Initialized`, if the process has an MPI library and that has been initialised.
fn initialised_mpi() -> Option<usize> {
    let has_mpi_name = |object: &LoadedObject<'_>| {
        let is_mpi = object.name().to_bytes().rsplit(|&byte| byte == b'/').next()?.starts_with(b"libmpi");
        object.segments(libc::PT_LOAD).next().map(|(range, _)| range.start).filter(|_| is_mpi)
    };
    let scope = find_object(has_mpi_name).and_then(SymbolScope::around).unwrap_or(SymbolScope::GLOBAL);
    let initialized = scope.symbol(c"PMPI_Initialized")?;
    let mut flag: c_int = 0;
    // SAFETY: `MPI_Initialized` may be called at any time, and takes a place for an `int`.
    unsafe { call(initialized, [out(&mut flag)]) };
    (flag != 0).then_some(initialized)
}

/// The place of an object in the loader's list, where the executable has place 0.
fn place(is_meant: impl Fn(&LoadedObject<'_>) -> bool) -> Option<usize> {
    let mut places = 0..;
    find_object(|object| places.next().filter(|_| is_meant(object)))
}

/// To be called only if no call that starts MPI has passed through popmeter.
pub fn explain() {
    let Some(mpi) = initialised_mpi() else { return };
    // Open MPI's OpenSHMEM starts MPI through a function of its own.
    if SymbolScope::providing(OPENSHMEM_SYMBOL, mpi).is_some() {
        return say_once_per_job(
            "the program uses OpenSHMEM, which popmeter does not measure, and no call of MPI_Init was seen. So there \
             is no profile of the job. For OpenSHMEM, use another tool, such as Score-P.",
        );
    }
    let of_mpi = place(|object| object.segment_at(mpi).is_some());
    let of_popmeter = place(|object| object.segments(libc::PT_LOAD).any(|(range, _)| is_own(range.start)));
    let cause = if of_mpi == Some(0) {
        "MPI is linked into the executable. Link it as a shared library."
    } else if of_mpi < of_popmeter {
        "MPI's library was loaded before popmeter's, and so gets the calls. Start the program with popmeter run, or \
         put libpopmeter.so before MPI in LD_PRELOAD or on the link line."
    } else {
        "That happens with dlsym on MPI's own handle, with RTLD_DEEPBIND, and with a library that starts MPI through \
         its internal functions. Call MPI_Init by name, from code that is loaded without RTLD_DEEPBIND."
    };
    say_once_per_job(&format!(
        "the program started MPI without passing through popmeter, so its MPI calls were not measured. {cause}"
    ));
}
