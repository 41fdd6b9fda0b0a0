//! OpenMP, from two sources that feed the recorder's one model of teams.
//!
//! Code from GCC calls `GOMP_*` functions, which are interposed, whichever runtime is behind them. Code from LLVM's and
//! Intel's compilers is seen through the runtime's OMPT callbacks. A callback that comes from inside an interposed call
//! is ignored like any nested call, so GCC's code on LLVM's runtime is counted once.

mod blind_spots;
mod exports;
mod gomp;
mod operations;
mod tasks;
mod tool;

use std::sync::OnceLock;

use popmeter_callpath::linking::{Next, Scope};
use popmeter_profile::{Recorder, Site, Team, with_thread};

pub use blind_spots::{unmeasured, unmeasured_tasks};

static STARTER: OnceLock<fn()> = OnceLock::new();

/// Sets what to call when a team is forked while no recorder is running, and finds the runtime if it is loaded.
pub fn prepare(starter: fn()) {
    STARTER.get_or_init(|| starter);
    if Scope::NEXT.symbol(exports::LANDMARK).is_some() {
        blind_spots::look_ahead();
        functions().for_each(Next::prepare);
        // LLVM's name for all its symbols' version, and libgomp's for its current locks.
        let versions = [c"VERSION", c"OMP_3.0"];
        exports::LOCK_ROUTINES.iter().for_each(|&(export, entry)| export.next.redirect(&versions, entry as usize));
    }
}

fn functions() -> impl Iterator<Item = &'static Next> {
    exports::EXPORTS.iter().map(|(export, _)| &export.next).chain(&gomp::QUERIES)
}

#[inline]
fn ensure_recorder() {
    if let Some(start) = STARTER.get().filter(|_| Recorder::running().is_none()) {
        start();
    }
}

fn fork(site: Site) -> Option<&'static Team> {
    if blind_spots::is_blind() {
        return None;
    }
    ensure_recorder();
    with_thread(|thread| thread.fork(&site))?
}
