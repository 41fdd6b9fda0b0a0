//! Checks that samples put computation on the right functions, and that the sampling signal does not disturb the
//! program.

use std::path::Path;

use popmeter_tests::{Case, CheckedProfile, MpiFamily, assert_near, build_output, skip};

/// Makes a case in which `./app` is `sampled.cpp`, built with `flags`.
fn built(flags: &[&str]) -> Case {
    let case = Case::new(MpiFamily::Mpich);
    case.build("computation/sampled.cpp", flags);
    case
}

/// Returns a metric's sum over all locations for `function` and all that it calls.
fn below(profile: &CheckedProfile, metric: &str, function: &str) -> f64 {
    profile.select(metric, |path| path.split('/').any(|name| name == function)).iter().sum()
}

#[test]
fn functions_get_their_shares_and_the_caller_of_mpi_gets_none() {
    let case = built(&[]);
    let profile = case.measured(1, &["./app", "shares"]).profile();
    let [heavy, light, exchange] = ["heavy", "light", "exchange"].map(|name| below(&profile, "comp", name));
    let samples = profile.number("/measurement/samples");
    assert_near(samples, 300.0, 30.0);
    // The tolerance is four standard deviations of a binomial share.
    assert_near(heavy / (heavy + light), 0.75, 4.0 * (0.75 * 0.25 / samples).sqrt());
    assert!(exchange < 0.01 * heavy, "exchange has {exchange} s");
    assert_eq!(profile.summary["computation"][0]["path"], serde_json::json!(["main", "shares", "heavy", "burn"]));

    let profile = case.measured(1, &["--sample", "off", "./app", "team"]).profile();
    assert!(profile.summary["computation"].is_null() && profile.anchor.metric("popmeter_samples").is_none());
}

#[test]
fn a_sleep_is_not_charged_to_the_function_that_computes() {
    let profile = built(&[]).measured(1, &["./app", "sleeper"]).profile();
    assert_near(below(&profile, "comp", "light"), 0.2, 0.05);
    assert!(profile.number("/time/useful") >= 2.0);
}

#[test]
fn the_function_that_only_one_rank_runs_is_the_cause_of_the_waiting() {
    let profile = built(&[]).measured(2, &["./app", "uneven"]).profile();
    assert_eq!(profile.summary["causes"][0]["path"], serde_json::json!(["main", "uneven", "heavy", "burn"]));
    let heavy = profile.summary["computation"].as_array().unwrap().iter().find(|spot| spot["path"][2] == "heavy");
    assert_eq!(heavy.unwrap()["balance"], 0.5);
}

#[test]
fn every_thread_of_a_team_is_sampled() {
    for compiler in ["g++", "clang++"] {
        let case = Case::new(MpiFamily::Mpich);
        let build = ["mpicxx.mpich", "-O2", "-g", "-fopenmp", &Case::source("computation/sampled.cpp"), "-o", "app"];
        case.command(&build).env("MPICH_CXX", compiler).run();
        let profile = case.measured(1, &["./app", "team"]).profile();
        let samples =
            profile.select("popmeter_samples", |path| path.contains("!$omp parallel") && path.contains("/light"));
        assert_eq!(samples.len(), 2);
        for samples in samples {
            assert_near(samples, 50.0, 5.0);
        }
    }
}

#[test]
fn sleeps_allocations_exceptions_the_loader_and_forks_are_unharmed() {
    let case = built(&[]);
    for scenario in ["interrupted", "stress"] {
        let profile = case.measured(1, &["--sample", "1000", "./app", scenario]).profile();
        assert!(below(&profile, "popmeter_samples", scenario) > 40.0, "{scenario}");
    }
}

