//! The hooks through which a paradigm takes part in the life cycle.
//!
//! To add a paradigm, implement [`Adapter`] in a new module under `adapters/`, and add it to the list in
//! `adapters/mod.rs`. Its exported functions report to the recorder directly, so no hook is on the hot path.

use popmeter_primitives::OutOfMemory;
use popmeter_profile::entry::InterceptedCall;
use popmeter_profile::{Recorder, Thread};
use popmeter_reduce::ProcessMeasurement;
use popmeter_settings::Settings;

/// One paradigm's part in the life of the process. Every hook does nothing by default. They are declared in the order
/// in which they are usually called.
pub trait Adapter: Sync {
    /// Looks up the real definitions of the C library's functions that the adapter exports. This comes first when the
    /// library is loaded, since popmeter and signal handlers may call those functions from then on.
    fn resolve_c_library(&self) {}

    /// The library has been loaded. That also happens in launchers and shells, so this must not open a file, start a
    /// thread or print. Another library's constructor may have started a measurement before it.
    fn on_load(&self) {}

    /// Whether the program is linked with a runtime whose init call, such as `MPI_Init`, is going to start a
    /// measurement. That measurement will then print the messages about the settings.
    fn expects_init_call(&self) -> bool {
        false
    }

    /// Prepares what the settings ask for, when they have been read. Returns a message if a part cannot be had.
    fn check_settings(&self, _settings: &Settings) -> Option<String> {
        None
    }

    /// A measurement is about to start. If it replaces one that `MPI_Session_init` has started, the recorder of that
    /// one is still running, and [`Self::end`] is not called for it.
    fn begin(&self, _settings: &Settings) {}

    /// The window has opened. `init` is the call that has opened it, if there is one.
    fn after_opening(&self, _settings: &Settings, _recorder: &'static Recorder, _init: Option<InitCall>) {}

    /// Called on the thread that saves snapshots, if there is one.
    fn every_half_minute(&self) {}

    /// The program has called `dlclose`, so a code address may now belong to another function. This runs inside the
    /// program's call without any guard, so it must not panic, take a lock or change `errno`.
    fn after_dlclose(&self) {}

    /// A call such as `MPI_Finalize` is about to close the window, on the calling thread. This is the last chance to fetch
    /// results from a runtime.
    fn before_closing(&self) {}

    /// Adds the adapter's own state to the results of a snapshot or of the whole run. It may be called on any thread.
    fn add_results(&self, _settings: &Settings, _results: &mut ProcessMeasurement) {}

    /// Adds sentences that tell the reader of the report what was not measured. It may be called on any thread.
    fn add_notes(&self, _settings: &Settings, _notes: &mut Vec<String>) {}

    /// The recorder is about to stop, because the measurement ends or is thrown away, or in the child of a `fork`. This
    /// may be called more than once, and must be async-signal-safe.
    fn end(&self) {}

    /// Undoes the adapter's changes to the process in the child of a `fork`, after [`Self::end`]. This must be
    /// async-signal-safe.
    fn after_fork_in_child(&self) {}

    /// The library's destructor is running, as the process exits.
    fn on_unload(&self) {}

    /// The process exits. If the adapter has closed a window and has put off writing its results, it writes them
    /// now and returns `true`. If no adapter does, the run has ended early and a snapshot is saved.
    fn write_results_at_exit(&self) -> bool {
        false
    }

    /// The process exits, and no measurement was ever called for. The adapter may tell the user why.
    fn on_exit_without_measurement(&self) {}
}

/// All adapters, in the order in which their hooks are called.
///
/// Adapters use the life cycle, so it must not import them. Nor can they register when the library is loaded, because
/// another library's constructor may call `MPI_Init` before that. So the list is found through the linker.
pub fn all_adapters() -> &'static [&'static dyn Adapter] {
    unsafe extern "Rust" {
        // The linker defines this symbol as the start of the section `popmeter_adapters`.
        #[link_name = "__start_popmeter_adapters"]
        static LIST: &'static [&'static dyn Adapter];
    }
    // SAFETY: the section holds exactly one static, `adapters::ADAPTERS`, which has this type and never changes.
    unsafe { LIST }
}

// Without this, LLD would export the symbol from the library.
std::arch::global_asm!(".hidden __start_popmeter_adapters");

/// A runtime whose init call, such as `MPI_Init`, opens the window of a measurement.
pub trait InitialisedRuntime: Sync {
    /// An address in the runtime's code. The frames of that module are left out of call paths.
    fn code_address(&self) -> usize;

    /// What the runtime says of its name and version.
    fn version_text(&self) -> Option<String>;

    /// Logs the objects that exist from the start, such as `MPI_COMM_WORLD`. The window has just opened.
    fn log_predefined(&self, thread: &mut Thread) -> Result<(), OutOfMemory>;

    /// Lets the runtime's wrappers measure from now on.
    fn start_measuring(&'static self);
}

/// The call that has initialised a runtime. It has not yet returned to the program.
#[derive(Clone, Copy)]
pub struct InitCall {
    pub runtime: &'static dyn InitialisedRuntime,
    pub call: InterceptedCall,
    /// When the real function was entered, in nanoseconds of the monotonic clock.
    pub entered: u64,
    /// When it returned, on the same clock.
    pub returned: u64,
}
