//! Checks libraries that differ from the installed ones in their version text or their signatures, and that popmeter
//! names the true cause when MPI starts without it.

use popmeter_tests::{Case, MpiFamily, build_output, skip};

/// Builds `./app` from `source`, with a layer over MPICH that is built with `flags`.
fn with_layer(case: &Case, source: &str, flags: &[&str]) {
    let flags = [&["-shared", "-fPIC", "-Wl,--no-as-needed"], flags].concat();
    case.build_as("layer.so", "loading/mpich_relative.c", &flags).build(source, &["-Wl,--no-as-needed", "./layer.so"]);
}

#[test]
fn parastation_mpi_has_the_abi_of_mpich() {
    let case = Case::new(MpiFamily::Mpich);
    with_layer(&case, "robustness/endings.c", &[]);
    assert_eq!(case.measured(2, &["./app", "sums"]).profile().at("visits", "sums/MPI_Allreduce"), [1.0; 2]);
}

/// `point_to_point.c` has the other signature, which MPICH's header declares.
#[test]
fn partitioned_calls_may_have_an_int_count_and_large_count_forms() {
    let case = Case::new(MpiFamily::Mpich);
    with_layer(&case, "loading/partitions.c", &["-DERRATUM"]);
    let profile = case.measured(2, &["./app"]).profile();
    for caller in ["with_int", "with_count"] {
        assert_eq!(profile.select("bytes_sent", |path| path.contains(caller)), [80.0, 0.0], "{caller}");
    }
    assert_eq!(profile.at("visits", "MPI_Precv_init_c"), [0.0, 1.0]);
    profile.assert_all_matched();
}

#[test]
fn openshmem_is_named_as_not_measured() {
    let case = Case::new(MpiFamily::OpenMpi);
    if case.command(&["mpicc.openmpi", "-shared", "-loshmem", "-o", "probe.so"]).attempt().status != Some(0) {
        return skip("this Open MPI has no OpenSHMEM");
    }
    let run = |flags: &[&str]| {
        let doctor = case.build("loading/openshmem.c", flags).popmeter(&["doctor", "./app"]).attempt();
        // With its own memory hooks, Debian's Open MPI crashes in `shmem_finalize`.
        (doctor, case.measured(2, &["./app"]).env("OMPI_MCA_memory", "^patcher").run())
    };
    let (doctor, output) = run(&["-loshmem"]);
    assert_eq!((output.count_in_stderr("popmeter: "), output.count_in_stderr("uses OpenSHMEM")), (1, 1));
    assert!(doctor.status == Some(1) && doctor.stdout.contains("is OpenSHMEM, which is not measured"));

    let (doctor, _) = run(&["-loshmem", "-DWITH_INIT"]);
    assert!(doctor.status == Some(0) && doctor.stdout.contains("is OpenSHMEM, which is not measured"));
    assert!(case.profile().has_note("OpenSHMEM, which is not measured"));
}

#[test]
fn an_mpi_that_is_loaded_before_popmeter_is_named_as_the_cause() {
    Case::on_both(|case| {
        let libraries = case.build("robustness/endings.c", &[]).command(&["ldd", "./app"]).run().stdout;
        let mpi = libraries.split_whitespace().find(|word| word.contains("/libmpi")).unwrap();
        let preload = format!("LD_PRELOAD={mpi}:{}", build_output("libpopmeter.so"));
        let output = case.bare(2, &["env", &preload, "./app", "sums"]).run();
        assert_eq!((output.count_in_stderr("loaded before popmeter's"), output.count_in_stderr("dlsym")), (1, 0));
    });
}
