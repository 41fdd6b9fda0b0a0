//! MPI.
//!
//! Both `MPI_X` and `PMPI_X` are exported, since every Fortran binding ends in one of the two. Each forwards to the next
//! definition of its own name. Arguments pass through as machine words, and are read through a description of the ABI that
//! is chosen in `MPI_Init`. To add a call, add a row to `api/meanings.txt`.
//!
//! Each module uses only those that are listed after it:
//!
//! - `exports` turns the rows of that table into entry points.
//! - `calls` says what each kind of call counts and logs.
//! - `job` has the calls that start and end a measurement, and popmeter's own communication between ranks.
//! - `wrapper` is the frame around every measured call: enter, make the real call, count, leave.
//! - `traffic` describes what an operation transfers and with whom, and follows requests to their completion.
//! - `objects` keeps what is known about communicators and windows.
//! - `library` identifies the MPI library, and reads arguments according to its ABI.

mod calls;
mod exports;
mod job;
mod library;
mod objects;
mod traffic;
mod wrapper;

use std::sync::atomic::Ordering;

use popmeter_callpath::linking::Scope;
use popmeter_reduce::Measurement as RankResults;
use popmeter_settings::Settings;

use self::library::instance::MpiLibrary;
use crate::adapters::mpi::library::instance::PROBE_SYMBOL;
use crate::lifecycle::adapter::Adapter;

pub struct MpiAdapter;

impl Adapter for MpiAdapter {
    fn on_load(&self) {
        if self.expects_init_call() {
            job::init::withdraw_missing_functions(exports::EXPORTS, &Scope::NEXT);
        }
    }

    fn expects_init_call(&self) -> bool {
        Scope::NEXT.symbol(PROBE_SYMBOL).is_some()
    }

    fn add_results(&self, _: &Settings, results: &mut RankResults) {
        results.grids = calls::grids::GRIDS.lock().clone();
    }

    fn add_notes(&self, _: &Settings, notes: &mut Vec<String>) {
        if calls::requests::FREED_ACTIVE_RECEIVE.load(Ordering::Relaxed) {
            notes.push("Receives that were freed before a wait or test completed them are not counted.".into());
        }
        if calls::p2p::POSTED_SIZE_USED.load(Ordering::Relaxed) {
            notes.push("This MPI does not tell what MPI_Isendrecv received, so that counts at its posted size.".into());
        }
    }

    fn end(&self) {
        MpiLibrary::set_measured(None);
    }

    fn on_unload(&self) {
        job::init::explain_unseen_init();
    }

    fn write_results_at_exit(&self) -> bool {
        job::init::write_session_results()
    }
}
