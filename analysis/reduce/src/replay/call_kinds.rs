//! Tells the replay how to treat each node of the recorded call tree.

use popmeter_metrics::{CallClass, Paradigm};
use popmeter_recording::Operation;
use popmeter_replay::CallKind;

/// The kind of a node with this operation. `None` stands for the root or a stack frame, whose time is computation.
pub fn of(operation: Option<&Operation>) -> CallKind {
    let Some(operation) = operation else { return CallKind::Body };
    match operation.class {
        class if class.paradigm() == Paradigm::Mpi => of_mpi_call(operation),
        class if class.is_container() || class == CallClass::Mark => CallKind::Body,
        CallClass::Parallel | CallClass::Worksharing | CallClass::Ordered => CallKind::Management,
        _ => CallKind::OutsideMpi,
    }
}

fn of_mpi_call(operation: &Operation) -> CallKind {
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| operation.name.starts_with(prefix));
    match operation.class {
        CallClass::FileManagement | CallClass::FileIndividual | CallClass::FileCollective => CallKind::File,
        CallClass::RmaTransfer | CallClass::RmaAtomic => CallKind::RmaAccess,
        _ if starts_with(&["MPI_Test", "MPI_Improbe", "MPI_Win_test"]) => CallKind::Test,
        _ if starts_with(&["MPI_Sendrecv"]) => CallKind::Exchange,
        _ => CallKind::Mpi,
    }
}
