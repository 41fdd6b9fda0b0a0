//! The library's part in the life of a process: its loading, the unloading of other libraries, and the exit.
//!
//! The preload also lands in launchers and shells. In those, nothing here opens a file, starts a thread or prints.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_callpath::linking::SymbolScope;
use popmeter_callpath::{linking::feature_probes, loader};
use popmeter_profile::entry::call;
use popmeter_reduce::Ending;

use crate::host::guard::guarded;
use crate::host::identity::{has_measured_process, is_forked_child, process_start_nanos};
use crate::host::stderr::note_stderr;
use crate::lifecycle::adapter::all_adapters;
use crate::lifecycle::{snapshots, standalone};
use crate::signals::termination;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

unsafe extern "C" {
    fn __cxa_atexit(handler: extern "C" fn(*mut c_void), argument: *mut c_void, module: *mut c_void) -> c_int;
}

extern "C" fn on_load() {
    guarded(|| {
        process_start_nanos();
        note_stderr();
        crate::signals::exports::prepare();
        for adapter in all_adapters() {
            adapter.resolve_c_library();
        }
        snapshots::stop_with_this_thread();
        // SAFETY: this is the function's only call. It registers handlers for `fork`, and since it does so early, the
        // allocator's lock is taken only after the program's own handlers have run.
        unsafe { dlmalloc::enable_alloc_after_fork() };
        feature_probes::clear_weak_references(&SymbolScope::NEXT, |_| true);
        for adapter in all_adapters() {
            adapter.on_load();
        }
        // The handler is tied to no module and registered before `main`. So it runs after all destructors, which may
        // still call `MPI_Finalize`.
        // SAFETY: the library is never unloaded, so the handler stays valid.
        unsafe { __cxa_atexit(after_destructors, std::ptr::null_mut(), std::ptr::null_mut()) };
    });
}

extern "C" fn on_unload() {
    guarded(|| {
        for adapter in all_adapters() {
            adapter.on_unload();
        }
    });
}

extern "C" fn after_destructors(_: *mut c_void) {
    if !has_measured_process() {
        guarded(|| {
            for adapter in all_adapters() {
                adapter.on_exit_without_measurement();
            }
        });
    } else if !is_forked_child() {
        guarded(end_measurement);
    }
}

/// Writes the results of a measurement that lasts until the exit, or else saves a snapshot of one that has ended early.
fn end_measurement() {
    termination::die_if_terminated();
    let is_written =
        standalone::write_results_at_exit() || all_adapters().iter().any(|adapter| adapter.write_results_at_exit());
    if !is_written {
        // If the window has been closed and its results written, as by `MPI_Finalize`, this does nothing.
        snapshots::save_before(Ending::Exit);
    }
}

/// Interposes `dlclose`. Code addresses may mean something else after a library has gone, and there is no other way to
/// learn of that in time.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // This is not a `OnceLock`, because a thread that waited on one here might be holding the loader's lock.
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    if NEXT.load(Ordering::Relaxed) == 0 {
        NEXT.store(SymbolScope::NEXT.symbol(c"dlclose").unwrap_or(0), Ordering::Relaxed);
    }
    let next = NEXT.load(Ordering::Relaxed);
    // SAFETY: the C library always has the function, and the argument is the program's.
    let result = loader::while_unloading(|| unsafe { call(next, [handle as usize]) });
    for adapter in all_adapters() {
        adapter.after_dlclose();
    }
    result
}
