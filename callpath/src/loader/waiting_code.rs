//! Knows the code in which the threads of the usual pools spin while they wait for work or for each other.

use std::ffi::CStr;

use crate::loader::object::LoadedObject;

/// The C library's functions in which all CPU time is a cost of waiting. popmeter has wrappers of the same names.
const C_FUNCTIONS: [&CStr; 11] = [
    c"sched_yield",
    c"pthread_spin_lock",
    c"pthread_cond_wait",
    c"pthread_cond_timedwait",
    c"pthread_cond_clockwait",
    c"pthread_barrier_wait",
    c"pthread_join",
    c"sem_wait",
    c"sem_timedwait",
    c"sem_clockwait",
    c"clock_nanosleep",
];
/// The functions of OpenBLAS and of BLIS whose own code only waits for other threads.
const BLAS_FUNCTIONS: [&CStr; 4] =
    [c"exec_blas_async", c"exec_blas_async_wait", c"bli_thrcomm_barrier", c"bli_thrcomm_barrier_atomic"];

/// Which of one module's own code only waits.
pub(crate) struct WaitingCode {
    /// The addresses at which such functions start.
    pub functions: Vec<usize>,
    /// Whether all of it does. The library of TBB is its scheduler, while the loops that it runs are compiled into the
    /// program.
    pub is_scheduler: bool,
    /// Whether the function with which a thread starts does. That of OpenBLAS has no symbol.
    pub spins_in_thread_function: bool,
}

impl WaitingCode {
    pub fn of(object: &LoadedObject<'_>) -> Self {
        let definitions = object.definitions();
        let names: &[&CStr] = if object.is_c_library() || object.is_own() { &C_FUNCTIONS } else { &BLAS_FUNCTIONS };
        let file_name = object.file_name();
        Self {
            functions: names.iter().filter_map(|name| definitions.find(name)?.function).collect(),
            is_scheduler: file_name.starts_with(b"libtbb.") || file_name.starts_with(b"libtbb-"),
            spins_in_thread_function: file_name.windows(8).any(|part| part == b"openblas"),
        }
    }
}
