//! Checks the times and visits of OpenMP's constructs, on GCC's runtime (libgomp) and on LLVM's (libomp).

use std::collections::BTreeSet;

use popmeter_tests::{Case, MpiFamily, assert_near, assert_pycubexr_agrees};
use serde_json::Value;

use super::support::{OpenMpBuild, assert_efficiencies, assert_times, at_construct, passive, run_alone};

#[test]
fn barriers_idleness_and_efficiencies_are_the_same_on_every_runtime() {
    let mut trees = BTreeSet::new();
    for build in OpenMpBuild::ALL {
        let case = build.case(&[]);
        let profile = run_alone(&case, "barriers");
        assert_times(&at_construct(&profile, "omp_ebarrier_wait", "!$omp barrier @teams.c:"), &[0.2, 0.1, 0.0]);
        assert_times(
            &at_construct(&profile, "omp_ibarrier_wait", "!$omp implicit barrier @teams.c:"),
            &[0.0, 0.1, 0.1],
        );
        assert_times(&at_construct(&profile, "omp_limited_parallelism", ""), &[0.0, 0.0, 0.2]);
        assert_times(&at_construct(&profile, "omp_idle_threads", ""), &[0.0, 0.3, 0.5]);
        assert_eq!(at_construct(&profile, "visits", "!$omp parallel @teams.c:"), [2.0, 2.0, 1.0]);
        let expected = [
            ("/additive/parallel", 1.7 / 3.0),
            ("/additive/serial_region", 0.8),
            ("/additive/openmp_parallel", 1.0 - 0.7 / 3.0),
            ("/additive/openmp_load_balance", 1.0 - 0.4 / 3.0),
            ("/cube/amdahl", 1.7 / 2.3),
            ("/multiplicative/mpi_parallel", 1.0),
            ("/parallel_regions/0/share", 0.5 / 3.0),
        ];
        assert_efficiencies(&profile.summary, &expected);
        // The program's constructs and sleeps are in every run. Other call paths are there by chance: the sampling timer
        // may fire anywhere, and LLVM's runtime may block when it joins its workers at exit.
        let is_planted =
            |path: &&String| path.rsplit('/').next().unwrap().starts_with("!$omp") || path.ends_with("/work/[blocked]");
        trees.insert(profile.paths.iter().filter(is_planted).cloned().collect::<BTreeSet<_>>());

        let report = |options: &[&str]| case.popmeter(&["report", "out"]).args(options).run().stdout;
        let json = |focus| serde_json::from_str::<Value>(&report(&["--json", "--focus", focus])).unwrap();
        assert_efficiencies(
            &json("uneven"),
            &[("/additive/parallel", 1.0 / 1.5), ("/additive/openmp_load_balance", 1.0 - 0.2 / 1.5)],
        );
        assert!(json("[unsampled computation]")["additive"]["openmp_load_balance"].is_null());
        assert!(report(&[]).contains("Serial Region") && report(&["--model", "cube"]).contains("Amdahl"));

        assert_times(&at_construct(&run_alone(&case, "many_barriers"), "omp_ebarrier_wait", ""), &[0.2, 0.2]);
    }
    assert_eq!(Vec::from_iter(trees.iter().map(BTreeSet::len)), [8], "{trees:#?}");
}

#[test]
fn contention_for_critical_sections_locks_and_turns() {
    for build in OpenMpBuild::ALL {
        let profile = run_alone(&build.case(&[]), "locks");
        assert_times(&at_construct(&profile, "omp_lock_contention_critical", "!$omp critical"), &[0.0, 0.2]);
        assert_times(&at_construct(&profile, "omp_lock_contention_api", "omp_set_lock"), &[0.0, 0.1]);
        assert_times(&at_construct(&profile, "omp_ordered", "!$omp ordered"), &[0.0, 0.1]);
        let visits =
            ["omp_test_lock", "omp_set_nest_lock", "!$omp for"].map(|name| at_construct(&profile, "visits", name));
        assert_eq!(visits, [[0.0, 1.0], [2.0, 2.0], [1.0, 1.0]]);
    }
}

#[test]
fn tasks_are_useful_work_wherever_they_run() {
    for build in OpenMpBuild::ALL {
        let case = build.case(&[]);
        let profile = run_alone(&case, "tasks_in_barrier");
        assert_times(&profile.select("comp", |path| path.contains("/!$omp task @teams.c:")), &[0.3, 0.3]);
        assert_times(&at_construct(&profile, "omp_time", ""), &[0.0, 0.0]);
        assert_eq!(at_construct(&profile, "visits", "!$omp create task"), [6.0, 0.0]);
        assert_eq!(at_construct(&profile, "visits", "!$omp task @").iter().sum::<f64>(), 6.0);
        assert!(profile.total("popmeter_omp_task_management") > 0.0);

        let profile = run_alone(&case, "task_kinds");
        let total = |construct| at_construct(&profile, "visits", construct).iter().sum::<f64>();
        // Of the calls of fibonacci(12), 232 recurse. LLVM's runtime may run an untied task in several parts, each a
        // visit.
        assert_eq!(total("!$omp taskwait"), 232.0);
        assert!(
            total("!$omp task @") == 2.0 * 232.0 + 6.0
                || (build == OpenMpBuild::Clang && total("!$omp task @") > 470.0)
        );
        assert!(profile.paths.iter().all(|path| path.matches("!$omp task @").count() <= 1));
    }
}

