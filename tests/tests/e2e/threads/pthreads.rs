//! Checks plain POSIX threads that call MPI. popmeter calls them helper threads, and leaves them out of the
//! efficiencies.

use popmeter_tests::{Case, MpiFamily, assert_near};

#[test]
fn threads_that_call_at_once_each_get_their_own_exact_counts() {
    Case::on_both(|case| {
        let profile =
            case.build("threads/pthreads.c", &[]).measured(1, &["--check-paths=on", "./app", "at_once"]).profile();
        for (metric, call) in [("bytes_sent", "exchange/MPI_Isend"), ("bytes_rcvd", "exchange/MPI_Waitall")] {
            let mut bytes = profile.at(metric, call);
            bytes.sort_by(f64::total_cmp);
            assert_eq!(bytes, [0.0, 0.0, 2000.0, 4000.0, 6000.0, 8000.0], "{metric}");
        }
        assert_eq!(profile.at("bytes_rcvd", "finish/MPI_Wait"), [0.0, 0.0, 0.0, 0.0, 0.0, 8.0]);
        assert_eq!((profile.number("/locations"), profile.number("/helpers/threads")), (1.0, 5.0));
        assert!(profile.has_note("leave out 5 helper threads") && profile.has_note(": 0 differed"));
        profile.assert_all_matched();
        assert!(
            profile.has_note("threads other than the masters hold")
                && profile.summary["standard"]["transfer"].is_null()
        );
    });
}

#[test]
fn a_thread_may_exit_inside_a_call_and_call_again_as_it_is_torn_down() {
    // This runs only on Open MPI, since a thread that exits inside a call leaves MPICH holding its global lock.
    let case = Case::new(MpiFamily::OpenMpi);
    let profile = case.build("threads/pthreads.c", &[]).measured(1, &["./app", "exiting"]).profile();
    assert_eq!(
        ["leave/MPI_Send", "on_thread_exit/MPI_Barrier"].map(|path| profile.at("visits", path)),
        [[0.0, 1.0]; 2]
    );
}

#[test]
fn mpi_may_live_on_another_thread_with_a_small_stack() {
    Case::on_both(|case| {
        let profile = case.build("threads/pthreads.c", &[]).measured(2, &["./app", "off_the_main_thread"]).profile();
        assert_eq!(profile.visits()["whole_run/MPI_Finalize"], 2);
        assert_near(profile.number("/standard/load_balance"), 0.75, 0.02);
    });
}
