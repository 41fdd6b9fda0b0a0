//! Measures programs in Fortran, C++, Python and Rust, all with the same build of popmeter.

use popmeter_tests::{Case, MpiFamily, assert_near, python_tool, target_directory};

/// Depending on the library and the binding, a Fortran call ends in C's `MPI_` function, its `PMPI_` function, or both.
/// Each call must count once, the binding's own frames must not show, and Fortran's `MPI_IN_PLACE` must keep working.
#[test]
fn all_fortran_bindings_give_the_same_tree() {
    Case::on_both(|case| {
        for binding in ["-DMPIF_H", "-DUSE_MPI", "-DUSE_MPI_F08"] {
            let profile = case
                .build("languages/bindings.F90", &[binding, "-fallow-argument-mismatch", "-O1"])
                .measured(2, &["./app"])
                .profile();
            let visits: Vec<_> = profile
                .visits()
                .into_iter()
                .map(|(path, n)| (path.trim_start_matches("main/bindings/solver::run/"), n))
                .collect();
            let expected = [
                ("[start-up]/MPI_Init", 2),
                ("MPI_Allreduce", 2),
                ("MPI_Barrier", 2),
                ("MPI_Finalize", 2),
                ("exchange/MPI_Irecv", 10),
                ("exchange/MPI_Isend", 10),
                ("exchange/MPI_Waitall", 10),
                ("exchange/MPI_Waitany", 10),
            ];
            assert_eq!(visits, expected, "{binding}");
            assert_eq!(
                ["bytes_sent", "bytes_rcvd", "bytes_cout"].map(|metric| profile.total(metric)),
                [120.0, 120.0, 16.0]
            );
        }
    });
}

/// An exception must be able to pass through a wrapper, and a name with `<` in it must survive the XML of the profile.
#[test]
fn cpp_has_readable_names_and_may_throw_through_mpi() {
    Case::on_both(|case| {
        let profile = case.build("languages/classes.cpp", &[]).measured(2, &["./app"]).profile();
        assert_eq!(profile.at("visits", "main/physics::Field<double>::operator<</MPI_Allreduce"), [1.0; 2]);
        assert_eq!(profile.at("visits", "main/MPI_Barrier"), [1.0; 2]);
        assert_eq!(profile.at("visits", "Session::~Session/MPI_Finalize"), [1.0; 2]);
        assert_near(profile.at("mpi", "main/fail/MPI_Send")[0], 0.0, 0.05);
        assert!(!profile.has_note("longjmp"));
    });
}

/// Builds `./app` from the package in `tests/programs/languages/rust`, for the case's MPI.
fn build_rust_program(case: &mut Case) {
    // The first build compiles bindgen. `scripts/lint` uses the same directory, so that this happens only once.
    case.timeout_seconds = 600;
    let directory = target_directory().join("rust-program");
    let cargo = |command: &str, words: &[&str]| {
        let job = case.cargo_environment(&[env!("CARGO"), command]);
        let job = job.args(&["--locked", "--manifest-path", &Case::source("languages/rust/Cargo.toml")]).args(words);
        job.env("CARGO_TARGET_DIR", &directory).env("MPICC", case.mpi.command("mpicc")).run();
    };
    // The build script of mpi-sys does not notice when MPICC changes.
    cargo("clean", &["--package", "mpi-sys"]);
    // Linking with the wrapper adds its run path, without which the program may load another MPI of the same name.
    cargo("rustc", &["--", "--codegen", &format!("linker={}", case.mpi.command("mpicc"))]);
    std::fs::copy(directory.join("debug/ring"), case.path("app")).unwrap();
}

#[test]
fn a_rust_program_on_mpi_sys_keeps_its_result_and_has_exact_counts_and_readable_names() {
    for mpi in MpiFamily::under_test() {
        let mut case = Case::new(mpi);
        build_rust_program(&mut case);
        let bare = case.bare(3, &["./app"]).run().stdout;
        assert_eq!(bare, "[104.0, 168.0, 232.0] [285.0, 477.0, 669.0]\n");
        assert_eq!(case.measured(3, &["--check-paths=on", "./app"]).run().stdout, bare);

        let profile = case.profile();
        let calls: Vec<_> = profile
            .visits()
            .into_iter()
            .filter_map(|(path, visits)| Some((path.split_once("ring::main/")?.1, visits)))
            .collect();
        let expected = [
            ("MPI_Finalize", 3),
            ("ring::solver::Ring::shift/MPI_Irecv", 15),
            ("ring::solver::Ring::shift/MPI_Send", 15),
            ("ring::solver::Ring::shift/MPI_Wait", 15),
            ("ring::solver::sum/MPI_Allreduce", 3),
        ];
        assert_eq!(calls, expected, "{:?}", profile.paths);
        assert_eq!(profile.total("visits"), 54.0, "the only other call is MPI_Init");
        // Each rank sends and receives 5 messages of 3 doubles. In the sum, it exchanges 3 doubles with each of 3
        // ranks.
        for (metric, call, value) in [
            ("comms_send", "shift/MPI_Send", 5.0),
            ("bytes_sent", "shift/MPI_Send", 120.0),
            ("comms_recv", "shift/MPI_Wait", 5.0),
            ("bytes_rcvd", "shift/MPI_Wait", 120.0),
            ("bytes_cout", "sum/MPI_Allreduce", 72.0),
            ("bytes_cin", "sum/MPI_Allreduce", 72.0),
        ] {
            assert_eq!(profile.select(metric, |path| path.ends_with(call)), [value; 3], "{metric}");
            assert_eq!(profile.total(metric), 3.0 * value, "{metric}");
        }
        profile.assert_all_matched();
        assert!(profile.has_note(": 0 differed"));
    }
}

/// Python loads MPI with `dlopen` and `RTLD_LOCAL`, so popmeter finds neither its functions nor Open MPI's predefined
/// handles in the global scope.
#[test]
fn mpi4py_from_debian_and_from_its_wheel() {
    let wheel = python_tool("python");
    let variants = [
        (MpiFamily::OpenMpi, "/usr/bin/python3", ""),
        (MpiFamily::OpenMpi, &wheel, "libmpi.so.40"),
        (MpiFamily::Mpich, &wheel, "libmpich.so.12"),
    ];
    for (mpi, python, library) in variants {
        let case = Case::new(mpi);
        // The wheel knows MPICH only by its upstream name.
        std::os::unix::fs::symlink("/usr/lib/x86_64-linux-gnu/libmpich.so.12", case.path("libmpi.so.12")).unwrap();
        let job = case.measured(2, &["--check-paths=on", python, &Case::source("languages/ring.py")]);
        let output = job.env("MPI4PY_LIBMPI", library).env("LD_LIBRARY_PATH", case.path("")).run();
        assert_eq!(output.stdout, "[1.0, 1.0, 1.0, 0.0] [1.0, 1.0, 1.0]\n");
        let profile = case.profile();
        assert_eq!(["bytes_sent", "bytes_rcvd", "bytes_cin"].map(|metric| profile.total(metric)), [240.0, 240.0, 48.0]);
        assert!(profile.has_note(": 0 differed") && !profile.paths.iter().any(|path| path.contains("MPI.")));
        let marked = profile.paths.iter().filter(|path| path.contains("summing") && path.contains("MPI_"));
        assert_eq!(Vec::from_iter(marked.map(|path| path.contains("MPI_Allreduce"))), [true]);
    }
}
