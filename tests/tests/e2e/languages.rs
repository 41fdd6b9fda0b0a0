//! One build for Fortran, C++, Python and Rust (F1 to F3, L2, L3, U5).

use popmeter_tests::{Case, Mpi, assert_near, tool};

#[test]
fn all_fortran_bindings_give_the_same_tree() {
    Case::on_both(|case| {
        for binding in ["-DMPIF_H", "-DUSE_MPI", "-DUSE_MPI_F08"] {
            let profile = case
                .build("bindings.F90", &[binding, "-fallow-argument-mismatch", "-O1"])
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

/// Also L12 and W6.
#[test]
fn cpp_has_readable_names_and_may_throw_through_mpi() {
    Case::on_both(|case| {
        let profile = case.build("classes.cpp", &[]).measured(2, &["./app"]).profile();
        assert_eq!(profile.at("visits", "main/physics::Field<double>::operator<</MPI_Allreduce"), [1.0; 2]);
        assert_eq!(profile.at("visits", "main/MPI_Barrier"), [1.0; 2]);
        assert_eq!(profile.at("visits", "Session::~Session/MPI_Finalize"), [1.0; 2]);
        assert_near(profile.at("mpi", "main/fail/MPI_Send")[0], 0.0, 0.05);
        assert!(!profile.has_note("longjmp"));
    });
}

#[test]
fn rust_names_are_demangled() {
    let case = Case::new(Mpi::Mpich);
    case.command(&["rustc", "--edition=2024", "-Dwarnings", "-O", "-o", "app", &Case::source("caller.rs")]).run();
    assert_eq!(case.measured(1, &["./app"]).profile().at("visits", "caller::solver::finish/MPI_Finalize"), [1.0]);
}

#[test]
fn mpi4py_from_debian_and_from_its_wheel() {
    let wheel = tool("python");
    let variants = [
        (Mpi::OpenMpi, "/usr/bin/python3", ""),
        (Mpi::OpenMpi, &wheel, "libmpi.so.40"),
        (Mpi::Mpich, &wheel, "libmpich.so.12"),
    ];
    for (mpi, python, library) in variants {
        let case = Case::new(mpi);
        // The wheel knows MPICH only by its upstream name.
        std::os::unix::fs::symlink("/usr/lib/x86_64-linux-gnu/libmpich.so.12", case.path("libmpi.so.12")).unwrap();
        let job = case.measured(2, &["--check-paths=on", python, &Case::source("ring.py")]);
        let ran = job.env("MPI4PY_LIBMPI", library).env("LD_LIBRARY_PATH", case.path("")).run();
        assert_eq!(ran.stdout, "[1.0, 1.0, 1.0, 0.0] [1.0, 1.0, 1.0]\n");
        let profile = case.profile();
        assert_eq!(["bytes_sent", "bytes_rcvd", "bytes_cin"].map(|metric| profile.total(metric)), [240.0, 240.0, 48.0]);
        assert!(profile.has_note(": 0 differed") && !profile.paths.iter().any(|path| path.contains("MPI.")));
        let marked = profile.paths.iter().filter(|path| path.contains("summing") && path.contains("MPI_"));
        assert_eq!(Vec::from_iter(marked.map(|path| path.contains("MPI_Allreduce"))), [true]);
    }
}
