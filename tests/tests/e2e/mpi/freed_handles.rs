//! Checks calls during which another thread frees a datatype, a communicator or a group that they use.

use popmeter_tests::{Case, CheckedProfile};

fn on_both(test: impl Fn(&Case)) {
    Case::on_both(|case| {
        case.build_as("late.so", "mpi/late_return.c", &["-shared", "-fPIC"]);
        test(case.build("mpi/freed_handles.c", &["-pthread", "./late.so"]));
    });
}

/// Requires that a scenario prints the same as without popmeter, and returns its profile.
fn measure(case: &Case, scenario: &str) -> CheckedProfile {
    // glibc then overwrites memory that is freed, so that a question about a freed object gets a wrong answer.
    let spoiling = [("GLIBC_TUNABLES", "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0")];
    let bare = case.bare(2, &["./app", scenario]).envs(spoiling).run();
    assert_eq!(case.measured(2, &["./app", scenario]).envs(spoiling).run().stdout, bare.stdout);
    case.profile()
}

/// The value of a metric on the main thread of rank 0.
fn of_rank_0(profile: &CheckedProfile, metric: &str, call: &str) -> f64 {
    profile.at(metric, call)[0]
}

#[test]
fn a_datatype_counts_with_the_size_that_it_had() {
    on_both(|case| {
        for (scenario, metric, call, bytes) in [
            ("datatype", "bytes_sent", "exchange_pair/MPI_Sendrecv", 8),
            ("hot_call", "bytes_sent", "send_pairs/MPI_Send", 8 << 20),
            ("datatype_array", "bytes_cout", "exchange_typed/MPI_Alltoallw", 16),
        ] {
            let profile = measure(case, scenario);
            assert_eq!(of_rank_0(&profile, metric, call), f64::from(bytes), "{scenario}");
            profile.assert_all_matched();
        }
    });
}

#[test]
fn a_message_on_a_freed_communicator_is_counted_and_matched() {
    on_both(|case| {
        let profile = measure(case, "communicator");
        assert_eq!(of_rank_0(&profile, "bytes_sent", "exchange_on_comm/MPI_Sendrecv"), 8.0);
        profile.assert_all_matched();

        // The world rank of a first partner can no longer be asked for, so the replay must own up to that one send.
        let profile = measure(case, "new_communicator");
        assert_eq!(of_rank_0(&profile, "bytes_sent", "exchange_on_comm/MPI_Sendrecv"), 8.0);
        assert_eq!(profile.number("/replay/foreign"), 1.0);
    });
}

#[test]
fn the_first_collective_on_a_freed_communicator_has_its_bytes() {
    on_both(|case| {
        let profile = measure(case, "topology");
        assert_eq!(of_rank_0(&profile, "bytes_cout", "gather_neighbours/MPI_Neighbor_allgather"), 8.0);
    });
}

#[test]
fn an_epoch_has_the_partners_of_its_freed_group() {
    on_both(|case| {
        let profile = measure(case, "group");
        assert_eq!(of_rank_0(&profile, "mpi_rma_pairsync_count", "MPI_Win_complete"), 1.0);
        profile.assert_all_matched();
    });
}

/// A question about a handle before the call has accepted it would raise an error of its own.
#[test]
fn an_invalid_handle_gives_the_errors_that_it_gives_bare() {
    on_both(|case| {
        let bare = case.bare(2, &["./app", "invalid"]).run().stdout;
        assert_eq!(bare.matches("error").count(), 7);
        assert_eq!(case.measured(2, &["./app", "invalid"]).run().stdout, bare);
    });
}
