//! MPI's hooks in the life cycle. The calls that start and end a measurement are in `job`.

use std::sync::atomic::Ordering;

use popmeter_callpath::linking::SymbolScope;
use popmeter_reduce::ProcessMeasurement;
use popmeter_settings::Settings;

use crate::adapters::mpi::library::instance::{HAS_OPENSHMEM, MpiLibrary, PROBE_SYMBOL};
use crate::adapters::mpi::{calls, exports, job};
use crate::lifecycle::adapter::Adapter;

pub struct MpiAdapter;

impl Adapter for MpiAdapter {
    fn on_load(&self) {
        if self.expects_init_call() {
            job::init::withdraw_missing_functions(exports::EXPORTS, &SymbolScope::NEXT);
        }
    }

    fn expects_init_call(&self) -> bool {
        SymbolScope::NEXT.symbol(PROBE_SYMBOL).is_some()
    }

    fn add_results(&self, _: &Settings, results: &mut ProcessMeasurement) {
        results.grids = calls::grids::GRIDS.lock().clone();
    }

    fn add_notes(&self, _: &Settings, notes: &mut Vec<String>) {
        if calls::requests::FREED_ACTIVE_RECEIVE.load(Ordering::Relaxed) {
            notes.push("Receives that were freed before a wait or test completed them are not counted.".into());
        }
        if calls::p2p::POSTED_SIZE_USED.load(Ordering::Relaxed) {
            notes.push("This MPI does not tell what MPI_Isendrecv received, so that counts at its posted size.".into());
        }
        if HAS_OPENSHMEM.load(Ordering::Relaxed) {
            notes.push(
                "The program is linked with OpenSHMEM, which is not measured. Time in it counts as computation.".into(),
            );
        }
    }

    fn end(&self) {
        MpiLibrary::set_measured(None);
    }

    fn on_unload(&self) {
        job::launcher::leave();
        job::init::explain_unseen_init();
    }

    fn write_results_at_exit(&self) -> bool {
        job::init::write_session_results()
    }
}
