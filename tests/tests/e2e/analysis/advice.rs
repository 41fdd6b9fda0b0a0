//! Checks that a program with one planted performance issue gets that finding first, and that a balanced one gets none.

use popmeter_tests::{Case, JobOutput, MpiFamily, build_output, skip};
use serde_json::Value;

/// Makes a case in which `./app` is `advised.c`.
fn built() -> Case {
    let case = Case::new(MpiFamily::Mpich);
    case.build("analysis/advised.c", &["-fopenmp"]);
    case
}

fn run(case: &Case, ranks: u32, words: &[&str]) -> JobOutput {
    case.measured(ranks, words).env("OMP_WAIT_POLICY", "passive").run()
}

/// Returns the findings of a report without "interference", which a busy test machine rightly adds.
fn findings_about_the_code(report: &Value) -> Vec<&Value> {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["pattern"] != "interference").collect()
}

#[test]
fn each_planted_issue_is_the_first_finding() {
    let case = built();
    for (ranks, scenario, pattern, place) in [
        (2, "uneven_ranks", "load_imbalance", "work"),
        (2, "in_turn", "serialisation", "work"),
        (2, "large_messages", "transfer", "MPI_Sendrecv"),
        (1, "uneven_threads", "thread_imbalance", "!$omp parallel"),
        (1, "mostly_serial", "serial_code", "work"),
        (1, "under_a_lock", "thread_synchronisation", "!$omp critical"),
        (1, "tiny_tasks", "task_overhead", "!$omp create task"),
        (1, "checkpoints", "io_bound", "MPI_File_write_at"),
    ] {
        let output = run(&case, ranks, &["./app", scenario]);
        let summary = case.profile().summary;
        let first = findings_about_the_code(&summary)[0];
        let path = first["call_paths"][0]["path"].as_array().unwrap();
        assert_eq!((&first["pattern"], &path[1]), (&pattern.into(), &scenario.into()));
        assert!(path.last().unwrap().as_str().unwrap().starts_with(place), "{path:?}");
        let brief = if summary["findings"][0] == *first {
            first["title"].as_str().unwrap()
        } else {
            skip(&format!("the summary's advice on {scenario} was not checked, since the machine was busy"));
            "deal with"
        };
        assert_eq!(output.count_in_stderr(&format!(": {brief} ")), 1);
        assert!(scenario != "uneven_ranks" || first["ranks"] == Value::from([1]));
    }
}

#[test]
fn each_loss_that_the_efficiencies_do_not_name_is_the_first_finding_at_its_function() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("analysis/hidden_losses.c", &[]);
    case.build_as("cpp", "analysis/text_output.cpp", &[]).build_as("fortran", "analysis/text_output.F90", &[]);
    for (ranks, program, function, pattern) in [
        (2, "./app", "post_process", "serial_phase"),
        (1, "./app", "temporaries", "memory_management"),
        (1, "./app", "system_calls", "kernel_time"),
        (1, "./app", "records", "small_io"),
        (1, "./app", "text_output", "formatted_io"),
        (1, "./cpp", "text_output", "formatted_io"),
        (1, "./fortran", "text_output", "formatted_io"),
    ] {
        run(&case, ranks, &["--sample", "250", program, function]);
        let summary = case.profile().summary;
        let first = findings_about_the_code(&summary)[0];
        assert_eq!(first["pattern"], pattern, "{program} {function}");
        let names = first["call_paths"][0]["path"].as_array().unwrap();
        assert!(names.iter().any(|name| name.as_str().unwrap().ends_with(function)), "{first}");
        let times = summary["budget"].as_array().unwrap().iter().map(|entry| entry["time"].as_f64().unwrap());
        assert!((times.sum::<f64>() - f64::from(ranks) * summary["runtime"].as_f64().unwrap()).abs() < 1e-6);
    }
    run(&case, 1, &["./app", "sound"]);
    assert_eq!(findings_about_the_code(&case.profile().summary), [] as [&Value; 0]);
}

#[test]
fn the_assessment_has_the_set_up_and_the_sizes_of_messages() {
    let case = built();
    run(&case, 2, &["./app", "large_messages"]);
    let markdown = case.popmeter(&["report", "--markdown", "out"]).run().stdout;
    for expected in
        ["| Command | ./app large_messages |", "| MPI | ", "| Ranks | 2 |", "| 200 | 3.36 GB | 2-16 MiB: 400 |"]
    {
        assert!(markdown.contains(expected), "{expected}");
    }
}

#[test]
fn without_a_replay_transfer_is_communication() {
    let case = built();
    run(&case, 2, &["--replay", "off", "./app", "large_messages"]);
    assert_eq!(findings_about_the_code(&case.report(&[]))[0]["pattern"], "communication");
}

#[test]
fn the_peak_of_the_file_system_picks_the_io_pattern() {
    let case = built();
    run(&case, 1, &["./app", "checkpoints"]);
    for (peak, pattern) in [("10TB/s", "io_bandwidth"), ("1MB/s", "io_volume")] {
        assert_eq!(findings_about_the_code(&case.report(&["--peak-io", peak]))[0]["pattern"], pattern);
    }
}

#[test]
fn balanced_programs_get_no_finding() {
    let case = built();
    for (ranks, scenario) in [(2, "balanced"), (1, "balanced_threads")] {
        let output = run(&case, ranks, &["./app", scenario]);
        let summary = case.profile().summary;
        assert_eq!(findings_about_the_code(&summary), [] as [&Value; 0]);
        let is_undisturbed = summary["warnings"] == Value::Array(Vec::new());
        assert_eq!(output.count_in_stderr("this run is healthy") == 1, is_undisturbed);
        if !is_undisturbed {
            skip(&format!("that {scenario} is called healthy was not checked, since the machine was busy"));
        }
    }
}

#[test]
fn too_few_cores_come_before_the_code() {
    let case = built();
    let allowed = case.command(&["grep", "Cpus_allowed_list", "/proc/self/status"]).run().stdout;
    let core = allowed.split(|letter: char| !letter.is_ascii_digit()).find(|number| !number.is_empty()).unwrap();
    for (ranks, scenario, pattern) in [(1, "uneven_threads", "placement"), (2, "busy", "interference")] {
        std::fs::remove_dir_all(case.path("out")).ok();
        case.bare(ranks, &["taskset", "-c", core, &build_output("popmeter"), "run", "-o", "out", "./app", scenario])
            .run();
        assert_eq!(case.profile().summary["findings"][0]["pattern"], pattern);
    }
}

#[test]
fn the_ranks_of_two_executables_are_told_apart() {
    let case = built();
    case.build_as("partner", "analysis/partner.c", &[]);
    let measured = [&*build_output("popmeter"), "run", "-o", "out"].map(String::from);
    case.bare(1, &[])
        .args(&measured)
        .args(&["./app", "balanced", ":", "-n", "2"])
        .args(&measured)
        .args(&["./partner"])
        .run();
    let report = case.report(&["--by-executable"]);
    let mut executables = Vec::from_iter(report["by_executable"].as_array().unwrap());
    executables.sort_by_key(|executable| executable["ranks"].as_str());
    assert_eq!(Vec::from_iter(executables.iter().map(|executable| &executable["ranks"])), ["0", "1-2"]);
    assert!(
        executables[0]["time"]["useful"].as_f64() > Some(0.35) && executables[1]["time"]["useful"].as_f64() < Some(0.1)
    );
}
