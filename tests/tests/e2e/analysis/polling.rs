//! Checks that a loop which only polls gives the results of a blocking call, and that work between polls stays useful.

use popmeter_tests::{Case, CheckedProfile, assert_near};

const POLLING: &str = "popmeter_mpi_wait_polling";
/// The seconds for which rank 1 waits in `polling.c`.
const WAIT: f64 = 0.48;

fn run(case: &Case, scenario: &str) -> CheckedProfile {
    println!("scenario {scenario}");
    case.measured(2, &["./app", scenario]).profile()
}

/// Requires the efficiencies of a run in which rank 1 waits, and that its polls are not taken for overhead.
#[track_caller]
fn assert_efficiencies_of_waiting(profile: &CheckedProfile) {
    for (efficiency, expected) in [("load_balance", 0.6), ("serialisation", 1.0), ("transfer", 1.0)] {
        assert_near(profile.number(&format!("/standard/{efficiency}")), expected, 0.04);
    }
    assert!(profile.number("/measurement/estimated_overhead") < 0.02);
    profile.assert_all_matched();
}

#[test]
fn a_loop_that_only_polls_waits_like_the_blocking_call() {
    Case::on_both(|case| {
        case.build("analysis/polling.c", &[]);
        for (scenario, call) in [
            ("blocking", "MPI_Wait"),
            ("spinning", "MPI_Test"),
            ("yielding", "MPI_Test"),
            ("sleeping", "MPI_Test"),
            ("testing_all", "MPI_Testall"),
            ("testing_some", "MPI_Testsome"),
            ("in_turn", "in_turn/MPI_Test"),
            ("probing", "MPI_Iprobe"),
            ("matching", "MPI_Improbe"),
            ("asking", "MPI_Wait"),
        ] {
            let profile = run(case, scenario);
            assert_efficiencies_of_waiting(&profile);
            let [metric, other] =
                if scenario == "blocking" { ["mpi_latesender", POLLING] } else { [POLLING, "mpi_latesender"] };
            assert_near(profile.at(metric, call)[1], WAIT, 0.1 * WAIT);
            assert_near(profile.total(other), 0.0, 0.05 * WAIT);
            // A busy loop of this length is hit by about 20 samples between its polls.
            assert!(profile.number("/measurement/samples") < 8.0);
        }
    });
}

/// The blocking call keeps the Late Sender that Scalasca would find in it.
#[test]
fn a_loop_that_gives_up_is_time_in_mpi() {
    Case::on_both(|case| {
        let profile = run(case.build("analysis/polling.c", &[]), "giving_up");
        assert_efficiencies_of_waiting(&profile);
        assert_near(profile.at("mpi", "MPI_Test")[1], WAIT / 2.0, 0.1 * WAIT);
        assert_near(profile.at("mpi_latesender", "MPI_Wait")[1], WAIT / 2.0, 0.1 * WAIT);
    });
}

#[test]
fn work_between_polls_stays_useful() {
    Case::on_both(|case| {
        case.build("analysis/polling.c", &[]);
        for scenario in ["computing", "computing_and_yielding", "sleeping_long"] {
            let profile = run(case, scenario);
            assert!(profile.number("/standard/load_balance") > 0.9);
            assert_near(profile.total(POLLING), 0.0, 0.02 * WAIT);
            assert!(profile.number("/measurement/waiting_polls") < 0.1 * profile.number("/measurement/empty_polls"));
        }
    });
}

#[test]
fn sleeps_after_an_empty_poll_keep_errno_and_can_be_cancelled() {
    Case::on_both(|case| {
        let profile = run(case.build("analysis/polling.c", &[]), "disturbed");
        // Starting and joining a thread takes an unknown part of each wait. The loop must have all the rest.
        let useful = profile.select("comp", |_| true)[1];
        assert_near(useful + profile.total(POLLING), profile.number("/runtime"), 0.1 * WAIT);
        assert!(profile.total(POLLING) > 0.0);
    });
}
