//! Checks the call paths of code that is generated or loaded late, and of time in which the program is blocked.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, assert_near};

/// The program finds its library through its own search path, so popmeter does not see `dlopen` return.
fn built() -> Case {
    let case = Case::new(MpiFamily::Mpich);
    case.build("call_paths/unusual_code.c", &["-Wl,-rpath,$ORIGIN"]);
    case
}

fn run(case: &Case, scenario: &str) -> CheckedProfile {
    case.measured(1, &["./app", scenario]).profile()
}

fn below(profile: &CheckedProfile, metric: &str, start: &str) -> f64 {
    profile.select(metric, |path| path.starts_with(start))[0]
}

#[test]
fn a_library_that_is_loaded_late_or_deleted_has_samples_and_names() {
    let case = built();
    case.build_as("plugin.so", "call_paths/unusual_code.c", &["-shared", "-fPIC", "-DPLUGIN"]);
    for (scenario, path) in [("loaded_late", "main/loaded_late"), ("deleted", "main/deleted/loaded_late")] {
        assert_near(below(&run(&case, scenario), "popmeter_samples", &format!("{path}/late_kernel")), 50.0, 5.0);
    }
}

#[test]
fn generated_code_has_its_callers_by_a_guess_and_its_names_from_perfs_files() {
    let case = built();
    for (scenario, path) in [
        ("unnamed", "main/unnamed/[generated code]"),
        ("with_perf_map", "main/with_perf_map/unnamed/stencil <3.5>"),
        ("with_jitdump", "main/with_jitdump/unnamed/step!"),
    ] {
        let profile = run(&case, scenario);
        assert_eq!(profile.visits()[&*format!("{path}/called_back/MPI_Barrier")], 1);
        assert_near(below(&profile, "popmeter_samples", &format!("{path}/called_back")), 20.0, 3.0);
        assert!(profile.has_note("guessed from its frame pointers"));
        assert_eq!(profile.has_note("perf map or jitdump"), scenario == "unnamed");
    }
}

#[test]
fn a_wrong_return_address_ends_the_call_path_and_does_no_harm() {
    let case = built();
    for flags in [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]] {
        case.build("call_paths/unusual_code.c", &flags);
        let profile = run(&case, "wrong_return_address");
        let samples = profile.select("popmeter_samples", |path| path.contains("wrong_return_address/called_back"));
        assert_near(samples[0], 120.0, 18.0);
        assert_eq!(profile.select("visits", |path| path.ends_with("called_back/MPI_Barrier")), [6.0]);
    }
}

#[test]
fn blocked_time_goes_to_the_function_that_has_blocked() {
    let profile = run(&built(), "blocking");
    // Each call takes longer than it is asked to, by the time that the thread needs to wake.
    for (function, least) in
        [("in_a_sleep", 0.2), ("in_short_sleeps", 0.15), ("on_a_condition", 0.4), ("in_a_join", 0.55)]
    {
        let blocked = profile.at("comp", &format!("main/blocking/{function}/[blocked]"))[0];
        assert!((least..least + 0.3).contains(&blocked), "{function} has {blocked} s");
    }
    assert!(below(&profile, "comp", "main/blocking/exchange") < 0.015 && profile.anchor.locations.len() == 1);
}

#[test]
fn time_without_samples_is_not_put_under_the_function_that_only_communicates() {
    let profile = run(&built(), "blocking_unseen");
    assert!(below(&profile, "comp", "main/blocking_unseen/exchange") < 0.015);
    assert!(profile.at("comp", "main/blocking_unseen/[unsampled computation]")[0] > 0.5);
}