/// `setarch` makes the kernel claim to be of version 2.6. So this shows that the other timer is chosen and works, and not
/// how an old kernel behaves.
#[test]
fn an_old_kernel_gets_its_samples_from_a_perf_timer() {
    let case = built(&[]);
    let run = |words: &[&str]| {
        std::fs::remove_dir_all(case.path("out")).ok();
        case.bare(1, &["setarch", "--uname-2.6", &build_output("popmeter"), "run", "-o", "out"]).args(words).profile()
    };
    let profile = run(&["./app", "own_handler"]);
    if profile.has_note("they need perf events") {
        return skip("the perf timer was not checked, since this system forbids perf events");
    }
    assert_near(below(&profile, "popmeter_samples", "light"), 60.0, 10.0);
    assert_near(below(&run(&["./app", "waits_for_signals"]), "popmeter_samples", "light"), 30.0, 6.0);
    assert!(below(&run(&["--sample", "10000", "./app", "interrupted"]), "popmeter_samples", "interrupted") > 400.0);
}

#[test]
fn the_programs_signals_and_timers_are_its_own() {
    let case = built(&["-pg"]);
    let profile = case.measured(1, &["./app", "own_handler"]).profile();
    assert_near(below(&profile, "popmeter_samples", "light"), 60.0, 6.0);
    let flat = case.command(&["gprof", "--brief", "--flat-profile", "app"]).run().stdout;
    let seconds = flat.lines().find(|line| line.contains("light")).and_then(|line| line.split_whitespace().nth(2));
    assert!(seconds.unwrap().parse::<f64>().unwrap() > 0.3);

    // This scenario requires that no signal is pending, so it is built without gprof, whose timer would send one.
    case.build("computation/sampled.cpp", &[]);
    let profile = case.measured(1, &["./app", "waits_for_signals"]).profile();
    assert_near(below(&profile, "popmeter_samples", "light"), 30.0, 4.0);
}

#[test]
fn a_vfork_an_alternate_stack_and_short_lived_threads_are_unharmed() {
    let case = built(&[]);
    for scenario in ["reset_in_a_child", "alternate_stack", "short_threads"] {
        assert!(case.measured(1, &["./app", scenario]).profile().summary["computation"].is_array());
    }
}

/// The program replaces itself with `cat`, which prints the process's timers and its pending, blocked and ignored
/// signals.
#[test]
fn nothing_is_inherited_across_exec() {
    let case = built(&[]);
    let signals = |listing: String| -> Vec<String> {
        let is_about_signals =
            |line: &&str| ["ID:", "SigPnd", "SigBlk", "SigIgn"].iter().any(|start| line.starts_with(start));
        // glibc keeps signal 33 for itself, and takes it over in any process that starts a thread.
        let without_glibcs = |line: &str| match line.strip_prefix("SigIgn:\t") {
            Some(mask) => format!("{:x}", u64::from_str_radix(mask, 16).unwrap() & !(1 << 32)),
            None => line.to_owned(),
        };
        listing.lines().filter(is_about_signals).map(without_glibcs).collect()
    };
    if !Path::new("/proc/self/timers").exists() {
        skip("timers were not checked, since this kernel has no /proc/self/timers");
    }
    let bare = signals(case.bare(1, &["./app", "replaced"]).attempt().stdout);
    assert_eq!(bare.len(), 3);
    assert_eq!(signals(case.measured(1, &["./app", "replaced"]).attempt().stdout), bare);
}

#[test]
fn slices_show_a_drift_without_regions() {
    let case = Case::new(MpiFamily::Mpich);
    let profile = case.build("computation/sampled.cpp", &[]).measured(2, &["./app", "drift"]).profile();
    let slices = profile.summary["over_time"].as_array().unwrap();
    let efficiency = |from: f64, to: f64| {
        let within = slices.iter().filter(|slice| (from..to).contains(&slice["start"].as_f64().unwrap()));
        let sum =
            |pointer: &str| within.clone().map(|slice| slice.pointer(pointer).unwrap().as_f64().unwrap()).sum::<f64>();
        sum("/time/useful") / sum("/runtime") / 2.0
    };
    assert!((33..=64).contains(&slices.len()) && efficiency(0.0, 0.4) > 0.9);
    assert_near(efficiency(0.75, 5.0), 2.0 / 3.0, 0.06);
}
