//! Checks counts of instructions and cycles against planted ones. That needs a performance monitoring unit (PMU), such as
//! that of the emulated machine of `scripts/matrix --only arm`.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, assert_near, build_output, skip};
use serde_json::Value;

/// Makes a case in which `./app` is `instructions.c`. Without a PMU, it reports the skip and returns `None`.
fn case_with_pmu() -> Option<Case> {
    let case = Case::new(MpiFamily::Mpich);
    case.build("computation/instructions.c", &["-fopenmp"]);
    if case.measured(1, &["./app", "replicated", "2000", "1"]).profile().has_note("No hardware counters") {
        assert!(std::env::var_os("MATRIX_RUNNER").is_none(), "the emulated machine has a PMU");
        skip("instructions and cycles were not counted, since this machine has no PMU");
        return None;
    }
    Some(case)
}

/// The ways in which counters are read: whether user space may read them is a setting of the kernel, which only the
/// emulated machine lets a test change. Each is a command to put before the program.
fn ways_of_reading() -> Vec<Vec<&'static str>> {
    let from_user_space = vec!["sh", "-c", "echo 1 >/proc/sys/kernel/perf_user_access && exec \"$@\"", "sh"];
    [Vec::new()].into_iter().chain(std::env::var_os("MATRIX_RUNNER").map(|_| from_user_space)).collect()
}

fn run(case: &Case, ranks: u32, way: &[&str], counters: &str, arguments: &[&str]) -> CheckedProfile {
    std::fs::remove_dir_all(case.path("out")).ok();
    let measured = [&build_output("popmeter"), "run", "--output", "out", "--counters", counters, "./app"];
    case.bare(ranks, way).args(&measured).args(arguments).env("OMP_WAIT_POLICY", "active").profile()
}

/// Requires that each location has counted its planted number of instructions below `function`, to within that share.
#[track_caller]
fn assert_counts(profile: &CheckedProfile, function: &str, planted: [f64; 2], share: f64) {
    let counted = profile.select("PAPI_TOT_INS", |path| path.contains(function));
    eprintln!("{function} has {counted:?} instructions for {planted:?}");
    assert_eq!(counted.len(), 2);
    for (counted, planted) in counted.into_iter().zip(planted) {
        assert_near(counted, planted, share * planted);
    }
}

#[test]
fn planted_counts_of_ranks_and_functions_are_right_however_dense_the_calls() {
    let Some(case) = case_with_pmu() else { return };
    let mut shares_read = Vec::new();
    for way in ways_of_reading() {
        for (length, rounds) in [("2000", "10000"), ("20000", "1000")] {
            let profile = run(&case, 2, &way, "auto", &["uneven_ranks", length, rounds]);
            // `with_barriers` takes only a few periods of the sampler. On a rank where no sample finds it, its count must
            // be under its caller, as unsampled computation.
            let samples = profile.select("popmeter_samples", |path| path.contains("with_barriers"));
            for (rank, planted) in [2e7, 4e7].into_iter().enumerate() {
                let place = if samples[rank] > 0.0 { "with_barriers" } else { "uneven_ranks/[unsampled computation]" };
                assert_near(profile.select("PAPI_TOT_INS", |path| path.contains(place))[rank], planted, 0.01 * planted);
            }
            assert_counts(&profile, "with_messages", [6e7, 12e7], 0.01);
            // The first rank has spun in MPI for as long as it has computed.
            assert_counts(&profile, "main", [8e7, 16e7], 0.01);
            assert_near(profile.number("/counters/instruction_balance"), 0.75, 0.005);
            shares_read.push(1.0 - profile.number("/counters/estimated"));
        }
    }
    // Readings from user space are cheaper, so more computations get one.
    if let [by_system_call, _, from_user_space, _] = shares_read[..] {
        assert!(from_user_space > 2.0 * by_system_call, "{shares_read:?}");
    }
}

