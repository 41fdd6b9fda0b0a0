//! Checks the operations, bytes and time of POSIX and stdio calls on files.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, assert_near};

/// Returns the first location's I/O operations, bytes read and bytes written, on the call paths that `selected`
/// accepts.
fn io_counts(profile: &CheckedProfile, selected: impl Fn(&str) -> bool) -> [f64; 3] {
    ["popmeter_io_operations", "io_bytes_read", "io_bytes_written"].map(|metric| profile.select(metric, &selected)[0])
}

#[test]
fn calls_on_files_have_their_operations_and_bytes_and_nothing_else_counts() {
    Case::on_both(|case| {
        // With _FORTIFY_SOURCE the program calls other entry points, such as `__fprintf_chk`. Each MPI tries one way.
        let fortified = if case.mpi == MpiFamily::Mpich { "-D_FORTIFY_SOURCE=2" } else { "-U_FORTIFY_SOURCE" };
        assert_eq!(
            case.build("computation/files.cpp", &[fortified]).measured(1, &["./app", "all_kinds"]).run().stdout,
            "done 0.5\n"
        );
        let profile = case.profile();
        let below =
            |function: &str, call: &str| io_counts(&profile, |path| path.contains(function) && path.ends_with(call));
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
        assert_eq!((io_counts(&profile, elsewhere), profile.select("io_time", elsewhere)), ([0.0; 3], vec![0.0]));

        let [useful, posix, mpi] = ["/time/useful", "/time/io", "/io/mpi/time"].map(|key| profile.number(key));
        assert!(posix > 0.0 && profile.number("/io/mpi/bytes_written") == 4000.0);
        assert_near(profile.number("/io/efficiency"), useful / (useful + posix + mpi), 1e-9);
        assert_near(profile.number("/io/bandwidth") * (posix + mpi), 3_545_935.0, 0.1);
    });
}

#[test]
fn the_fortran_runtime_is_seen_and_the_setting_turns_all_off() {
    let case = Case::new(MpiFamily::OpenMpi);
    let profile = case.build("computation/files.F90", &[]).measured(1, &["./app"]).profile();
    assert_eq!(io_counts(&profile, |_| true)[1..], [1e6; 2]);
    assert_eq!(profile.at("io_bytes_written", "files/write"), [1e6], "{:?}", profile.paths);
    let profile = case.measured(1, &["--io", "off", "./app"]).profile();
    assert!(profile.summary["time"]["io"].is_null() && profile.summary["io"]["efficiency"].is_null());
}

/// Recording a new call path allocates, which could deadlock in a signal handler. So only the one write from outside a
/// handler is counted.
#[test]
fn a_signal_handler_may_write_while_malloc_runs() {
    let case = Case::new(MpiFamily::Mpich);
    // Without samples, popmeter first meets the executable's code in the handler, where it cannot ask the loader.
    for (linking, samples) in [("-pie", "auto"), ("-no-pie", "off")] {
        let job = case.build("computation/files.cpp", &[linking]).measured(1, &["./app", "in_handlers"]);
        assert_eq!(job.env("POPMETER_SAMPLE", samples).profile().total("io_bytes_written"), 1.0);
    }
}

#[test]
fn the_search_for_a_signal_handler_survives_a_wrong_unwind_table() {
    let case = Case::new(MpiFamily::Mpich);
    let job = case.build("computation/files.cpp", &[]).measured(1, &["./app", "with_a_wrong_unwind_table"]);
    assert_eq!(job.profile().total("io_bytes_written"), 1.0);
}

#[test]
fn the_programs_own_malloc_may_write_under_its_lock_and_be_instrumented() {
    let case = Case::new(MpiFamily::Mpich);
    for flags in [&[][..], &["-finstrument-functions"]] {
        let profile = case.build("computation/allocator.c", flags).measured(1, &["./app"]).profile();
        assert_eq!(profile.at("io_bytes_written", "main/malloc/write"), [1.0]);
    }
}
