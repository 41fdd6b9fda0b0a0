//! The list of wait states.

use popmeter_metrics::WaitState;

use crate::generated::GeneratedProfile;

#[test]
fn wait_states_of_equal_time_keep_their_order_and_parts_of_others_are_not_listed() {
    let metrics = WaitState::ALL.map(|state| state.metric().name()).join(" ");
    let run = GeneratedProfile::own(&[1]).in_mpi("main/MPI_Recv", &[100.0]).add("main/MPI_Recv", &metrics, &[1.0]);
    let listed = Vec::from_iter(run.report().wait_states.unwrap().into_iter().map(|state| state.metric));
    let expected = [
        "mpi_latesender",
        "mpi_latereceiver",
        "mpi_earlyreduce",
        "mpi_earlyscan",
        "mpi_latebroadcast",
        "mpi_wait_nxn",
        "mpi_barrier_wait",
        "mpi_finalize_wait",
        "popmeter_mpi_wait_probe",
        "popmeter_mpi_wait_alltoallv",
        "popmeter_mpi_wait_neighbours",
        "popmeter_mpi_wait_nonblocking",
        "popmeter_mpi_wait_communicator",
        "mpi_rma_wait_at_create",
        "mpi_rma_wait_at_free",
        "mpi_rma_wait_at_fence",
        "mpi_rma_sync_late_post",
        "mpi_rma_comm_late_post",
        "mpi_rma_early_wait",
        "mpi_rma_sync_lock_competition",
        "mpi_rma_comm_lock_competition",
        "mpi_rma_sync_wait_for_progress",
        "mpi_rma_comm_wait_for_progress",
    ];
    assert_eq!(listed[..expected.len()], expected);
    assert_eq!(listed.len(), WaitState::disjoint().count());
}
