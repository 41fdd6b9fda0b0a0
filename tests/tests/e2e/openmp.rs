//! OpenMP on both runtimes (O1 to O10, G1 to G9).

use std::collections::BTreeSet;

use popmeter_tests::{Case, Job, Mpi, Profile, assert_near, release};
use serde_json::Value;

const LIBOMP: &str = "/usr/lib/x86_64-linux-gnu/libomp.so.5";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Build {
    Gcc,
    Clang,
    GccOnLibomp,
}

impl Build {
    const ALL: [Self; 3] = [Self::Gcc, Self::Clang, Self::GccOnLibomp];

    fn case(self, flags: &[&str]) -> Case {
        let case = Case::new(Mpi::OpenMpi);
        println!("built with {self:?}");
        let runtime: &[&str] = if self == Self::GccOnLibomp { &[LIBOMP] } else { &[] };
        let compiler = if self == Self::Clang { "clang" } else { "gcc" };
        let source = Case::source("teams.c");
        let job = case.command(&["mpicc.openmpi", "-O2", "-g", "-fopenmp", &source, "-o", "app", "-Wl,--as-needed"]);
        job.args(runtime).args(flags).env("OMPI_CC", compiler).run();
        case
    }
}

/// Threads that spin would take the two cores from those that are due to wake.
fn quiet(job: Job<'_>) -> Job<'_> {
    job.env("OMP_WAIT_POLICY", "passive").env("OMP_CANCELLATION", "true")
}

/// Runs a scenario without a launcher.
fn alone(case: &Case, scenario: &str) -> Profile {
    std::fs::remove_dir_all(case.path("out")).ok();
    let profile = quiet(case.popmeter(&["run", "-o", "out", "--check-paths=on", "./app", scenario])).profile();
    assert!(profile.has_note(": 0 differed") && !profile.has_note("jump") && !profile.has_note("[unknown"));
    profile
}

/// By thread, the sum over call paths whose last name starts with `construct`.
fn of(profile: &Profile, metric: &str, construct: &str) -> Vec<f64> {
    profile.select(metric, |path| path.rsplit('/').next().unwrap().starts_with(construct))
}

#[track_caller]
fn assert_times(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    actual.iter().zip(expected).for_each(|(&actual, &expected)| assert_near(actual, expected, 0.03));
}

#[track_caller]
fn assert_efficiencies(summary: &Value, expected: &[(&str, f64)]) {
    for (pointer, value) in expected {
        assert_near(summary.pointer(pointer).and_then(Value::as_f64).expect(pointer), *value, 0.02);
    }
}

#[test]
fn barriers_idleness_and_efficiencies_are_the_same_on_every_runtime() {
    let mut trees = BTreeSet::new();
    for build in Build::ALL {
        let case = build.case(&[]);
        let profile = alone(&case, "barriers");
        assert_times(&of(&profile, "omp_ebarrier_wait", "!$omp barrier @teams.c:"), &[0.2, 0.1, 0.0]);
        assert_times(&of(&profile, "omp_ibarrier_wait", "!$omp implicit barrier @teams.c:"), &[0.0, 0.1, 0.1]);
        assert_times(&of(&profile, "omp_limited_parallelism", ""), &[0.0, 0.0, 0.2]);
        assert_times(&of(&profile, "omp_idle_threads", ""), &[0.0, 0.3, 0.5]);
        assert_eq!(of(&profile, "visits", "!$omp parallel @teams.c:"), [2.0, 2.0, 1.0]);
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
        trees.insert(profile.paths.iter().cloned().collect::<BTreeSet<_>>());

        let report = |options: &[&str]| case.popmeter(&["report", "out"]).args(options).run().stdout;
        let json = |focus| serde_json::from_str::<Value>(&report(&["--json", "--focus", focus])).unwrap();
        assert_efficiencies(
            &json("uneven"),
            &[("/additive/parallel", 1.0 / 1.5), ("/additive/openmp_load_balance", 1.0 - 0.2 / 1.5)],
        );
        assert!(json("[unsampled computation]")["additive"]["openmp_load_balance"].is_null());
        assert!(report(&[]).contains("Serial Region") && report(&["--model", "cube"]).contains("Amdahl"));

        assert_times(&of(&alone(&case, "many_barriers"), "omp_ebarrier_wait", ""), &[0.2, 0.2]);
    }
    assert_eq!(trees.len(), 1, "{trees:#?}");
}

#[test]
fn contention_for_critical_sections_locks_and_turns() {
    for build in Build::ALL {
        let profile = alone(&build.case(&[]), "locks");
        assert_times(&of(&profile, "omp_lock_contention_critical", "!$omp critical"), &[0.0, 0.2]);
        assert_times(&of(&profile, "omp_lock_contention_api", "omp_set_lock"), &[0.0, 0.1]);
        assert_times(&of(&profile, "omp_ordered", "!$omp ordered"), &[0.0, 0.1]);
        let visits = ["omp_test_lock", "omp_set_nest_lock", "!$omp for"].map(|name| of(&profile, "visits", name));
        assert_eq!(visits, [[0.0, 1.0], [2.0, 2.0], [1.0, 1.0]]);
    }
}

#[test]
fn tasks_are_useful_work_wherever_they_run() {
    for build in Build::ALL {
        let case = build.case(&[]);
        let profile = alone(&case, "tasks_in_barrier");
        assert_times(&profile.select("comp", |path| path.contains("/!$omp task @teams.c:")), &[0.3, 0.3]);
        assert_times(&of(&profile, "omp_time", ""), &[0.0, 0.0]);
        assert_eq!(of(&profile, "visits", "!$omp create task"), [6.0, 0.0]);
        assert_eq!(of(&profile, "visits", "!$omp task @").iter().sum::<f64>(), 6.0);
        assert!(profile.total("popmeter_omp_task_management") > 0.0);

        let profile = alone(&case, "task_kinds");
        let total = |construct| of(&profile, "visits", construct).iter().sum::<f64>();
        // The calls of fibonacci(12) that recurse. LLVM runs an untied task in several parts.
        assert_eq!(total("!$omp taskwait"), 232.0);
        assert!(total("!$omp task @") == 2.0 * 232.0 + 6.0 || (build == Build::Clang && total("!$omp task @") > 470.0));
        assert!(profile.paths.iter().all(|path| path.matches("!$omp task @").count() <= 1));
    }
}

#[test]
fn a_serialised_region_a_detached_task_and_a_league_of_teams() {
    for build in [Build::Gcc, Build::Clang] {
        let case = build.case(&[]);
        let serialised = alone(&case, "serialised");
        assert_eq!(of(&serialised, "visits", "!$omp parallel"), [1.0]);
        assert_near(serialised.number("/time/useful"), 0.1, 0.03);

        let detached = alone(&case, "detached");
        assert_eq!(of(&detached, "visits", "!$omp task ").iter().sum::<f64>(), 2.0);
        assert_near(detached.number("/time/useful"), 0.1, 0.03);

        // libgomp runs the teams in turn. On libomp only the first counts.
        assert_near(alone(&case, "league").number("/time/useful"), if build == Build::Gcc { 0.2 } else { 0.1 }, 0.03);
    }
}

#[test]
fn every_form_of_region_is_seen_once() {
    for build in Build::ALL {
        let case = build.case(&[]);
        let profile = alone(&case, "combined_forms");
        assert_eq!(of(&profile, "visits", "!$omp parallel @teams.c:"), [7.0, 6.0]);
        assert_eq!(of(&alone(&case, "cancelled"), "visits", "!$omp parallel"), [2.0, 2.0]);
        if build != Build::Clang {
            assert_times(&of(&alone(&case, "old_form"), "omp_ibarrier_wait", ""), &[0.2, 0.0]);
        }
        assert_eq!(quiet(case.popmeter(&["run", "./app", "forks"])).run().said("popmeter:"), 1);
    }
}

#[test]
fn nested_teams_have_one_location_per_place_and_a_helpers_team_is_left_out() {
    for build in Build::ALL {
        let case = build.case(&[]);
        let profile = alone(&case, "nested");
        let inner = |path: &str| {
            path.contains("/inner_team/") && path.rsplit('/').next().unwrap().starts_with("!$omp parallel")
        };
        assert_eq!(profile.select("visits", inner), [301.0; 4]);
        assert!(profile.has_note("teams are nested") && profile.summary["additive"]["openmp_load_balance"].is_null());
        assert_eq!(alone(&case, "nested_in_rivalry").select("visits", inner), [1000.0; 8]);

        let profile = alone(&case, "concurrent");
        assert_eq!((profile.number("/locations"), profile.number("/helpers/threads")), (2.0, 2.0));
        assert_efficiencies(&profile.summary, &[("/additive/openmp_parallel", 1.0)]);
    }
}

#[test]
fn hybrid_runs_with_unequal_teams_and_with_mpi_in_regions() {
    for build in [Build::Gcc, Build::Clang] {
        let case = build.case(&["-DWITH_MPI"]);
        let profile = quiet(case.measured(2, &["./app", "unequal_teams"])).profile();
        let expected = [
            ("/standard/parallel", 0.75),
            ("/additive/process", 7.0 / 8.0),
            ("/additive/serial_region", 7.0 / 8.0),
            ("/cube/amdahl", 6.0 / 7.0),
            ("/multiplicative/mpi_load_balance", 7.0 / 8.0),
            ("/multiplicative/openmp_parallel", 6.0 / 7.0),
        ];
        assert_efficiencies(&profile.summary, &expected);
        crate::readers::assert_pycubexr_agrees(&case, &case.path("out/profile.cubex"));

        let profile = quiet(case.measured(2, &["./app", "mpi_in_regions"])).profile();
        let in_region = |path: &str| {
            path.starts_with("main/mpi_in_regions/!$omp parallel @") && path.ends_with("/exchange/MPI_Sendrecv_replace")
        };
        assert_times(&profile.select("mpi", in_region), &[0.0, 0.3, 0.0, 0.0]);
        assert_efficiencies(&profile.summary, &[("/additive/process", 1.0), ("/additive/openmp_parallel", 0.625)]);
    }
}

#[test]
fn fortran_regions_and_locks() {
    let case = Case::new(Mpi::OpenMpi);
    let profile = alone(case.compile("gfortran", "app", "teams.F90", &["-fopenmp"]), "");
    assert_eq!(of(&profile, "visits", "!$omp parallel @teams.F90:18"), [1.0; 2]);
    assert_eq!(of(&profile, "visits", "omp_set_lock"), [1.0; 2]);
    assert_efficiencies(&profile.summary, &[("/additive/openmp_load_balance", 0.75)]);
}

#[test]
fn without_lines_regions_are_named_by_function_or_by_caller() {
    let case = Build::Gcc.case(&["-g0", "-rdynamic"]);
    assert_eq!(of(&alone(&case, "tasks_in_barrier"), "visits", "!$omp parallel @tasks_in_barrier._omp_fn.0"), [1.0; 2]);
    case.command(&["strip", "app"]).run();
    assert_eq!(of(&alone(&case, "tasks_in_barrier"), "visits", "!$omp parallel @main:app+0x"), [1.0; 2]);
}

#[test]
fn each_plugin_keeps_its_own_copy_of_libgomp() {
    let case = Case::new(Mpi::OpenMpi);
    case.compile("gcc", "app", "loader.c", &[]).compile(
        "gcc",
        "a.so",
        "team_plugin.c",
        &["-shared", "-fPIC", "-fopenmp"],
    );
    // As a wheel does: the same library under another name.
    let rename = r"sed 's/libgomp\.so\.1\x00/libgomp-x.so\x00/g'";
    case.command(&[
        "sh",
        "-c",
        &format!("{rename} a.so >b.so; {rename} /usr/lib/x86_64-linux-gnu/libgomp.so.1 >libgomp-x.so"),
    ])
    .run();
    let job = case.popmeter(&["run", "-o", "out", "./app", "local", "./a.so", "whole_run", "./b.so", "whole_run"]);
    assert_eq!(job.env("LD_LIBRARY_PATH", case.path("")).run().stdout, "3\n3\n");
    assert_eq!(of(&case.profile(), "visits", "!$omp parallel @team_plugin.c:9"), [2.0; 2]);
    let job = case.popmeter(&["run", "./app", "local", "./a.so", "go_global", "./a.so", "whole_run"]);
    assert_eq!(job.env("LD_LIBRARY_PATH", case.path("")).run().stdout, "3\n");
}

#[test]
fn threads_that_cannot_be_measured_are_never_passed_off_as_pure_mpi() {
    let assert_unmeasured = |case: &Case, job: Job<'_>, cause: &str| {
        let ran = quiet(job).run();
        let profile = case.profile();
        assert!(profile.has_note(cause) && ran.said("OpenMP was not measured") == 1);
        assert!(profile.summary["standard"]["parallel"].is_null() && profile.summary["time"]["openmp"].is_null());
        assert_eq!(profile.anchor.metric("omp_time"), None);
        assert_efficiencies(&profile.summary, &[("/multiplicative/mpi_parallel", 1.0)]);
        ran.stdout
    };
    let words = ["./app", "tasks_in_barrier"];
    let case = Build::Clang.case(&["-DWITH_MPI"]);
    assert_unmeasured(&case, case.measured(1, &words).env("OMP_TOOL", "disabled"), "OMP_TOOL is set to disabled");
    case.compile("gcc", "tool.so", "other_ompt_tool.c", &["-shared", "-fPIC"]);
    for variable in ["OMP_TOOL_LIBRARIES", "LD_PRELOAD"] {
        let job = case.measured(1, &words).env(variable, case.path("tool.so"));
        assert_eq!(assert_unmeasured(&case, job, "another OMPT tool"), "the other tool started\n");
    }
    drop(case);
    let case = Build::Clang.case(&[]);
    assert_eq!(
        case.popmeter(&["run"]).args(&words).env("OMP_TOOL", "disabled").run().said("OpenMP was not measured"),
        1
    );
    drop(case);
    let case = Build::Gcc.case(&["-DWITH_MPI", "-l:libgomp.a"]);
    assert_unmeasured(&case, case.measured(1, &words), "static libgomp");
}

