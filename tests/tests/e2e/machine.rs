//! What the operating system counts, and the warning when the machine spoils a run.

use popmeter_tests::{Case, Mpi, assert_near};

/// T4.
#[test]
fn ranks_that_share_a_core_are_warned_about_first() {
    let case = Case::new(Mpi::Mpich);
    let ran = case.build("sampled.cpp", &[]).measured(2, &["./app", "crowded"]).run();
    let profile = case.profile();
    assert!(ran.stderr.trim_start().lines().nth(2).unwrap().starts_with("  ! "));
    assert_eq!(profile.at("popmeter_allowed_cores", ""), [1.0, 1.0]);
    assert_near(profile.number("/machine/cpu_time"), 1.0, 0.1);
    assert!(profile.number("/machine/core_wait") > 0.8 && profile.number("/machine/forced_context_switches") > 20.0);
    assert_near(profile.number("/machine/page_faults"), 2300.0, 300.0);
    assert!(profile.number("/machine/peak_memory") > 4096e3);

    let alone = case.measured(1, &["./app", "sleeper"]).profile();
    assert_eq!(alone.summary["warnings"], serde_json::json!([]));
}

#[test]
fn a_binding_that_is_too_tight_and_a_busy_thread_outside_the_team_are_named() {
    let case = Case::new(Mpi::OpenMpi);
    case.build("sampled.cpp", &["-fopenmp"]);
    let bound =
        case.bare(1, &["--bind-to", "hwthread", &popmeter_tests::release("popmeter"), "run", "./app", "team"]).run();
    assert_eq!(bound.said("! 2 threads of a rank may use only 1 core"), 1);
    assert_eq!(case.measured(1, &["./app", "outsider"]).run().said("! Threads that belong to no OpenMP team"), 1);
}

#[test]
fn a_gpu_runtime_is_named_but_not_a_driver() {
    let case = Case::new(Mpi::Mpich);
    case.build("endings.c", &[]);
    for (library, is_named) in [("libcudart.so.12", true), ("libcuda.so.1", false)] {
        case.command(&["gcc", "-shared", "-x", "c", "/dev/null", "-o", library]).run();
        let profile = case.measured(1, &["./app"]).env("LD_PRELOAD", case.path(library)).profile();
        assert_eq!(profile.has_note("A GPU runtime is loaded"), is_named);
    }
}
