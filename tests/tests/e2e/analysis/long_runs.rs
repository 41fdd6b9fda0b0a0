//! Checks that a run which outgrows the log's memory, the disk or the replay's time gets estimates from windows, and that
//! all outputs mark those as estimates.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, assert_near};
use serde_json::Value;

/// Requires that the replay has been sampled, and that a note gives `why` as the reason.
#[track_caller]
fn assert_sampled(profile: &CheckedProfile, why: &str) {
    assert!(profile.has_note("are estimates from") && profile.has_note(why), "{}", profile.summary["notes"]);
    assert!(profile.summary["replay"]["sampled"] == true && profile.number("/replay/coverage") < 0.9);
    assert!(profile.number("/replay/error") > 0.0 && profile.number("/replay/unmatched") == 0.0);
    assert_near(profile.number("/standard/transfer"), profile.number("/replay/transfer"), 0.005);
}

fn wait_state<'a>(report: &'a Value, metric: &str) -> &'a Value {
    report["wait_states"].as_array().unwrap().iter().find(|state| state["metric"] == metric).unwrap()
}

#[test]
fn a_run_that_outgrows_its_log_gets_estimates_for_all_of_it_and_exact_pairs() {
    Case::on_both(|case| {
        let profile =
            case.build("analysis/replayed.c", &[]).measured(2, &["--memory", "600K", "./app", "steady"]).profile();
        assert_sampled(&profile, "raise POPMETER_MEMORY or POPMETER_DISK");
        // Rank 0 computes nearly all the time, so an ideal network saves little. Nearly all of rank 1's MPI_Waitall waits.
        for model in ["/standard/", "/multiplicative/mpi_", "/additive/process_", "/cube/"] {
            assert!(profile.number(&format!("{model}transfer")) > 0.85, "{model}");
            assert!(profile.number(&format!("{model}serialisation")) > 0.85, "{model}");
        }
        let [waited, in_call] = ["mpi_latesender", "mpi"].map(|metric| profile.at(metric, "MPI_Waitall")[1]);
        assert!(in_call > 1.0 && waited > 0.85 * in_call, "{waited} of {in_call}");
        assert!(profile.select("delay", |path| path.contains("steady"))[0] > 0.8 * waited);
        let barrier = &wait_state(&profile.summary, "mpi_barrier_wait")["worst"][0];
        assert_near(barrier["length"].as_f64().unwrap(), 0.1, 0.02);
        assert_near(profile.at("mpi_barrier_wait", "MPI_Barrier")[1], 0.1, 0.02);

        let pairs = case.popmeter(&["report", "--pairs", "out"]).run();
        assert!(pairs.stdout.contains("\n0,1,30000,120000,") && pairs.stdout.contains("\n1,0,30000,120000,"));
        assert!(pairs.stderr.contains("the seconds waited are estimates"));

        let text = case.popmeter(&["report", "--waits", "--focus", "steady", "out"]).run().stdout;
        assert_eq!(text.matches("estimated, +/-0.").count(), 2, "{text}");
        assert!(text.contains("Waiting in MPI, estimated: Late Sender") && text.contains("max error"));
        let focused = case.popmeter(&["report", "--json", "--focus", "MPI_Waitall", "out"]).run().stdout;
        let focused: Value = serde_json::from_str(&focused).unwrap();
        let late_sender = wait_state(&focused, "mpi_latesender");
        assert!((1e-4..0.2).contains(&late_sender["error"].as_f64().unwrap()), "{late_sender}");
    });
}

#[test]
fn an_exact_replay_states_no_error() {
    let case = Case::new(MpiFamily::OpenMpi);
    let profile = case.build("analysis/replayed.c", &[]).measured(2, &["./app", "steady"]).profile();
    profile.assert_all_matched();
    assert!(profile.summary["replay"]["sampled"] == false && profile.number("/replay/error") == 0.0);
    assert!(wait_state(&profile.summary, "mpi_latesender")["error"].is_null() && !profile.has_note("estimates"));
}

/// Runs a scenario with at least 400,000 calls, and requires that the spilled event log leaves no file behind.
fn dense(case: &Case, options: &[&str], scenario: &str) -> CheckedProfile {
    std::fs::create_dir_all(case.path("spill")).unwrap();
    let settings = ["--memory", "256K", "--spill", "spill", "--replay-time", "5min"];
    let profile = case.measured(2, &settings).args(options).args(&["./app", scenario]).profile();
    assert!(profile.at("visits", "MPI_Allreduce")[0] >= 400_000.0 && case.list("spill").is_empty());
    let trace = (!profile.has_note("The replay failed")).then_some("trace.popmeter");
    assert_eq!(case.list("out"), Vec::from_iter(["profile.cubex", "summary.json"].into_iter().chain(trace)));
    profile
}

#[test]
fn a_disk_keeps_a_run_exact_and_a_small_one_holds_windows() {
    Case::on_both(|case| {
        let profile = dense(case.build("analysis/replayed.c", &[]), &[], "dense");
        profile.assert_all_matched();
        assert!(profile.number("/replay/log_bytes") > 2e6 && profile.at("overhead", "MPI_Allreduce")[1] > 0.0);
        let profile = dense(case, &["--disk", "8M"], "dense");
        assert_sampled(&profile, "raise POPMETER_MEMORY or POPMETER_DISK");
        // The memory alone would hold fewer than 20.
        assert!(profile.number("/replay/windows") > 50.0);
    });
}

#[test]
fn a_spill_file_that_cannot_grow_or_is_taken_away_harms_nothing() {
    let case = Case::new(MpiFamily::Mpich);
    let profile = dense(case.build("analysis/replayed.c", &[]), &[], "small_files");
    assert_sampled(&profile, "the log of rank 1 had no room for more, as it could not be spilled");
    let profile = dense(&case, &[], "takes_descriptors");
    assert!(profile.has_note("The replay failed on rank 1: the program closed its file"));
    assert_eq!(std::fs::read(case.path("own")).unwrap(), b"");
}

#[test]
fn a_replay_that_would_take_too_long_is_sampled() {
    let case = Case::new(MpiFamily::OpenMpi);
    let profile =
        case.build("analysis/replayed.c", &[]).measured(2, &["--replay-time", "1ms", "./app", "dense"]).profile();
    assert_sampled(&profile, "raise POPMETER_REPLAY_TIME");
}