#[test]
fn no_way_of_starting_a_region_or_of_waiting_in_libgomp_is_missed() {
    let case = Case::new(Mpi::OpenMpi);
    let ours = crate::abi::exports(&case, &release("libpopmeter.so"));
    let theirs = crate::abi::exports(&case, "/usr/lib/x86_64-linux-gnu/libgomp.so.1");
    // These neither start threads on the host nor wait for any, but for doacross_wait, whose arguments are not fixed.
    let left_alone = [
        "PLUGIN",
        "target",
        "offload",
        "teams",
        "alloc",
        "free",
        "error",
        "warning",
        "nowait",
        "cancellation_point",
        "_reduction_re",
        "taskgroup_start",
        "taskgroup_reduction",
        "scope_start",
        "ordered_end",
        "GOMP_doacross",
        ".",
    ];
    let is_left_alone = |name: &str| {
        left_alone.iter().any(|part| name.contains(part))
            || name == "GOMP_cancel"
            || (name.ends_with("_next") && !name.contains("ordered"))
    };
    let missed: Vec<_> = theirs
        .iter()
        .filter(|name| name.starts_with("GOMP_") && !is_left_alone(name) && !ours.contains(*name))
        .collect();
    assert!(missed.is_empty(), "{missed:?}");
    assert!(ours.iter().filter(|name| name.starts_with("GOMP_")).all(|name| theirs.contains(name)));
}

