//! OpenMP, from two sources that feed the recorder's one model of teams.
//!
//! Code from GCC calls `GOMP_*` functions, which `gomp` interposes, whichever runtime is behind them. Code from LLVM's
//! and Intel's compilers is seen through the runtime's OMPT callbacks, in `tool`. A callback that comes from inside an
//! interposed call is ignored like any nested call, so GCC's code on LLVM's runtime is counted once.
//!
//! Both sources name constructs by the statics in `operations`, and share the helpers in `events`. `coverage` finds out
//! whether the program has threads that neither source can see.

mod coverage;
mod events;
mod gomp;
mod omp_tools;
mod operations;
mod tool;

use popmeter_callpath::linking::SymbolScope;

pub use coverage::{is_in_runtime, why_threads_are_unmeasured};
pub use gomp::imports::note_on_unknown_entry_points;
pub use gomp::tasks::note_on_unmeasured_tasks;

/// Finds the OpenMP runtime, if it is loaded. `start_measurement` will be called whenever a team is forked while no
/// recorder is running.
pub fn prepare(start_measurement: fn()) {
    events::set_measurement_starter(start_measurement);
    if SymbolScope::NEXT.symbol(gomp::forward::PROBE_SYMBOL).is_some() {
        coverage::check_ompt_availability();
        gomp::exports::prepare();
    }
}
