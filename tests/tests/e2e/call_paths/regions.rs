//! Checks the regions that a program marks, and the ways to stop and start the measurement.

use popmeter_tests::{Case, MpiFamily, assert_near, build_output, in_repository};

/// Builds `./app` with `popmeter.h` and the stub library, as the manual says. C++ is compiled by Clang, since only
/// LLVM's OpenMP runtime has `omp_control_tool`.
fn build(case: &Case, wrapper: &str, sources: &[&str]) {
    let (include, libraries) = (in_repository("include"), build_output(""));
    let job = case.command(&[&case.mpi.command(wrapper), "-O2", "-g", "-I", &include, "-o", "app"]).args(sources);
    let job = job.args(&["-L", &libraries, "-lpopmeter_stub", &format!("-Wl,-rpath,{libraries}")]);
    job.envs([("OMPI_CXX", "clang++"), ("MPICH_CXX", "clang++")]).run();
}

/// Makes a case in which `./app` is `marked.cpp`.
fn built(mpi: MpiFamily) -> Case {
    let case = Case::new(mpi);
    build(&case, "mpicxx", &["-fopenmp", &Case::source("call_paths/marked.cpp")]);
    case
}

#[test]
fn regions_are_nodes_that_a_focus_can_name_and_the_program_runs_without_popmeter() {
    let case = built(MpiFamily::OpenMpi);
    let bare = case.bare(2, &["./app", "phases"]).run();
    assert_eq!((bare.stderr, case.list("")), (String::new(), vec!["app".to_owned()]));
    let profile = case.measured(2, &["./app", "phases"]).profile();
    assert_eq!(profile.at("visits", "main/phases/step/uneven"), [2.0, 2.0]);
    assert_eq!(profile.at("visits", "main/phases/step/uneven/exchange/MPI_Barrier"), [2.0, 2.0]);
    let uneven = case.report(&["--focus", "uneven"]);
    assert_near(uneven["runtime"].as_f64().unwrap(), 0.4, 0.02);
    assert_near(uneven["standard"]["load_balance"].as_f64().unwrap(), 0.75, 0.02);
    assert_near(case.report(&["--focus", "step"])["runtime"].as_f64().unwrap(), 0.5, 0.025);
}

#[test]
fn unbalanced_regions_are_repaired_and_any_name_stays_text() {
    let case = built(MpiFamily::Mpich);
    let profile = case.measured(1, &["./app", "unbalanced"]).profile();
    assert!(profile.has_note("2 regions did not begin and end in order"));
    assert_eq!(profile.visits()["main/unbalanced/exchange/MPI_Barrier"], 1);

    assert!(case.measured(1, &["./app", "stop_in_a_team"]).profile().has_note("1 region did not begin and end"));

    let output = case.measured(1, &["./app", "odd_names"]).run();
    let profile = case.profile();
    assert_eq!(profile.visits().keys().filter(|path| path.ends_with("MPI_Barrier")).count(), 5);
    for name in ["<a href=\"x\">&amp;", "café", "caf\\xe9", "[unnamed]"] {
        assert_eq!(profile.visits()[&*format!("main/odd_names/{name}")], 1);
    }
    assert_eq!(output.count_in_stderr("\x1b"), 0);
}

/// The three ways are `popmeter_stop`, `MPI_Pcontrol` and `omp_control_tool`. `MPI_Pcontrol` must also accept an
/// unknown level, and must not hang when only one rank calls it.
#[test]
fn each_way_to_stop_leaves_the_pause_out() {
    for mpi in MpiFamily::BOTH {
        let case = built(mpi);
        for way in ["header", "pcontrol", "control_tool"] {
            let profile = case.measured(2, &["./app", way]).profile();
            assert_near(profile.number("/runtime"), 0.2, 0.03);
            assert!(case.report(&["--whole"])["runtime"].as_f64().unwrap() >= 0.5);
        }
        assert_near(case.measured(2, &["--start", "off", "./app", "header"]).profile().number("/runtime"), 0.1, 0.03);
        case.measured(2, &["./app", "one_rank_stops"]).profile().assert_all_matched();
    }
}

#[test]
fn fortran_marks_regions_through_the_module() {
    Case::on_both(|case| {
        let module = in_repository("include/popmeter.f90");
        build(case, "mpifort", &[&module, &Case::source("call_paths/marked.F90")]);
        case.bare(1, &["./app"]).run();
        let profile = case.measured(1, &["./app"]).profile();
        for end in ["time step/MPI_Barrier", "[measurement off]/MPI_Barrier"] {
            assert_eq!(profile.at("visits", end), [1.0], "{:?}", profile.paths);
        }
    });
}