#[test]
fn a_plugin_may_fork_in_its_constructor_or_bring_the_other_runtime() {
    let case = Case::new(Mpi::OpenMpi);
    let plugin = ["-shared", "-fPIC", "-fopenmp", "-DAT_LOAD"];
    case.compile("gcc", "app", "loader.c", &[]).compile("gcc", "a.so", "team_plugin.c", &plugin);
    assert_eq!(case.popmeter(&["run", "./app", "local", "./a.so", "nothing"]).run().stdout, "3\n");
    case.compile("gcc", "app", "loader.c", &["-Wl,--no-as-needed", "-lgomp"]).compile(
        "clang",
        "b.so",
        "team_plugin.c",
        &plugin[..3],
    );
    let words = ["./app", "local", "./b.so", "locked_run"];
    assert_eq!(case.popmeter(&["run"]).args(&words).run().stdout, case.command(&words).run().stdout);
}

#[test]
fn a_region_that_never_ends_and_a_recursion_of_regions() {
    let case = Build::Gcc.case(&[]);
    let profile = alone(&case, "exits_in_region");
    assert_times(&profile.select("comp", |path| path.contains("!$omp parallel")), &[0.3, 0.3]);
    assert!(profile.has_note("still running at the end"));
    let profile = alone(&case, "recursive_regions");
    assert_eq!(of(&profile, "visits", "!$omp parallel"), [255.0]);
    assert!(profile.has_note("Recursion deeper than 8 levels"));
}
