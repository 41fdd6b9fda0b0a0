//! Checks what the operating system counts, and the warnings when the machine or the placement of threads spoils a run.

use popmeter_tests::{Case, MpiFamily, assert_near, build_output};

/// Time in which a rank had no core would otherwise pass for useful work.
#[test]
fn ranks_that_share_a_core_are_warned_about_first() {
    let case = Case::new(MpiFamily::Mpich);
    let output = case.build("computation/sampled.cpp", &[]).measured(2, &["./app", "crowded"]).run();
    let profile = case.profile();
    assert!(output.stderr.trim_start().lines().nth(2).unwrap().starts_with("  ! "));
    assert_eq!(profile.at("popmeter_allowed_cores", ""), [1.0, 1.0]);
    assert_near(profile.number("/machine/cpu_time"), 1.0, 0.1);
    assert!(profile.number("/machine/core_wait") > 0.8 && profile.number("/machine/forced_context_switches") > 20.0);
    assert_near(profile.number("/machine/page_faults"), 2300.0, 300.0);
    assert!(profile.number("/machine/peak_memory") > 4096e3);

    let alone = case.measured(1, &["./app", "sleeper"]).profile();
    assert_eq!(alone.summary["warnings"], serde_json::json!([]));
}

/// The program reads the same account of the kernel's, which `/proc` gives in steps of 10 ms.
#[test]
fn each_thread_has_its_own_time_in_the_kernel() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("computation/sampled.cpp", &["-fopenmp"]);
    let stdout = case.measured(1, &["./app", "in_kernel"]).yielding().run().stdout;
    let profile = case.profile();
    let [kernel, cpu] = ["popmeter_kernel_time", "popmeter_cpu_time"].map(|metric| profile.at(metric, ""));
    assert_eq!(stdout.lines().count(), 2);
    for (thread, seconds) in stdout.lines().map(|line| line.split_once(' ').unwrap()) {
        assert_near(kernel[thread.parse::<usize>().unwrap()], seconds.parse().unwrap(), 0.025);
    }
    assert!(kernel[1] > 0.28 && cpu[1] > kernel[1] + 0.1, "{kernel:?} of {cpu:?}");
}

#[test]
fn a_binding_that_is_too_tight_and_a_busy_thread_outside_the_team_are_named() {
    let case = Case::new(MpiFamily::OpenMpi);
    case.build("computation/sampled.cpp", &["-fopenmp"]);
    let bound = case.bare(1, &["--bind-to", "hwthread", &build_output("popmeter"), "run", "./app", "team"]).run();
    assert_eq!(bound.count_in_stderr("! 2 threads of a rank may use only 1 core"), 1);
    for (threads, warnings) in [("off", 1), ("auto", 0)] {
        let output = case.measured(1, &["--other-threads", threads, "./app", "outsider"]).run();
        assert_eq!(output.count_in_stderr("! Other threads were busy"), warnings);
        assert_eq!(case.profile().summary["pool_threads"], 1 - warnings);
    }
}
