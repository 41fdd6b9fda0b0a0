//! Checks POP's efficiencies on a program whose times are known in closed form.

use popmeter_tests::{Case, MpiFamily, assert_near};
use serde_json::Value;

/// The ranks reach `MPI_Finalize` at different times. The waiting there belongs to the run, while the time before
/// `MPI_Init` and popmeter's own merge do not.
#[test]
fn four_ranks_give_the_closed_form_for_the_run_and_for_a_focus() {
    Case::on_both(|case| {
        let output = case.build("analysis/imbalance.c", &[]).measured(4, &["./app"]).run();
        let profile = case.profile();
        // Useful times are 0.6, 0.4, 0.6 and 1.0 s, in a run of 1.4 s.
        assert_near(profile.number("/standard/parallel"), 0.65 / 1.4, 0.02);
        assert_near(profile.number("/standard/load_balance"), 0.65, 0.02);
        assert_near(profile.number("/standard/communication"), 1.0 / 1.4, 0.02);
        assert_near(profile.at("mpi_init_exit", "main/MPI_Finalize")[0], 0.2, 0.03);
        assert_near(profile.at("imbalance_above", "main/serial/work/[blocked]")[0], 0.3, 0.03);
        assert_eq!(profile.at("bytes_cin", "main/serial/MPI_Bcast"), [4.0; 4]);
        let paths = profile.summary["mpi_call_paths"].as_array().unwrap();
        let line = |caller| &paths.iter().find(|entry| entry["path"][1] == caller).unwrap()["line"];
        assert!(line("uneven").is_null() && line("MPI_Finalize").is_u64(), "only one of the two has a single line");
        assert_eq!((output.count_in_stderr(" low "), output.count_in_stderr("Parallel Efficiency")), (4, 1));
        // The messages are tiny, so an ideal network would save nothing, and all of the loss is serialisation.
        assert_near(profile.number("/standard/serialisation"), 1.0 / 1.4, 0.02);
        assert!(output.stderr.lines().count() <= 24 && output.stderr.lines().all(|line| line.len() <= 100));

        let report = |options: &[&str]| case.popmeter(&["report", "--json", "out"]).args(options).run().stdout;
        assert_eq!(report(&[]), std::fs::read_to_string(case.path("out/summary.json")).unwrap());
        let json = |options| serde_json::from_str::<Value>(&report(options)).unwrap();
        let uneven = &json(&["--focus", "uneven"])["standard"];
        assert_near(uneven["load_balance"].as_f64().unwrap(), 0.625, 0.02);
        assert_near(json(&["--whole"])["time"]["useful"].as_f64().unwrap(), 2.6 + 4.0 * 0.3, 0.1);
    });
}

/// A figure that the run cannot give must be absent, never zero or NaN.
#[test]
fn what_was_not_measured_is_null() {
    let case = Case::new(MpiFamily::Mpich);
    let profile = case
        .build("robustness/transparency.c", &["-lm"])
        .measured(1, &["--replay", "off", "--io", "off", "./app", "plain"])
        .profile();
    assert_eq!(profile.number("/standard/load_balance"), 1.0);
    for pointer in ["/ipc", "/standard/serialisation", "/standard/transfer", "/time/io", "/wait_states"] {
        assert_eq!(profile.summary.pointer(pointer), Some(&Value::Null), "{pointer}");
    }
    assert_eq!(profile.anchor.metric("mpi_latesender"), None);
    let text = case.popmeter(&["report", "--focus", "MPI_Barrier", "out"]).run().stdout;
    assert!(text.lines().any(|line| line.contains("Serialisation") && line.contains("not available, as")));
}
