//! Programs whose locks, tasks or calls on files are too frequent to time. Counts must stay exact, and the report must say
//! what it has estimated.

use popmeter_tests::{Case, CheckedProfile, assert_near};

use super::support::{OpenMpBuild, at_construct};

/// Runs a scenario of `dense.c` with a limit on the overhead, and returns its profile and its output.
fn run(case: &Case, overhead: &str, policy: &str, arguments: [&str; 2]) -> (CheckedProfile, String) {
    let variables = [("POPMETER_OVERHEAD", overhead), ("OMP_WAIT_POLICY", policy)];
    let output = case.preloaded(&["./app"]).args(&arguments).envs(variables).run();
    (case.profile(), output.stdout)
}

/// Runs a scenario with a limit that it exceeds on any machine, and requires that calls have gone untimed.
fn run_throttled(case: &Case, arguments: [&str; 2]) -> CheckedProfile {
    let (profile, _) = run(case, "0.1%", "active", arguments);
    assert!(profile.number("/measurement/untimed/calls") > 0.0 && profile.has_note("went untimed"));
    profile
}

fn sum(profile: &CheckedProfile, metric: &str, construct: &str) -> f64 {
    at_construct(profile, metric, construct).iter().sum()
}

#[test]
fn calls_on_files_keep_their_counts_and_bytes() {
    let case = OpenMpBuild::Gcc.case_of("threads/dense.c", &[]);
    for (arguments, function, metric, calls, bytes) in [
        (["characters", "3000000"], "fgetc", "io_bytes_read", 3e6, 3e6),
        (["formatted", "2000000"], "fprintf", "io_bytes_written", 2e6, 4e6),
        (["recursive_io", "20"], "fputc", "io_bytes_written", 1_048_576.0, 1_048_576.0),
    ] {
        let profile = run_throttled(&case, arguments);
        assert_eq!([sum(&profile, "visits", function), sum(&profile, metric, function)], [calls, bytes]);
    }
    let (profile, _) = run(&case, "off", "active", ["characters", "3000000"]);
    assert!(profile.summary["measurement"]["untimed"].is_null() && !profile.has_note("went untimed"));
    assert_eq!(sum(&profile, "visits", "fgetc"), 3e6);
}

#[test]
fn a_loop_that_only_prints_is_file_io_although_few_of_its_calls_are_timed() {
    let profile = run_throttled(&OpenMpBuild::Gcc.case_of("threads/dense.c", &[]), ["formatted_reals", "4000000"]);
    let [io, useful] = ["/time/io", "/time/useful"].map(|class| profile.number(class));
    // The rest is popmeter's own work before and after each call.
    assert!(io > 2.0 * useful && profile.number("/measurement/untimed/time") > 0.5 * io, "{io}, {useful}");
}

#[test]
fn lines_that_do_not_fit_into_the_buffer_are_timed_once_one_has_been_seen() {
    let case = OpenMpBuild::Gcc.case_of("threads/dense.c", &[]);
    let (profile, _) = run(&case, "0.1%", "passive", ["long_lines", "400000"]);
    assert_eq!(sum(&profile, "visits", "fprintf"), 4e5);
    assert_eq!(profile.number("/measurement/untimed/calls"), 1.0);
}

#[test]
fn repeated_formatted_output_to_a_pipe_is_what_the_program_has_asked_for() {
    let case = OpenMpBuild::Gcc.case_of("threads/dense.c", &[]);
    // The program reads back each line, and fails if it is wrong.
    let (profile, _) = run(&case, "0.1%", "passive", ["formatted_to_pipe", "100"]);
    assert!(profile.visits().keys().all(|path| !path.ends_with("fprintf")));
}

#[test]
fn system_calls_are_all_timed_but_their_paths_are_pooled_once_unwinding_has_cost_too_much() {
    let case = OpenMpBuild::Gcc.case_of("threads/dense.c", &[]);
    let (profile, _) = run(&case, "0.1%", "passive", ["recursive_system_calls", "21"]);
    assert_eq!(sum(&profile, "visits", "lseek"), 2_097_152.0);
    assert!(profile.summary["measurement"]["untimed"].is_null() && profile.has_note("POPMETER_OVERHEAD more time"));
    // The allowance for unwinding is 0.25 s, on a clock whose rate is known to a few per cent.
    assert!(profile.total("overhead") > 0.2 && profile.at("visits", "[other call paths]/lseek")[0] > 0.0);
}

#[test]
fn tasks_and_locks_keep_their_counts_on_every_runtime() {
    for build in OpenMpBuild::ALL {
        let case = build.case_of("threads/dense.c", &[]);
        // Of the calls of fibonacci_of(25), 121,392 recurse.
        let profile = run_throttled(&case, ["fibonacci", "25"]);
        let visits = ["!$omp taskwait", "!$omp create task", "!$omp task @"].map(|name| sum(&profile, "visits", name));
        assert_eq!(visits, [121_392.0, 242_784.0, 242_784.0]);
        assert_eq!(sum(&run_throttled(&case, ["recursive_critical", "19"]), "visits", "!$omp critical"), 524_288.0);
        let profile = run_throttled(&case, ["free_locks", "500000"]);
        assert_eq!(
            ["omp_set_lock", "omp_unset_lock"].map(|name| at_construct(&profile, "visits", name)),
            [[5e5; 2]; 2]
        );
    }
}

#[test]
fn one_long_wait_among_untimed_locks_is_found_whether_the_thread_spins_or_sleeps() {
    let case = OpenMpBuild::Gcc.case_of("threads/dense.c", &[]);
    for policy in ["active", "passive"] {
        let (profile, output) = run(&case, "0.1%", policy, ["one_long_wait", "1000000"]);
        let waited = output.split(' ').next().unwrap().parse().unwrap();
        assert_near(at_construct(&profile, "omp_lock_contention_api", "omp_set_lock")[1], waited, 0.2 * waited);
    }
}

#[test]
fn a_lock_that_no_other_thread_takes_has_time_but_hardly_any_contention() {
    // The time is from samples, and on some processors only a fifth of them fall into the lock. So there must be many.
    let profile = run_throttled(&OpenMpBuild::Gcc.case_of("threads/dense.c", &[]), ["free_locks", "150000000"]);
    // A thread that loses its core inside the call cannot be told from one that sleeps until the lock is free.
    let [time, contention] = ["omp_lock_api", "omp_lock_contention_api"].map(|metric| profile.total(metric));
    let off_core = 2.0 * profile.number("/runtime") - profile.total("popmeter_cpu_time");
    assert!(time > 0.25 * profile.number("/runtime") && contention < 0.1 * time + off_core, "{time}, {contention}");
}

#[test]
fn an_untimed_taskwait_goes_on_after_a_part_of_an_untied_task() {
    // The times are from samples, so the run must be long enough for some hundreds of those.
    let profile = run_throttled(&OpenMpBuild::Clang.case_of("threads/dense.c", &[]), ["untied_tasks", "23"]);
    let [in_runtime, useful] = ["/time/openmp", "/time/useful"].map(|class| profile.number(class));
    assert!(in_runtime > useful, "{in_runtime}, {useful}");
}
