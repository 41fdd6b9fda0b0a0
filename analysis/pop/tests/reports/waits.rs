//! The list of wait states.

use popmeter_metrics::WaitState;
use popmeter_pop::{Analysis, Layout, Model, Report, Selection};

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
        "popmeter_mpi_wait_polling",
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

#[test]
fn the_errors_of_estimates_are_summed_over_the_focus_and_shown() {
    let mut run = GeneratedProfile::own(&[1; 2]).computing("main", &[4.0, 1.0]).ideal("main", &[4.0, 1.0]);
    for (path, error) in [("main/solve/MPI_Recv", 0.25), ("main/MPI_Recv", 0.5)] {
        run = run.in_mpi(path, &[2.0, 3.5]).add(path, "mpi_latesender", &[0.0, 1.0]).ideal(path, &[0.0, 1.5]);
        run = run.add(path, "popmeter_wait_error", &[0.0, error]).add(
            path,
            "popmeter_ideal_time_error",
            &[0.0, error / 2.0],
        );
    }
    let errors = |report: &Report| (report.wait_states.as_ref().unwrap()[0].error, report.ideal_runtime.error);
    let whole = run.report();
    assert_eq!(errors(&whole), (Some(0.75), Some(0.375)));
    let selection = Selection { focus: vec!["solve".into()], ..Selection::default() };
    assert_eq!(errors(&run.analyse(&Analysis { selection, ..Analysis::default() })), (Some(0.25), Some(0.125)));

    // The ideal runtime is 4 s of 8 s. Serialisation divides by it, and Transfer by the runtime.
    let text = whole.text(Model::Standard, Layout::default()).to_string();
    assert!(
        text.contains("1.000      estimated, +/-0.094: 1 - waiting")
            && text.contains("0.500 low  estimated, +/-0.047: ideal"),
        "{text}"
    );
}
