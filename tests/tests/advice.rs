//! Programs with one planted issue get that finding first, and balanced ones get none.

use popmeter_tests::{Case, Mpi, Ran, release};
use serde_json::Value;

fn case() -> Case {
    let case = Case::new(Mpi::Mpich);
    case.build("advised.c", &["-fopenmp"]);
    case
}

fn run(case: &Case, ranks: u32, words: &[&str]) -> Ran {
    case.measured(ranks, words).env("OMP_WAIT_POLICY", "passive").run()
}

fn report(case: &Case, options: &[&str]) -> Value {
    serde_json::from_str(&case.popmeter(&["report", "--json", "out"]).args(options).run().stdout).unwrap()
}

/// A busy test machine adds a finding of its own, which is true and is no matter here.
fn about_the_code(report: &Value) -> Vec<&Value> {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["pattern"] != "interference").collect()
}

#[test]
fn each_planted_issue_is_the_first_finding() {
    let case = case();
    for (ranks, scenario, pattern, place) in [
        (2, "uneven_ranks", "load_imbalance", "[unsampled computation]"),
        (2, "in_turn", "serialisation", "[unsampled computation]"),
        (2, "large_messages", "transfer", "MPI_Sendrecv"),
        (1, "uneven_threads", "thread_imbalance", "!$omp parallel"),
        (1, "mostly_serial", "serial_code", "[unsampled computation]"),
        (1, "under_a_lock", "thread_synchronisation", "!$omp critical"),
        (1, "tiny_tasks", "task_overhead", "!$omp create task"),
        (1, "checkpoints", "io_bound", "MPI_File_write_at"),
    ] {
        let ran = run(&case, ranks, &["./app", scenario]);
        let summary = case.profile().summary;
        let first = about_the_code(&summary)[0];
        let path = first["call_paths"][0]["path"].as_array().unwrap();
        assert_eq!((&first["pattern"], &path[1]), (&pattern.into(), &scenario.into()));
        assert!(path.last().unwrap().as_str().unwrap().starts_with(place), "{path:?}");
        let brief = if summary["findings"][0] == *first { first["title"].as_str().unwrap() } else { "deal with" };
        assert_eq!(ran.said(&format!(": {brief} ")), 1);
        assert!(scenario != "uneven_ranks" || first["ranks"] == Value::from([1]));
    }
}

#[test]
fn without_a_replay_transfer_is_communication() {
    let case = case();
    run(&case, 2, &["--replay", "off", "./app", "large_messages"]);
    assert_eq!(about_the_code(&report(&case, &[]))[0]["pattern"], "communication");
}

#[test]
fn the_peak_of_the_file_system_picks_the_io_pattern() {
    let case = case();
    run(&case, 1, &["./app", "checkpoints"]);
    for (peak, pattern) in [("10TB/s", "io_bandwidth"), ("1MB/s", "io_volume")] {
        assert_eq!(about_the_code(&report(&case, &["--peak-io", peak]))[0]["pattern"], pattern);
    }
}

#[test]
fn balanced_programs_get_no_finding() {
    let case = case();
    for (ranks, scenario) in [(2, "balanced"), (1, "balanced_threads")] {
        let ran = run(&case, ranks, &["./app", scenario]);
        let summary = case.profile().summary;
        assert_eq!(about_the_code(&summary), [] as [&Value; 0]);
        assert_eq!(ran.said("this run is healthy") == 1, summary["warnings"] == Value::Array(Vec::new()));
    }
}

#[test]
fn too_few_cores_come_before_the_code() {
    let case = case();
    let allowed = case.command(&["grep", "Cpus_allowed_list", "/proc/self/status"]).run().stdout;
    let core = allowed.split(|letter: char| !letter.is_ascii_digit()).find(|number| !number.is_empty()).unwrap();
    for (ranks, scenario, pattern) in [(1, "uneven_threads", "placement"), (2, "busy", "interference")] {
        std::fs::remove_dir_all(case.path("out")).ok();
        case.bare(ranks, &["taskset", "-c", core, &release("popmeter"), "run", "-o", "out", "./app", scenario]).run();
        assert_eq!(case.profile().summary["findings"][0]["pattern"], pattern);
    }
}

#[test]
fn the_ranks_of_two_executables_are_told_apart() {
    let case = case();
    case.build_as("partner", "partner.c", &[]);
    let measured = [&*release("popmeter"), "run", "-o", "out"].map(String::from);
    case.bare(1, &[])
        .args(&measured)
        .args(&["./app", "balanced", ":", "-n", "2"])
        .args(&measured)
        .args(&["./partner"])
        .run();
    let report = report(&case, &["--by-executable"]);
    let mut executables = Vec::from_iter(report["by_executable"].as_array().unwrap());
    executables.sort_by_key(|executable| executable["ranks"].as_str());
    assert_eq!(Vec::from_iter(executables.iter().map(|executable| &executable["ranks"])), ["0", "1-2"]);
    assert!(
        executables[0]["time"]["useful"].as_f64() > Some(0.35) && executables[1]["time"]["useful"].as_f64() < Some(0.1)
    );
}
