//! Measures programs built with `-finstrument-functions`, whose functions get exact visits and times.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, assert_near, build_output, in_repository};

/// Builds `./app` from `instrumented.cpp`. The case must use MPICH, whose wrapper is told the compiler.
fn build(case: &Case, compiler: &str, flags: &[&str]) {
    let (include, stub) = (format!("-I{}", in_repository("include")), build_output("libpopmeter_stub.so"));
    let command = [&case.mpi.command("mpicxx"), "-O2", "-fopenmp", "-finstrument-functions", &include];
    let job = case
        .command(&command)
        .args(&[
            &Case::source("call_paths/instrumented.cpp"),
            &stub,
            &format!("-Wl,-rpath,{}", build_output("")),
            "-o",
            "app",
        ])
        .args(flags);
    job.env("MPICH_CXX", compiler).run();
}

/// Returns the visits by call path, without the functions of `support.h`, MPI's start and end, and OpenMP constructs.
fn visits(profile: &CheckedProfile) -> Vec<(&str, u64)> {
    let is_support = |path: &str| {
        ["work", "require", "world_rank", "MPI_Init", "MPI_Finalize"].iter().any(|name| path.ends_with(name))
    };
    profile.visits().into_iter().filter(|(path, _)| !is_support(path) && !path.contains("!$omp")).collect()
}

#[test]
fn functions_get_exact_visits_and_times_and_tiny_ones_are_muted() {
    let case = Case::new(MpiFamily::Mpich);
    for (compiler, flags) in [("g++", &["-g"][..]), ("g++", &[]), ("clang++", &["-g"])] {
        build(&case, compiler, flags);
        let profile = case.measured(2, &["./app", "solve"]).env("OMP_WAIT_POLICY", "passive").profile();
        let (recursion, rest): (Vec<_>, Vec<_>) =
            visits(&profile).into_iter().partition(|(path, _)| path.contains("recurse"));
        let expected = [
            ("main", 2),
            ("main/solve", 2),
            ("main/solve/grid::step", 10),
            ("main/solve/grid::step/exchange", 10),
            ("main/solve/grid::step/exchange/MPI_Barrier", 10),
            ("main/solve/grid::step/inlined", 10),
            ("main/solve/grid::step/slow", 10),
        ];
        assert_eq!(rest, expected, "{compiler} {flags:?}");
        assert_eq!(Vec::from_iter(recursion.iter().map(|(_, visits)| *visits)), [2, 2, 2, 2, 2, 2, 2, 26]);
        assert_eq!(profile.at("visits", "in_team"), [1.0; 4], "{:?}", profile.paths);
        assert!(profile.has_note("Muted 1 instrumented function that turned out tiny and very frequent (tiny)"));
        let slow = profile.at("comp", "slow/work/[blocked]");
        assert_near(slow[0], 0.11, 0.01);
        assert_near(slow[2], 0.21, 0.01);
        assert_near(profile.at("critical_path", "slow/work/[blocked]")[2], 0.21, 0.03);
        profile.assert_all_matched();
    }
    assert_eq!(case.measured(1, &["--mute", "off", "./app", "solve"]).profile().at("visits", "tiny")[0], 200_000.0);
}

#[test]
fn jumps_exceptions_handlers_and_regions_across_functions_leave_the_tree_in_order() {
    let case = Case::new(MpiFamily::Mpich);
    for compiler in ["g++", "clang++"] {
        build(&case, compiler, &["-g"]);
        let profile = case.measured(1, &["./app", "disorder"]).profile();
        let expected = [
            ("main", 1),
            ("main/disorder", 1),
            ("main/disorder/MPI_Barrier", 20),
            ("main/disorder/exchange", 1),
            ("main/disorder/exchange/MPI_Barrier", 1),
            ("main/disorder/jumper", 20),
            ("main/disorder/open_phase", 1),
            ("main/disorder/open_phase/phase", 1),
            ("main/disorder/phase/close_phase", 1),
            ("main/disorder/phase/exchange", 1),
            ("main/disorder/phase/exchange/MPI_Barrier", 1),
            ("main/disorder/thrower", 20),
        ];
        assert_eq!(visits(&profile), expected, "{compiler}");
        assert!(!profile.has_note("did not begin and end in order"));
    }
}

#[test]
fn a_filter_leaves_out_functions_by_name_symbol_and_file_and_a_bad_one_names_its_line() {
    let case = Case::new(MpiFamily::Mpich);
    build(&case, "g++", &["-g"]);
    let filter = "\u{feff}# Saved on Windows\r\nSCOREP_REGION_NAMES_BEGIN\r\n EXCLUDE *\r\n INCLUDE w?rk grid::step(int)\r\n\
        MANGLED _Z4slowv\r\nSCOREP_REGION_NAMES_END\r\nSCOREP_FILE_NAMES_BEGIN EXCLUDE */support.h SCOREP_FILE_NAMES_END\r\n";
    std::fs::write(case.path("filter"), filter).unwrap();
    let profile = case.measured(1, &["--filter", "filter", "./app", "solve"]).profile();
    let step = "main/solve/grid::step";
    assert_eq!(
        visits(&profile),
        [(step, 5), (&format!("{step}/exchange/MPI_Barrier"), 5), (&format!("{step}/slow"), 5)]
    );
    assert!(profile.at("visits", "work")[0] == 0.0 && !profile.has_note("Muted"));

    std::fs::write(case.path("filter"), "SCOREP_REGION_NAMES_BEGIN\n\nslow\n").unwrap();
    let refused = case.popmeter(&["run", "--filter", "filter", "true"]).attempt();
    assert_eq!(
        (refused.status, refused.count_in_stderr("line 3 has \"slow\" where EXCLUDE or INCLUDE belongs")),
        (Some(2), 1)
    );
    let by_hand = case.bare(2, &["env", &format!("LD_PRELOAD={}", build_output("libpopmeter.so")), "./app"]);
    assert_eq!(by_hand.env("POPMETER_FILTER", "filter").run().count_in_stderr("belongs. Nothing is filtered."), 1);
}
