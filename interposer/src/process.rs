//! The library's part in the life of a process: loading, unloading of others, forks and the exit.
//!
//! The preload also lands in launchers and shells. In those, nothing here opens a file, starts a thread or prints.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Once, OnceLock};

use popmeter_callpath::linking::{Next, Scope};
use popmeter_callpath::{loader, probes};
use popmeter_counters::{Clock, monotonic_nanos};
use popmeter_profile::Recorder;

use crate::library::LANDMARK;
use crate::library::{Mpi, out};
use crate::{host, life, saver, signals, table};
use popmeter_profile::entry::call;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

unsafe extern "C" {
    fn __cxa_atexit(handler: extern "C" fn(*mut c_void), argument: *mut c_void, module: *mut c_void) -> c_int;
}

/// The id of the process in which a measurement was first called for.
static MEASURED_PROCESS: OnceLock<u32> = OnceLock::new();
static SAW_MPI: AtomicBool = AtomicBool::new(false);

/// When the process began, as far as can be seen. Another library's constructor may call MPI before ours has run.
pub fn birth() -> u64 {
    birth_on(Clock::Nanos(monotonic_nanos))
}

pub fn birth_on(clock: Clock) -> u64 {
    static BIRTH: OnceLock<[u64; 2]> = OnceLock::new();
    let [nanos, cycles] = *BIRTH.get_or_init(|| [monotonic_nanos(), Clock::Cycles.now()]);
    if matches!(clock, Clock::Cycles) { cycles } else { nanos }
}

/// A child inherits the measurement, but must neither go on with it nor write it.
pub fn is_forked_child() -> bool {
    MEASURED_PROCESS.get().is_some_and(|&id| id != std::process::id())
}

extern "C" fn on_load() {
    host::unnoticed(|| {
        birth();
        host::note_stderr();
        signals::prepare();
        crate::files::prepare();
        saver::stop_with_this_thread();
        // SAFETY: this is its only call. Coming early, its lock is taken after the program's own handlers have run.
        unsafe { dlmalloc::enable_alloc_after_fork() };
        probes::clear_weak_references(&Scope::NEXT, |_| true);
        popmeter_ompt::prepare(life::start_without_mpi);
        if Scope::NEXT.symbol(LANDMARK).is_some() {
            withdraw_missing_functions(&Scope::NEXT);
        }
        // SAFETY: the library is never unloaded. Tied to no module and registered before `main`, the handler runs
        // after all destructors, which may still call MPI_Finalize.
        unsafe { __cxa_atexit(after_destructors, std::ptr::null_mut(), std::ptr::null_mut()) };
    });
}

/// Not for an unknown MPI in a local scope: that may be one plugin's serial stand-in, with the real one yet to come.
pub fn withdraw_missing_functions(scope: &Scope) {
    static DONE: Once = Once::new();
    let functions = || table::EXPORTS.iter().map(|export| &export.next);
    DONE.call_once(|| {
        functions().filter(|_| !scope.is_local()).for_each(Next::prepare);
        probes::withdraw_exports(functions().filter(|next| next.global().is_none()).map(|next| next.name), scope);
    });
}

/// To be called before a measurement starts.
pub fn claim() {
    extern "C" fn in_child() {
        Mpi::set_measured(None);
        Recorder::stop();
        host::drop_spare_stderr();
        signals::give_back();
        crate::termination::unwatch();
    }
    if MEASURED_PROCESS.set(std::process::id()).is_ok() {
        host::note_stderr();
        // SAFETY: the handlers do only what is allowed around a fork, and are registered once.
        unsafe { libc::pthread_atfork(Some(saver::before_fork), Some(saver::after_fork), Some(in_child)) };
    }
}

pub fn has_seen_mpi() -> bool {
    SAW_MPI.load(Ordering::Relaxed)
}

/// To be called on each way into MPI.
pub fn meet_mpi(caller: usize) {
    claim();
    SAW_MPI.store(true, Ordering::Relaxed);
    // MPI may have come with `dlopen` since the library was loaded.
    if let Some(scope) = Scope::providing(LANDMARK, caller) {
        probes::clear_weak_references(&scope, |name| name.to_string_lossy().contains("MPI"));
    }
}

/// Explains a run in which MPI was used behind popmeter's back.
extern "C" fn on_unload() {
    host::unnoticed(|| {
        let has_mpi_name = |object: &loader::Object<'_>| {
            let name = object.name().to_string_lossy();
            let is_mpi = name.rsplit('/').next()?.starts_with("libmpi");
            is_mpi.then(|| object.segments(libc::PT_LOAD).next()).flatten().map(|(range, _)| range.start)
        };
        if has_seen_mpi() || is_forked_child() {
            return;
        }
        let scope = loader::find_object(has_mpi_name).and_then(Scope::around).unwrap_or(Scope::GLOBAL);
        let Some(initialized) = scope.symbol(c"PMPI_Initialized") else { return };
        let mut flag: c_int = 0;
        // SAFETY: this may be called at any time, and takes a place for an `int`.
        unsafe { call(initialized, [out(&mut flag)]) };
        if flag != 0 {
            host::say_once_per_job(
                "the program started MPI without passing through popmeter, so nothing was measured. That happens with \
                 a static MPI, with dlsym on MPI's own handle, and with RTLD_DEEPBIND. Link MPI as a shared library \
                 and call it by name.",
            );
        }
    });
}

extern "C" fn after_destructors(_: *mut c_void) {
    match MEASURED_PROCESS.get() {
        Some(_) if is_forked_child() => {}
        Some(_) => _ = host::unnoticed(life::exit),
        None => _ = host::unnoticed(explain_unseen_threads),
    }
}

/// For a program without MPI, whose threads were all there was to see.
fn explain_unseen_threads() {
    // SAFETY: where the C library has this variable, it is a flag of one byte.
    let had_threads =
        Scope::GLOBAL.symbol(c"__libc_single_threaded").is_some_and(|flag| unsafe { *(flag as *const u8) } == 0);
    if let Some(why) = had_threads.then(|| popmeter_ompt::unmeasured(false)).flatten() {
        host::say_once_per_job(&format!("OpenMP was not measured, so there is no profile: {why}."));
    }
}

/// The answer to a call that has no real function behind it.
#[cold]
pub fn missing_function(name: &str) -> c_int {
    /// `MPI_ERR_OTHER` in one family and `MPI_ERR_INTERN` in the other.
    const ERROR: c_int = 16;
    host::unnoticed(|| {
        host::say_once_per_job(&format!(
            "the program called {name}, which no loaded library has, so the call fails. It probably found popmeter's \
             own symbol with dlsym before loading MPI; load MPI first."
        ));
    });
    ERROR
}

/// Code addresses mean something else after a module has gone, and there is no other way to learn of that in time.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // Not a `OnceLock`: a thread that waited on one here might be holding the loader's lock.
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    if NEXT.load(Ordering::Relaxed) == 0 {
        NEXT.store(Scope::NEXT.symbol(c"dlclose").unwrap_or(0), Ordering::Relaxed);
    }
    let next = NEXT.load(Ordering::Relaxed);
    // SAFETY: the C library always has the function, and the argument is the program's.
    let result = loader::while_unloading(|| unsafe { call(next, [handle as usize]) });
    crate::functions::UNLOADS.fetch_add(1, Ordering::Relaxed);
    result
}
