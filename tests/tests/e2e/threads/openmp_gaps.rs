//! Checks OpenMP constructs that runtimes report in unusual ways, and runtimes and entry points that popmeter cannot see.

use popmeter_tests::{Case, MpiFamily, assert_near};

use super::support::{at_construct, run_alone};

fn built(compiler: &str) -> Case {
    let case = Case::new(MpiFamily::Mpich);
    case.compile(compiler, "app", "threads/gaps.c", &["-fopenmp"]);
    case
}

/// Builds `./app` with the stand-in for other runtimes.
fn build_with_new_runtime(case: &Case, compiler: &str, flags: &[&str]) {
    case.compile("gcc", "libnew.so", "threads/new_runtime.c", &["-shared", "-fPIC"]);
    let flags = [&["-fopenmp", "-DNEW_ENTRY_POINTS", "./libnew.so"], flags].concat();
    case.compile(compiler, "app", "threads/gaps.c", &flags);
}

#[test]
fn a_deferred_target_region_on_the_host_is_useful() {
    let profile = run_alone(&built("gcc"), "deferred_target");
    assert_near(profile.number("/standard/parallel"), 1.0, 0.02);
    assert_near(
        profile.select("comp", |path| path.contains("!$omp task @") && path.contains("on_the_host"))[0],
        0.3,
        0.03,
    );
}

#[test]
fn a_region_inside_teams_has_the_same_threads_as_one_outside() {
    for compiler in ["gcc", "clang"] {
        let profile = run_alone(&built(compiler), "region_in_teams");
        assert_eq!(profile.anchor.locations.len(), 2, "{compiler}");
        assert_near(profile.number("/standard/parallel"), 1.0, 0.05);
        assert!(!profile.paths.iter().any(|path| path.contains("@unknown")), "{:?}", profile.paths);
    }
}

#[test]
fn the_tasks_of_each_taskloop_are_named_after_its_line() {
    let source = std::fs::read_to_string(Case::source("threads/gaps.c")).unwrap();
    let lines = Vec::from_iter(source.lines().zip(1..).filter(|(text, _)| text.contains("omp taskloop")));
    for compiler in ["gcc", "clang"] {
        let profile = run_alone(&built(compiler), "taskloops");
        let visits = |line: u32| at_construct(&profile, "visits", &format!("!$omp task @gaps.c:{line}")).iter().sum();
        let (few, many): (f64, f64) = (visits(lines[0].1), visits(lines[1].1));
        // The tasks with which LLVM's runtime divides a loop count too.
        assert!(few == 4.0 && (100.0..110.0).contains(&many), "{compiler}: {few}, {many}, {:?}", profile.paths);
        assert_eq!(at_construct(&profile, "visits", "!$omp task @").iter().sum::<f64>(), few + many);
        assert!(!profile.paths.iter().any(|path| path.contains("@unknown")), "{:?}", profile.paths);
    }
}

#[test]
fn a_new_barrier_is_measured_and_an_unknown_entry_point_is_named() {
    let case = Case::new(MpiFamily::Mpich);
    build_with_new_runtime(&case, "gcc", &[]);
    let profile = run_alone(&case, "new_barrier");
    assert_near(profile.number("/standard/parallel"), 0.6, 0.03);
    assert!(profile.has_note("The program can call GOMP_not_yet_known, which popmeter does not measure"));
}

#[test]
fn a_runtime_without_ompt_is_named_and_gives_no_figure_for_threads() {
    const CAUSE: &str = "(libnew.so) has not turned on the tool interface";
    let case = Case::new(MpiFamily::Mpich);
    build_with_new_runtime(&case, "gcc", &[]);
    assert_eq!(case.preloaded(&["./app", "without_ompt"]).run().count_in_stderr(CAUSE), 1);
    build_with_new_runtime(&case, "mpicc.mpich", &["-DWITH_MPI"]);
    let profile = case.measured(1, &["./app", "without_ompt"]).profile();
    assert!(profile.has_note(CAUSE) && profile.summary["standard"]["parallel"].is_null());
}
