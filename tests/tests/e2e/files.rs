//! POSIX and stdio I/O.

use popmeter_tests::{Case, Mpi, Profile, assert_near};

fn moved(profile: &Profile, selected: impl Fn(&str) -> bool) -> [f64; 3] {
    ["popmeter_io_operations", "io_bytes_read", "io_bytes_written"].map(|metric| profile.select(metric, &selected)[0])
}

#[test]
fn calls_on_files_have_their_operations_and_bytes_and_nothing_else_counts() {
    Case::on_both(|case| {
        let fortified = if case.mpi == Mpi::Mpich { "-D_FORTIFY_SOURCE=2" } else { "-U_FORTIFY_SOURCE" };
        assert_eq!(
            case.build("files.cpp", &[fortified]).measured(1, &["./app", "all_kinds"]).run().stdout,
            "done 0.5\n"
        );
        let profile = case.profile();
        let below =
            |function: &str, call: &str| moved(&profile, |path| path.contains(function) && path.ends_with(call));
        assert_eq!(below("/posix/", "/write"), [3.0, 0.0, 3_145_728.0]);
        assert_eq!(below("/posix/", ""), [12.0, 57.0, 3_145_858.0]);
        assert_eq!(below("/stdio/", "/fprintf"), [1000.0, 0.0, 53_000.0]);
        assert_eq!(below("/stdio/", "/fscanf"), [999.0, 52_947.0, 0.0]);
        assert_eq!(below("/stdio/", ""), [12_005.0, 98_000.0, 98_000.0]);
        assert_eq!(below("/streams/", "")[1..], [100_005.0; 2]);
        assert_eq!(below("/unbuffered/", ""), [5.0, 10.0, 0.0]);
        let elsewhere = |path: &str| {
            !["/posix/", "/stdio/", "/streams/", "/unbuffered/"].iter().any(|function| path.contains(function))
        };
        assert_eq!((moved(&profile, elsewhere), profile.select("io_time", elsewhere)), ([0.0; 3], vec![0.0]));

        let [useful, posix, mpi] = ["/time/useful", "/time/io", "/io/mpi/time"].map(|key| profile.number(key));
        assert!(posix > 0.0 && profile.number("/io/mpi/bytes_written") == 4000.0);
        assert_near(profile.number("/io/efficiency"), useful / (useful + posix + mpi), 1e-9);
        assert_near(profile.number("/io/bandwidth") * (posix + mpi), 3_545_935.0, 0.1);
    });
}

#[test]
fn the_fortran_runtime_is_seen_and_the_setting_turns_all_off() {
    let case = Case::new(Mpi::OpenMpi);
    let profile = case.build("files.F90", &[]).measured(1, &["./app"]).profile();
    assert_eq!(moved(&profile, |_| true)[1..], [1e6; 2]);
    assert_eq!(profile.at("io_bytes_written", "files/write"), [1e6], "{:?}", profile.paths);
    let profile = case.measured(1, &["--io", "off", "./app"]).profile();
    assert!(profile.summary["time"]["io"].is_null() && profile.summary["io"]["efficiency"].is_null());
}

#[test]
fn a_signal_handler_may_write_while_malloc_runs() {
    let case = Case::new(Mpi::Mpich);
    let profile = case.build("files.cpp", &[]).measured(1, &["./app", "in_handlers"]).profile();
    assert_eq!(profile.total("io_bytes_written"), 1.0);
}

#[test]
fn the_programs_own_malloc_may_write_under_its_lock_and_be_instrumented() {
    let case = Case::new(Mpi::Mpich);
    for flags in [&[][..], &["-finstrument-functions"]] {
        let profile = case.build("allocator.c", flags).measured(1, &["./app"]).profile();
        assert_eq!(profile.at("io_bytes_written", "main/malloc/write"), [1.0]);
    }
}
