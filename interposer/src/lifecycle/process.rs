//! The library's part in the life of a process: its loading, and the exit.
//!
//! The preload also lands in launchers and shells. In those, nothing here opens a file, starts a thread or prints.

use std::ffi::{CStr, c_int, c_void};

use popmeter_callpath::linking::{SymbolScope, loading, visibility};
use popmeter_primitives::holds_lock;

use crate::host::allocator;
use crate::host::c_library::is_in_c_library;
use crate::host::checkers::keep_clear_of_tools;
use crate::host::guard::{guarded, guarded_on_large_stack};
use crate::host::identity::{has_measured_process, is_forked_child, note_process_start};
use crate::host::stderr::note_stderr;
use crate::lifecycle::adapter::all_adapters;
use crate::lifecycle::setup::say_held_messages;
use crate::lifecycle::snapshots::EarlyEnd;
use crate::lifecycle::{exports, snapshots, standalone};
use crate::signals::{signal_stacks, termination};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

unsafe extern "C" {
    fn __cxa_atexit(handler: extern "C" fn(*mut c_void), argument: *mut c_void, module: *mut c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: extern "C" fn(*mut c_void), module: *mut c_void) -> c_int;
}

extern "C" fn on_load() {
    guarded(|| {
        keep_clear_of_tools();
        note_process_start();
        note_stderr();
        crate::signals::exports::prepare();
        exports::prepare();
        for adapter in all_adapters() {
            adapter.resolve_c_library();
        }
        snapshots::stop_with_this_thread();
        signal_stacks::reserve_thread_key();
        popmeter_profile::reserve_thread_key();
        allocator::lock_across_forks();
        loading::clear_weak_references(&SymbolScope::NEXT, |_| true);
        for adapter in all_adapters() {
            adapter.on_load();
        }
        // Exports are shown again when a library is loaded, which popmeter sees only if it precedes the C library.
        if SymbolScope::GLOBAL.symbol(c"dlopen").is_some_and(|dlopen| !is_in_c_library(dlopen)) {
            visibility::hide_unprovided(stands_alone);
        }
        // The handlers are tied to no module and registered before `main`. So they run after all destructors, which may
        // still call `MPI_Finalize`.
        // SAFETY: the library is never unloaded, so the handlers stay valid.
        unsafe {
            __cxa_atexit(after_destructors, std::ptr::null_mut(), std::ptr::null_mut());
            __cxa_at_quick_exit(at_quick_exit, std::ptr::null_mut());
        }
    });
}

/// Whether an export does its whole work by itself, and so needs no other definition to forward to.
fn stands_alone(name: &CStr) -> bool {
    name.to_bytes().starts_with(b"popmeter_") || [c"ompt_start_tool", c"InitializeInjection"].contains(&name)
}

extern "C" fn on_unload() {
    guarded(|| {
        for adapter in all_adapters() {
            adapter.on_unload();
        }
    });
}

extern "C" fn after_destructors(_: *mut c_void) {
    // A signal handler has called `exit` in the middle of popmeter's own work, whose lock will never be released.
    if holds_lock() {
        return;
    }
    if !has_measured_process() {
        guarded(|| {
            for adapter in all_adapters() {
                adapter.on_exit_without_measurement();
            }
            say_held_messages();
        });
    } else if !is_forked_child() {
        termination::die_if_terminated();
        guarded_on_large_stack(end_measurement);
    }
}

/// Writes the results of a measurement that lasts until the exit, or else saves a snapshot of one that has ended early.
fn end_measurement() {
    say_held_messages();
    let is_written =
        standalone::write_results_at_exit() || all_adapters().iter().any(|adapter| adapter.write_results_at_exit());
    if !is_written {
        // If the window has been closed and its results written, as by `MPI_Finalize`, this does nothing.
        snapshots::save_before(EarlyEnd::Exit);
    }
}

extern "C" fn at_quick_exit(_: *mut c_void) {
    exports::end_without_handlers(EarlyEnd::Exit);
}