#[test]
fn a_serialised_region_a_detached_task_and_a_league_of_teams() {
    for build in [OpenMpBuild::Gcc, OpenMpBuild::Clang] {
        let case = build.case(&[]);
        let serialised = run_alone(&case, "serialised");
        assert_eq!(at_construct(&serialised, "visits", "!$omp parallel"), [1.0]);
        assert_near(serialised.number("/time/useful"), 0.1, 0.03);

        let detached = run_alone(&case, "detached");
        assert_eq!(at_construct(&detached, "visits", "!$omp task ").iter().sum::<f64>(), 2.0);
        assert_near(detached.number("/time/useful"), 0.1, 0.03);

        // libgomp runs the two teams one after the other. libomp runs them at once, and only the first is counted.
        assert_near(
            run_alone(&case, "league").number("/time/useful"),
            if build == OpenMpBuild::Gcc { 0.2 } else { 0.1 },
            0.03,
        );
    }
}

/// libgomp has an entry point for each combined construct. libomp has those too, beside its OMPT callbacks, so there a
/// region could be counted twice.
#[test]
fn every_form_of_region_is_seen_once() {
    for build in OpenMpBuild::ALL {
        let case = build.case(&[]);
        let profile = run_alone(&case, "combined_forms");
        assert_eq!(at_construct(&profile, "visits", "!$omp parallel @teams.c:"), [7.0, 6.0]);
        assert_eq!(at_construct(&run_alone(&case, "cancelled"), "visits", "!$omp parallel"), [2.0, 2.0]);
        if build != OpenMpBuild::Clang {
            assert_times(&at_construct(&run_alone(&case, "old_form"), "omp_ibarrier_wait", ""), &[0.2, 0.0]);
        }
        assert_eq!(passive(case.popmeter(&["run", "./app", "forks"])).run().count_in_stderr("popmeter:"), 1);
    }
}

#[test]
fn nested_teams_have_one_location_per_place_and_a_helpers_team_is_left_out() {
    for build in OpenMpBuild::ALL {
        let case = build.case(&[]);
        let profile = run_alone(&case, "nested");
        let inner = |path: &str| {
            path.contains("/inner_team/") && path.rsplit('/').next().unwrap().starts_with("!$omp parallel")
        };
        assert_eq!(profile.select("visits", inner), [301.0; 4]);
        assert!(profile.has_note("teams are nested") && profile.summary["additive"]["openmp_load_balance"].is_null());
        assert_eq!(run_alone(&case, "nested_with_shared_pool").select("visits", inner), [1000.0; 8]);

        let profile = run_alone(&case, "concurrent");
        assert_eq!((profile.number("/locations"), profile.number("/helpers/threads")), (2.0, 2.0));
        assert_efficiencies(&profile.summary, &[("/additive/openmp_parallel", 1.0)]);
    }
}

#[test]
fn hybrid_runs_with_unequal_teams_and_with_mpi_in_regions() {
    for build in [OpenMpBuild::Gcc, OpenMpBuild::Clang] {
        let case = build.case(&["-DWITH_MPI"]);
        let profile = passive(case.measured(2, &["./app", "unequal_teams"])).profile();
        let expected = [
            ("/standard/parallel", 0.75),
            ("/additive/process", 7.0 / 8.0),
            ("/additive/serial_region", 7.0 / 8.0),
            ("/cube/amdahl", 6.0 / 7.0),
            ("/multiplicative/mpi_load_balance", 7.0 / 8.0),
            ("/multiplicative/openmp_parallel", 6.0 / 7.0),
        ];
        assert_efficiencies(&profile.summary, &expected);
        assert_pycubexr_agrees(&case, &case.path("out/profile.cubex"), &[]);

        let profile = passive(case.measured(2, &["./app", "mpi_in_regions"])).profile();
        let in_region = |path: &str| {
            path.starts_with("main/mpi_in_regions/!$omp parallel @") && path.ends_with("/exchange/MPI_Sendrecv_replace")
        };
        assert_times(&profile.select("mpi", in_region), &[0.0, 0.3, 0.0, 0.0]);
        assert_efficiencies(&profile.summary, &[("/additive/process", 1.0), ("/additive/openmp_parallel", 0.625)]);
    }
}

#[test]
fn fortran_regions_and_locks() {
    let case = Case::new(MpiFamily::OpenMpi);
    let profile = run_alone(case.compile("gfortran", "app", "threads/teams.F90", &["-fopenmp"]), "");
    assert_eq!(at_construct(&profile, "visits", "!$omp parallel @teams.F90:19"), [1.0; 2]);
    assert_eq!(at_construct(&profile, "visits", "omp_set_lock"), [1.0; 2]);
    assert_efficiencies(&profile.summary, &[("/additive/openmp_load_balance", 0.75)]);
}

#[test]
fn without_lines_regions_are_named_by_function_or_by_caller() {
    let case = OpenMpBuild::Gcc.case(&["-g0", "-rdynamic"]);
    assert_eq!(
        at_construct(&run_alone(&case, "tasks_in_barrier"), "visits", "!$omp parallel @tasks_in_barrier._omp_fn.0"),
        [1.0; 2]
    );
    case.command(&["strip", "app"]).run();
    assert_eq!(at_construct(&run_alone(&case, "tasks_in_barrier"), "visits", "!$omp parallel @main:app+0x"), [1.0; 2]);
}

#[test]
fn a_region_that_never_ends_and_a_recursion_of_regions() {
    let case = OpenMpBuild::Gcc.case(&[]);
    let profile = run_alone(&case, "exits_in_region");
    assert_times(&profile.select("comp", |path| path.contains("!$omp parallel")), &[0.3, 0.3]);
    assert!(profile.has_note("still running at the end"));
    let profile = run_alone(&case, "recursive_regions");
    assert_eq!(at_construct(&profile, "visits", "!$omp parallel"), [255.0]);
    assert!(profile.has_note("Recursion deeper than 8 levels"));
}
