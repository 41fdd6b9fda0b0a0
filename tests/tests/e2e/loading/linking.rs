//! Builds the example projects with CMake and pkg-config, so that they are linked with popmeter and need no preload.

use popmeter_tests::{Case, MpiFamily, TestJob, build_output, in_repository};

/// Runs an example with two threads on each rank, and requires its result.
fn run(job: TestJob<'_>) {
    let job = job.envs([("OMP_NUM_THREADS", "2"), ("OMP_WAIT_POLICY", "passive"), ("POPMETER_OUTPUT", "out")]);
    assert_eq!(job.run().stdout, "3.141593\n");
}

/// Requires a profile of an example's two ranks in `out`, and removes it.
fn assert_measured(case: &Case) {
    let profile = case.profile();
    assert_eq!(profile.at("visits", "integrate/MPI_Reduce"), [1.0, 0.0, 1.0, 0.0], "{:?}", profile.paths);
    std::fs::remove_dir_all(case.path("out")).unwrap();
}

/// Builds the example for `language` against the CMake target `popmeter::TARGET`, and returns the program's path.
fn build_with_cmake(case: &Case, language: &str, target: &str) -> String {
    // The compilers are given by path. Given a name, CMake would prefer the one beside Debian's launcher to the first
    // in PATH.
    let compiler = |name| case.command(&["which", &case.mpi.command(name)]).run().stdout.trim_end().to_owned();
    let options = [
        format!("-Dpopmeter_DIR={}", in_repository("cmake")),
        format!("-DCMAKE_LIBRARY_PATH={}", build_output("")),
        format!("-DMPI_C_COMPILER={}", compiler("mpicc")),
        format!("-DMPI_Fortran_COMPILER={}", compiler("mpifort")),
        format!("-DPOPMETER_TARGET=popmeter::{target}"),
    ];
    case.command(&["cmake", "-S", &in_repository(&format!("examples/{language}")), "-B", language])
        .args(&options)
        .run();
    case.command(&["cmake", "--build", language]).run();
    format!("{language}/pi")
}

#[test]
fn the_cmake_target_measures_c_and_fortran_with_no_preload() {
    Case::on_both(|case| {
        for language in ["c", "fortran"] {
            run(case.bare(2, &[&build_with_cmake(case, language, "popmeter")]));
            assert_eq!(case.profile().at("visits", "main"), [1.0, 0.0, 1.0, 0.0], "the helper has instrumented it");
            assert_measured(case);
        }
    });
}

#[test]
fn the_cmake_stub_measures_only_under_popmeter_run() {
    let case = Case::new(MpiFamily::Mpich);
    let program = build_with_cmake(&case, "c", "stub");
    run(case.bare(2, &[&program]));
    assert!(!case.path("out").exists());
    run(case.measured(2, &[&program]));
    assert_measured(&case);
}

#[test]
fn pkg_config_links_either_library_and_a_preload_on_top_counts_once() {
    Case::on_both(|case| {
        for (package, compiler) in [("popmeter", "gcc"), ("popmeter", "clang"), ("popmeter-stub", "gcc")] {
            let query = [
                "pkg-config",
                &format!("--define-variable=libdir={}", build_output("")),
                "--cflags",
                "--libs",
                package,
            ];
            let flags = case.command(&query).env("PKG_CONFIG_PATH", in_repository("pkgconfig")).run().stdout;
            let build =
                case.command(&[&case.mpi.command("mpicc"), "-fopenmp", &in_repository("examples/c/pi.c"), "-o", "pi"]);
            build
                .args(&Vec::from_iter(flags.split_whitespace()))
                .envs([("OMPI_CC", compiler), ("MPICH_CC", compiler)])
                .run();
            if package == "popmeter" {
                run(case.bare(2, &["./pi"]));
                assert_measured(case);
            }
            run(case.measured(2, &["./pi"]));
            assert_measured(case);
        }
    });
}
