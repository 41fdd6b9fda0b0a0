//! Checks processes that begin or end, and calls that are left, in unusual ways. The program must behave as it does
//! bare, and its measurement must be neither lost in silence nor false.

use popmeter_tests::{Case, MpiFamily, assert_near, build_output, skip};

/// Makes a case in which `./app` is `departures.c`.
fn built(flags: &[&str]) -> Case {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "app", "robustness/departures.c", &[&["-fopenmp"], flags].concat());
    case
}

#[test]
fn a_forked_childs_run_starts_at_the_fork() {
    let profile = built(&[]).preloaded(&["./app", "forks_late"]).profile();
    assert_near(profile.number("/runtime"), 0.3, 0.05);
    assert!(profile.number("/standard/parallel") > 0.9);
}

#[test]
fn an_exit_without_handlers_or_an_exec_leaves_a_piece() {
    let case = built(&[]);
    for scenario in ["exits_at_once", "exits_quickly", "exits_from_a_handler", "replaces_itself"] {
        let output = case.same_as_bare(&["./app", scenario]);
        assert_eq!((output.status, output.count_in_stderr("popmeter report")), (Some(4), 1));
        let report = case.report(&[]);
        assert_near(report["runtime"].as_f64().unwrap(), 0.3, 0.05);
        assert_eq!(report["complete"], scenario != "replaces_itself");
    }
    case.same_as_bare(&["./app", "fails_to_replace_itself"]);
    assert_eq!(case.list("out"), ["profile.cubex", "summary.json", "trace.popmeter"]);
    assert_near(case.profile().number("/runtime"), 0.3, 0.1);
}

#[test]
fn a_go_program_leaves_a_piece_and_says_so() {
    let case = Case::new(MpiFamily::Mpich);
    let build = case.command(&["go", "build", "-o", "app", &Case::source("languages/regions.go")]);
    build.env("GOCACHE", popmeter_tests::target_directory().join("go-cache")).run();
    assert_eq!(case.same_as_bare(&["./app"]).count_in_stderr("Go programs run no exit handlers"), 1);
    assert!(case.report(&[])["runtime"].as_f64().unwrap() > 0.5);
}

#[test]
fn workers_that_their_pool_ends_are_quiet() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "plugin.so", "loading/underlinked.c", &["-fopenmp", "-shared", "-fPIC"]);
    for method in ["spawn", "fork", "forkserver"] {
        let output =
            case.same_as_bare(&["/usr/bin/python3", &Case::source("languages/pool.py"), method, "./plugin.so"]);
        assert_eq!((&*output.stdout, &*output.stderr, case.list("out").len()), ("done\n", "", 0));
    }
}

#[test]
fn the_time_after_a_jump_out_of_a_call_is_computation() {
    // With the second flag, the C library's headers turn `siglongjmp` into another function.
    for flag in ["-g", "-D_FORTIFY_SOURCE=2"] {
        let case = built(&[flag]);
        for (scenario, sample) in
            [("jumps_and_computes", "on"), ("jumps_and_computes", "off"), ("jumps_and_sleeps", "on")]
        {
            let until_jump = case.preloaded(&["./app", scenario]).env("POPMETER_SAMPLE", sample).run().stdout;
            let profile = case.profile();
            assert_near(profile.number("/time/io"), until_jump.parse().unwrap(), 0.015);
            let samples = || profile.select("popmeter_samples", |path| path.contains("/compute"))[0];
            assert!((scenario, sample) != ("jumps_and_computes", "on") || samples() > 0.0);
        }
    }
}

#[test]
fn threads_may_be_cancelled_while_they_are_sampled_or_in_a_measured_call() {
    // With exceptions, a cancellation runs the cleanup handlers through the unwinder.
    let case = built(&["-fexceptions"]);
    case.preloaded(&["./app", "cancels_asynchronously"]).env("POPMETER_SAMPLE", "10000").profile();
    assert_eq!(case.same_as_bare(&["./app", "cancels_a_write"]).stdout, "cleaned up\n");
    assert!(case.profile().at("visits", "pwrite")[0] > 0.0);
}

#[test]
fn without_proc_there_are_still_samples_and_names() {
    let case = built(&[]);
    let script = format!("mount -t tmpfs none /proc && LD_PRELOAD={} ./app computes", build_output("libpopmeter.so"));
    if case.command(&["unshare", "-rm", "true"]).attempt().status != Some(0) {
        return skip("this system allows no mount namespace");
    }
    let profile = case.command(&["unshare", "-rm", "sh", "-c", &script]).env("POPMETER_OUTPUT", "out").profile();
    assert_near(profile.select("popmeter_samples", |path| path.contains("/compute"))[0], 50.0, 5.0);
    assert!(!profile.has_note("There are no samples"));
}

#[test]
fn a_run_that_is_shorter_than_the_setting_leaves_nothing_and_says_nothing() {
    let case = built(&[]);
    let run = |scenario, min_runtime| {
        let variables =
            [("POPMETER_MIN_RUNTIME", min_runtime), ("POPMETER_SNAPSHOT", "50ms"), ("POPMETER_UNKNOWN", "1")];
        case.preloaded(&["./app", scenario]).envs(variables).attempt()
    };
    for scenario in ["short_run", "long_run", "exits_at_once", "replaces_itself"] {
        assert_eq!((run(scenario, "30s").stderr, case.list("")), (String::new(), vec!["app".to_owned()]));
    }
    assert_eq!(run("long_run", "500ms").count_in_stderr("POPMETER_UNKNOWN is not a setting"), 1);
    assert_eq!(case.list("out"), ["profile.cubex", "summary.json", "trace.popmeter"]);
}

/// If the ranks went by their own settings, one would wait for the other for ever.
#[test]
fn in_an_mpi_job_the_first_ranks_setting_decides_what_is_too_short() {
    Case::on_both(|case| {
        case.build("robustness/endings.c", &[]);
        let other = |min_runtime| {
            [":", "-n", "1", "env", min_runtime, &build_output("popmeter"), "run", "./app"].map(String::from)
        };
        let output =
            case.measured(1, &["--min-runtime", "30s", "./app"]).args(&other("POPMETER_MIN_RUNTIME=off")).run();
        assert_eq!((&*output.stderr, case.list("out").len()), ("", 0));
        for own in ["off", "1ms"] {
            let job = case.measured(1, &["--min-runtime", own, "./app"]).args(&other("POPMETER_MIN_RUNTIME=30s"));
            assert_eq!(job.profile().number("/ranks"), 2.0);
        }
    });
}
