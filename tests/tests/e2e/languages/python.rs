//! Checks that call paths have Python's functions. `scripts/matrix` runs this on each version, through `MATRIX_PYTHON`.

use std::collections::BTreeMap;

use popmeter_tests::{Case, CheckedProfile, MpiFamily, assert_near};

fn run(case: &Case, options: &[&str], arguments: &[&str]) -> CheckedProfile {
    let python = std::env::var("MATRIX_PYTHON").unwrap_or("/usr/bin/python3".into());
    case.measured(1, options).args(&[&python, &Case::source("languages/frames.py")]).args(arguments).profile()
}

/// The visits of `MPI_Barrier` by the call path of its caller, below the scenario's function. They must be the same from
/// the cache as from a fresh walk at each call.
fn barriers(case: &Case, scenario: &str) -> BTreeMap<String, u64> {
    let profiles = ["off", "on"].map(|check| run(case, &["--check-paths", check], &[scenario]));
    assert!(profiles[1].has_note(": 0 differed"));
    let [cached, checked] = profiles.each_ref().map(|profile| {
        let below = |path: &str| {
            let caller = path.strip_suffix("/MPI_Barrier")?;
            let (_, below) = caller.split_once(&format!("<module>/{scenario}/")).unwrap_or_else(|| panic!("{path}"));
            Some(below.to_owned())
        };
        BTreeMap::from_iter(profile.visits().into_iter().filter_map(|(path, visits)| Some((below(path)?, visits))))
    });
    assert_eq!(cached, checked);
    cached
}

fn expected(paths: &[(&str, u64)]) -> BTreeMap<String, u64> {
    paths.iter().map(|&(path, visits)| (path.to_owned(), visits)).collect()
}

#[test]
fn callers_with_one_native_stack_are_told_apart_and_have_names_files_and_lines() {
    let case = Case::new(MpiFamily::Mpich);
    let inner = "Solver.step/Solver.step.<locals>.größe";
    let paths = [("first/shared", 200), ("second/shared", 100), ("Solver.__init__/shared", 300), (inner, 300)];
    assert_eq!(barriers(&case, "callers"), expected(&paths));

    let (profile, file) = (case.profile(), Case::source("languages/frames.py"));
    let source = std::fs::read_to_string(&file).unwrap();
    let line_of = |text: &str| source.lines().position(|line| line.contains(text)).unwrap() as u32 + 1;
    let call = profile.paths.iter().position(|path| *path == format!("<module>/callers/{inner}/MPI_Barrier")).unwrap();
    let (site, function) = (profile.anchor.cnodes[call].site.as_ref().unwrap(), profile.anchor.cnodes[call].parent);
    assert_eq!((&site.file, site.line), (&file, line_of("# The call that holds the GIL")));
    let function = profile.anchor.region_of(function.unwrap());
    assert_eq!((&function.file, function.line), (&file, Some(line_of("def größe"))));
}

#[test]
fn recursion_generators_and_exceptions_give_true_paths() {
    let case = Case::new(MpiFamily::Mpich);
    let [shallow, deep] = [3, 8].map(|levels| "descend/".repeat(levels) + "shared");
    assert_eq!(barriers(&case, "recursion"), expected(&[(&shallow, 1), (&deep, 1)]));
    let consumers = [("one_consumer/produce/shared", 5), ("other_consumer/produce/shared", 10)];
    assert_eq!(barriers(&case, "generators"), expected(&consumers));
    assert_eq!(barriers(&case, "exceptions"), expected(&[("fail/shared", 4), ("shared", 4)]));
}

#[test]
fn a_function_in_the_memory_of_a_freed_one_has_its_own_name() {
    let paths = (10..60).map(|number| (format!("made_{number}/shared"), 1));
    assert_eq!(barriers(&Case::new(MpiFamily::Mpich), "replaced"), paths.collect());
}

#[test]
fn native_functions_stand_between_pythons_and_imports_are_folded() {
    let case = Case::new(MpiFamily::Mpich);
    let through_c = Vec::from_iter(barriers(&case, "callback").into_keys());
    assert!(matches!(&through_c[..], [path] if path.ends_with("bsearch/compare/shared")), "{through_c:?}");
    assert_eq!(barriers(&case, "imports"), expected(&[("[import]/<module>/shared", 1)]));
    let written = case.profile().select("io_bytes_written", |path| path.starts_with("<module>/imports/write"));
    assert_eq!(written, [34.0]);
}

#[test]
fn threads_hang_under_the_function_that_has_started_them() {
    let paths = Vec::from_iter(barriers(&Case::new(MpiFamily::Mpich), "threads").into_keys());
    let in_thread = "Thread.start/[thread]/Thread._bootstrap/Thread._bootstrap_inner/Thread.run";
    assert_eq!(paths, ["first", "second"].map(|name| format!("{in_thread}/{name}/shared")));
}

#[test]
fn samples_and_sleeps_go_to_pythons_functions() {
    let profile = run(&Case::new(MpiFamily::Mpich), &[], &["shares"]);
    let below = |metric, name| profile.select(metric, |path| path.starts_with(&format!("<module>/shares/{name}")))[0];
    assert_near(below("popmeter_samples", "heavy/burn"), 150.0, 15.0);
    assert_near(below("popmeter_samples", "light/burn"), 50.0, 15.0);
    assert!((0.3..0.4).contains(&below("comp", "rest/[blocked]")));
}

/// It takes 20,000 samples, or as many as `PYTHON_SAMPLES` says.
#[test]
fn samples_of_frames_that_are_being_built_and_freed_do_no_harm() {
    let samples: u32 = std::env::var("PYTHON_SAMPLES").map_or(20_000, |samples| samples.parse().unwrap());
    let mut case = Case::new(MpiFamily::Mpich);
    case.timeout_seconds += samples / 1000;
    case.compile("gcc", "dense_signals.so", "languages/dense_signals.c", &["-shared", "-fPIC"]);
    let profile = run(&case, &[], &["stress", &samples.to_string()]);
    let placed = profile.select("popmeter_samples", |path| path.starts_with("<module>/stress"))[0];
    let all = profile.total("popmeter_samples");
    eprintln!("{placed} of {all} samples have Python's frames");
    assert!(all >= f64::from(samples) && placed > 0.97 * all);
    assert!(!profile.has_note("Recursion deeper"), "a link of a half-built frame was followed in a circle");
}

#[test]
fn a_daemon_thread_may_write_while_the_interpreter_shuts_down() {
    let profile = run(&Case::new(MpiFamily::Mpich), &[], &["daemon"]);
    assert!(profile.at("visits", "daemon.<locals>.write/write").iter().sum::<f64>() > 10.0);
}

#[test]
fn an_unknown_interpreter_keeps_its_native_paths() {
    let case = Case::new(MpiFamily::Mpich);
    let profile = case.build("languages/future_python.c", &["-rdynamic"]).measured(1, &["./app"]).profile();
    assert_eq!(profile.visits()["main/_PyEval_EvalFrameDefault/MPI_Barrier"], 1);
    assert!(profile.has_note("cannot read the frames of Python 3.99"));
}
