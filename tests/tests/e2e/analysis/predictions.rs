//! Checks that real runs keep a trace, and that it predicts what the programs of `analysis/changes.c` take after a change.
//! `scripts/bench --only predictions` really makes those changes.

use popmeter_tests::{Case, MpiFamily, assert_near};
use serde_json::Value;

fn whatif(case: &Case, changes: &[&str]) -> Value {
    serde_json::from_str(&case.popmeter(&["whatif", "--json", "out"]).args(changes).run().stdout).unwrap()
}

/// The predicted runtime as a share of the measured one.
fn share(prediction: &Value) -> f64 {
    prediction["predicted"].as_f64().unwrap() / prediction["measured"].as_f64().unwrap()
}

#[test]
fn planted_changes_are_predicted() {
    for (mpi, scenario, change, expected) in [
        (MpiFamily::Mpich, "opposite_imbalances", ["--balance", "solve"], 1.3),
        (MpiFamily::OpenMpi, "needless_barrier", ["--remove", "MPI_Barrier"], 2.0 / 3.0),
        (MpiFamily::Mpich, "serial_phase", ["--balance", "assemble"], 0.7),
        (MpiFamily::OpenMpi, "pipeline", ["--faster", "solve=50%"], 0.7),
        (MpiFamily::Mpich, "hybrid_threads", ["--balance-threads", "solve"], 0.75),
    ] {
        let case = Case::new(mpi);
        case.build("analysis/changes.c", &["-fopenmp"]);
        case.measured(2, &["./app", scenario]).env("OMP_WAIT_POLICY", "passive").run();
        let prediction = whatif(&case, &change);
        assert_near(share(&prediction), expected, 0.04);
        assert!(prediction["sampled"] == false && prediction["warnings"] == serde_json::json!([]), "{prediction}");
    }
}

#[test]
fn work_that_one_rank_does_in_a_few_steps_is_changed_in_those() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("analysis/changes.c", &["-fopenmp"]).measured(2, &["./app", "periodic_work"]).run();
    assert_near(share(&whatif(&case, &["--faster", "assemble=75%"])), 0.625, 0.04);
    assert_near(share(&whatif(&case, &["--balance", "assemble"])), 0.75, 0.04);
    assert!(whatif(&case, &["--balance", "MPI_Allreduce"])["warnings"].to_string().contains("nothing to balance"));
}

#[test]
fn taking_messages_as_they_come_gets_a_warning() {
    Case::on_both(|case| {
        case.build("analysis/changes.c", &["-fopenmp"]);
        for scenario in ["first_come", "first_done"] {
            case.measured(3, &["./app", scenario]).yielding().run();
            let warnings = whatif(case, &["--faster", "solve=50%"])["warnings"].to_string();
            assert!(warnings.contains("whichever message comes first"), "{scenario}: {warnings}");
        }
    });
}

#[test]
fn faster_files_gain_what_the_writing_rank_spends_in_them() {
    let case = Case::new(MpiFamily::Mpich);
    let profile = case.build("analysis/changes.c", &["-fopenmp"]).measured(2, &["./app", "output"]).profile();
    let writing = profile.number("/time/io") / profile.number("/runtime");
    assert!(writing > 0.1);
    assert_near(share(&whatif(&case, &["--faster-io", "50%"])), 1.0 - writing / 2.0, 0.02);
}

#[test]
fn a_long_log_gives_a_bounded_sample_unless_all_is_asked_for() {
    let case = Case::new(MpiFamily::OpenMpi);
    case.build("analysis/changes.c", &["-fopenmp", "-DSPIN"]);
    let [(sampled, few), (whole, all)] = ["auto", "on"].map(|setting| {
        case.measured(2, &["--trace", setting, "./app", "dense"]).run();
        (whatif(&case, &["--balance", "solve"]), case.path("out/trace.popmeter").metadata().unwrap().len())
    });
    assert!(
        sampled["sampled"] == true && whole["sampled"] == false && few <= 8_000_000 && all > 8_000_000,
        "{few} {all}"
    );
    for prediction in [sampled, whole] {
        assert_near(share(&prediction), 0.78, 0.06);
    }
}

#[test]
fn without_a_trace_the_commands_say_how_to_get_one() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("analysis/changes.c", &["-fopenmp"]);
    for setting in ["--trace=off", "--replay=off"] {
        assert_eq!(case.measured(2, &[setting, "./app"]).run().count_in_stderr("trace"), 0);
        assert_eq!(case.list("out"), ["profile.cubex", "summary.json"]);
        assert_eq!(case.popmeter(&["whatif", "out"]).attempt().count_in_stderr("POPMETER_TRACE"), 1);
    }
}