#[test]
fn a_thread_that_spins_at_a_barrier_adds_no_instructions() {
    let Some(case) = case_with_pmu() else { return };
    for way in ways_of_reading() {
        for (length, rounds) in [("2000", "10000"), ("20000", "1000")] {
            let timing_all = [&["env", "POPMETER_OVERHEAD=off"], &way[..]].concat();
            let profile = run(&case, 1, &timing_all, "auto", &["uneven_threads", length, rounds]);
            assert_counts(&profile, "!$omp parallel", [4e7, 8e7], 0.01);
            assert!(!profile.has_note("Counts are too high"));
        }
    }
}

#[test]
fn counts_that_include_untimed_locks_say_so() {
    let Some(case) = case_with_pmu() else { return };
    let profile = run(&case, 1, &[], "auto", &["uneven_threads", "500", "200000"]);
    eprintln!("{} instructions for 6e8", profile.total("PAPI_TOT_INS"));
    assert!(profile.has_note("Counts are too high") && profile.total("PAPI_TOT_INS") > 6e8);
}

/// `r8` is Arm's raw code for instructions, and `rc0` that of Intel and AMD. Each spelling is an event of its own.
#[test]
fn more_events_than_counters_are_scaled() {
    let Some(case) = case_with_pmu() else { return };
    let code = if Case::is_arm() { "8" } else { "c0" };
    let events = Vec::from_iter((0..10).map(|zeros| format!("r{}{code}", "0".repeat(zeros))));
    for way in ways_of_reading() {
        let profile = run(&case, 1, &way, &format!("auto,{}", events.join(",")), &["replicated", "20000", "10000"]);
        for metric in events.iter().map(String::as_str).chain(["PAPI_TOT_INS"]) {
            eprintln!("{metric} has {} for 2e8", profile.total(metric));
            assert_near(profile.total(metric), 2e8, 1e7);
        }
        let seconds = profile
            .anchor
            .attributes
            .iter()
            .find(|(key, _)| *key == "popmeter.counter_seconds")
            .unwrap()
            .1
            .parse::<f64>()
            .unwrap();
        eprintln!("reading takes {seconds} s of {}", profile.number("/runtime"));
        let share = seconds / profile.number("/runtime");
        assert!(share > 0.0 && profile.number("/measurement/estimated_overhead") > share);
        // Only the emulated machine's clock counts instructions, and so gives the same time in every run.
        assert!(share < 0.01 || std::env::var_os("MATRIX_RUNNER").is_none(), "{share}");
    }
}

#[test]
fn papi_counts_the_same_instructions() {
    let Some(case) = case_with_pmu() else { return };
    let profile = run(&case, 1, &[], "perf::INSTRUCTIONS", &["replicated", "20000", "2000"]);
    if profile.has_note("PAPI's part for this processor is off") {
        return skip("PAPI was not checked, since it does not know this processor");
    }
    assert_near(profile.total("perf_INSTRUCTIONS"), 4e7, 4e5);
}

#[test]
fn work_that_grows_with_the_ranks_shows_as_instruction_scaling() {
    let Some(case) = case_with_pmu() else { return };
    for ranks in [1, 2] {
        case.measured(ranks, &["./app", "replicated", "200000", "2000"]).run();
        std::fs::rename(case.path("out"), case.path(&format!("on_{ranks}"))).unwrap();
    }
    // The focus leaves out the sleeps between the ranks' turns, some of which count as useful time without any cycles.
    let study =
        case.popmeter(&["scaling", "--strong", "--json", "--focus", "with_barriers", "on_1", "on_2"]).run().stdout;
    let rows = serde_json::from_str::<Value>(&study).unwrap()["rows"].take();
    let factor = |key: &str| {
        let row = rows.as_array().unwrap().iter().find(|row| row["key"] == key).unwrap();
        eprintln!("{key} is {}", row["cells"][1]["value"]);
        row["cells"][1]["value"].as_f64().unwrap()
    };
    assert_near(factor("instruction_scaling"), 0.5, 0.005);
    // A real processor's speed varies with its neighbours and its temperature.
    let tolerance = if std::env::var_os("MATRIX_RUNNER").is_some() { 0.01 } else { 0.3 };
    assert_near(factor("ipc_scaling"), 1.0, tolerance);
    assert_near(factor("frequency_scaling"), 1.0, tolerance);
}
