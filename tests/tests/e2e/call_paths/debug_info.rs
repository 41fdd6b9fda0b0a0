//! Checks that debug information gives the same names and lines in each of its forms, and in bounded memory.

use popmeter_tests::{Case, MpiFamily};

/// Requires that the call in `./app` has its inlined callers and its line, and that `doctor` says so.
#[track_caller]
fn assert_lines_and_inlining(case: &Case) {
    let profile = case.measured(1, &["./app"]).profile();
    let call = profile.paths.iter().position(|path| path == "main/outer/inlined/MPI_Barrier");
    let site = profile.anchor.cnodes[call.unwrap_or_else(|| panic!("{:?}", profile.paths))].site.clone().unwrap();
    assert_eq!((site.file, site.line), (Case::source("call_paths/inlined.c"), 6));
    assert!(case.popmeter(&["doctor", "./app"]).attempt().stdout.contains("source lines and inlined functions"));
}

#[test]
fn compressed_sections_give_lines_and_inlined_functions() {
    let case = Case::new(MpiFamily::Mpich);
    case.build_as("plain", "call_paths/inlined.c", &[]);
    for form in ["none", "zlib", "zlib-gnu", "zstd"] {
        case.command(&["objcopy", &format!("--compress-debug-sections={form}"), "plain", "app"]).run();
        assert_lines_and_inlining(&case);
    }
}

#[test]
fn split_debug_information_is_found_in_its_own_files_and_in_a_package() {
    let case = Case::new(MpiFamily::Mpich);
    for version in ["-gdwarf-5", "-gdwarf-4"] {
        case.build_as("unit.o", "call_paths/inlined.c", &["-c", "-gsplit-dwarf", version]);
        case.command(&["mpicc.mpich", "unit.o", "-o", "app"]).run();
        assert_lines_and_inlining(&case);
    }
    case.command(&["dwp", "-e", "app"]).run();
    std::fs::remove_file(case.path("unit.dwo")).unwrap();
    assert_lines_and_inlining(&case);
}

/// Debian's debug packages are made this way. They are found by the build id, which a unit test covers, since that needs a
/// directory of the system.
#[test]
fn a_separate_file_may_share_its_names_with_others_through_dwz() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("call_paths/inlined.c", &[]).build_as("other", "call_paths/inlined.c", &["-O1"]);
    case.command(&["dwz", "--multifile", "shared.debug", "--relative", "app", "other"]).run();
    case.command(&["objcopy", "--only-keep-debug", "--compress-debug-sections", "app", "app.debug"]).run();
    case.command(&["objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", "app"]).run();
    assert_lines_and_inlining(&case);
}

#[test]
fn naming_a_binary_of_500_mb_takes_at_most_100_mb_that_cannot_be_reclaimed() {
    let mut case = Case::new(MpiFamily::Mpich);
    case.timeout_seconds = 300;
    case.build_as("unit.o", "call_paths/large_unit.cpp", &["-c", "-DMPICH_SKIP_MPICXX"]);
    let size = |name| std::fs::metadata(case.path(name)).unwrap().len();
    let link = |units: u64| {
        let flags = [vec!["-DMAIN", "-fuse-ld=gold"], vec!["unit.o"; units as usize]].concat();
        case.build("call_paths/large_unit.cpp", &flags);
        size("app")
    };
    let units = 500_000_000 / (link(2) - link(1)) + 1;
    link(units);
    let growth: u64 = case.measured(1, &["./app"]).run().stdout.trim().parse().unwrap();
    let profile = case.profile();
    let call = profile.paths.iter().position(|path| path == "main/call_mpi/MPI_Barrier").unwrap();
    assert_eq!(profile.anchor.cnodes[call].site.as_ref().map(|site| site.line), Some(10));
    eprintln!("{units} units in {} bytes have added {growth} MB", size("app"));
    assert!(profile.visits()["main/call_mpi/MPI_Barrier"] == units && growth <= 100);
}
