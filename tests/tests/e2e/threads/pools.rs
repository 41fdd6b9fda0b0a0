//! Checks threads outside OpenMP that do real work, against the efficiencies that the programs' own timers imply.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, TestJob, assert_near};

fn built(flags: &[&str]) -> Case {
    let case = Case::new(MpiFamily::Mpich);
    case.build("threads/pools.cpp", &[&["-ltbb"], flags].concat());
    case
}

/// Runs a job that has one thread beside its master, and that prints its Parallel Efficiency. Any further numbers that it
/// prints are returned.
#[track_caller]
fn with_known_answer(case: &Case, job: TestJob<'_>, tolerance: f64) -> (CheckedProfile, Vec<f64>) {
    let mut printed: Vec<f64> = job.run().stdout.lines().map(|line| line.parse().unwrap()).collect();
    let expected = printed.remove(0);
    let profile = case.profile();
    assert_eq!((profile.number("/locations"), profile.number("/pool_threads")), (2.0, 1.0));
    assert_near(profile.number("/standard/parallel"), expected, tolerance);
    assert!(profile.has_note("so rest on samples"));
    (profile, printed)
}

/// The names on the first call path of the finding on the idle pool.
fn place_of_idleness(profile: &CheckedProfile) -> String {
    let findings = profile.summary["findings"].as_array().unwrap();
    findings.iter().find(|finding| finding["pattern"] == "idle_pool").unwrap()["call_paths"].to_string()
}

#[test]
fn threads_that_follow_each_other_are_one_thread_of_a_pool_under_the_path_that_starts_them() {
    let case = built(&[]);
    let (profile, times) = with_known_answer(&case, case.measured(1, &["./app", "fresh_threads"]), 0.03);
    let [serial, threads_share, waited] = times.try_into().unwrap();
    let is_threads = |path: &str| path.starts_with("main/fresh_threads/") && path.contains("/[thread]/");
    let of_threads = profile.select("comp", |path| is_threads(path) && path.contains("threads_share"));
    assert_eq!((of_threads[0], profile.at("visits", "[thread]")), (0.0, vec![0.0, 12.0]));
    assert_near(of_threads[1], threads_share, 0.1);
    // With debug information, libstdc++ has an inlined function between these two.
    let is_in_join = |path: &str| path.contains("std::thread::join/") && path.ends_with("/[blocked]");
    assert_near(profile.select("popmeter_thread_wait", is_in_join)[0], waited, 0.1);
    let idle_in_serial_part = profile.select("omp_idle_threads", |path| path.contains("serial_part"))[1];
    assert_near(idle_in_serial_part, serial, 0.2);
    assert!(place_of_idleness(&profile).contains("fresh_threads"));
    for scenario in ["futures", "short_threads"] {
        with_known_answer(&case, case.measured(1, &["./app", scenario]), 0.03);
    }
}

#[test]
fn a_pool_that_is_older_than_the_measurement_is_idle_whether_it_sleeps_or_spins() {
    let case = built(&[]);
    for scenario in ["sleeping_pool", "spinning_pool"] {
        let (profile, times) = with_known_answer(&case, case.measured(1, &["./app", scenario]), 0.03);
        let [_, _, waited] = times.try_into().unwrap();
        let waiting = profile.select("popmeter_thread_wait", |path| path.contains("wait_until_work_is"));
        assert_near(waiting[0], waited, 0.12);
    }
}

#[test]
fn tbb_gives_its_known_answer() {
    let case = built(&[]);
    let (profile, _) = with_known_answer(&case, case.measured(1, &["./app", "with_tbb"]), 0.03);
    assert!(place_of_idleness(&profile).contains("serial_part"));
}

#[test]
fn the_threads_of_openblas_are_idle_in_the_serial_function_of_python() {
    let case = Case::new(MpiFamily::OpenMpi);
    let job = case.measured(1, &["/usr/bin/python3", &Case::source("languages/blas.py")]);
    // The program's timers cannot see the threads wait for each other inside a product.
    let (profile, _) = with_known_answer(&case, job.env("OPENBLAS_NUM_THREADS", "2"), 0.07);
    assert!(place_of_idleness(&profile).contains("order"));
    assert!(profile.select("popmeter_samples", |path| path.starts_with("<module>/multiply/"))[0] > 10.0);
}

#[test]
fn progress_threads_and_threads_that_hardly_compute_change_no_efficiency() {
    let case = built(&[]);
    for progress in ["0", "1"] {
        let job = case.measured(1, &["./app", "monitor"]);
        let profile = job.envs([("MPIR_CVAR_ASYNC_PROGRESS", progress), ("I_MPI_ASYNC_PROGRESS", progress)]).profile();
        assert_eq!(profile.number("/locations"), 1.0);
        assert_near(profile.number("/standard/parallel"), 1.0, 0.01);
        let warnings = profile.summary["warnings"].to_string();
        assert_eq!(warnings.contains("Other threads were busy"), progress == "1");
    }
}

#[test]
fn a_thread_that_blocks_signals_before_its_first_sample_gets_none() {
    built(&[]).measured(1, &["./app", "late_mask"]).profile();
}

#[test]
fn a_program_with_threads_alone_is_measured_only_when_asked() {
    let case = built(&["-DALONE"]);
    let output = case.preloaded(&["./app", "monitor"]).run();
    assert_eq!((&*output.stderr, case.path("out").exists()), ("", false));
    with_known_answer(&case, case.preloaded(&["./app", "fresh_threads"]).env("POPMETER_OTHER_THREADS", "on"), 0.03);

    case.build("threads/pools.cpp", &["-ltbb"]);
    let profile = case.measured(1, &["--other-threads=off", "./app", "with_tbb"]).profile();
    assert_eq!(profile.anchor.locations.len(), 1);
}
