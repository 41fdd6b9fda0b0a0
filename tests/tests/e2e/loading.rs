//! The ways in which MPI and popmeter come into a process (L1 to L9, M11).

use popmeter_tests::{Case, Mpi, Profile, release};

const SHARED: &[&str] = &["-shared", "-fPIC"];

#[test]
fn a_process_without_mpi_calls_notices_nothing() {
    let case = Case::new(Mpi::Mpich);
    case.build("manners.c", &["-lm"]);
    for command in [&["sh", "-c", ":"][..], &["./app", "queries_only"]] {
        let calls = |preload: &str| {
            let trace = ["strace", "-o", "/dev/stdout", "-e", "trace=%file,%process,%signal,write", "-E", preload];
            let ran = case.command(&trace).args(command).env("POPMETER_NONSENSE", "1").run();
            assert_eq!(ran.stderr, "");
            let is_loading = |line: &&str| line.contains(".so") || line.contains("AT_EMPTY_PATH");
            ran.stdout
                .lines()
                .filter(|line| !is_loading(line))
                .map(|line| line.split('(').next().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(calls(&format!("LD_PRELOAD={}", release("libpopmeter.so"))), calls("LD_PRELOAD="));
    }
    assert_eq!(case.list(""), ["app"]);
}

#[test]
fn mpi_in_a_local_scope_is_measured_and_a_deep_bound_one_is_explained() {
    Case::on_both(|case| {
        case.compile("gcc", "app", "loader.c", &[]).build_as("plugin.so", "plugin.c", SHARED);
        let profile = case.measured(2, &["./app", "local", "./plugin.so", "whole_run"]).profile();
        assert_eq!(profile.at("visits", "main/whole_run/entry/inner/MPI_Barrier"), [1.0; 2]);
        let ran = case.measured(2, &["./app", "deep", "./plugin.so", "whole_run"]).run();
        assert_eq!(ran.said("started MPI without passing through popmeter"), 1);
    });
}

#[test]
fn an_unknown_mpi_gets_its_calls_untouched_even_beside_a_known_one() {
    let case = Case::new(Mpi::Mpich);
    case.compile("gcc", "app", "loader.c", &[]).compile("gcc", "fake.so", "fake_mpi.c", SHARED);
    case.build_as("plugin.so", "plugin.c", SHARED);
    let ran = case.measured(2, &["./app", "local", "./fake.so", "whole_run", "./plugin.so", "whole_run"]).run();
    assert_eq!(ran.stdout, "1 2 3 4 5 6 7 8 9 10 11 12 1099511627776\n".repeat(2));
    assert_eq!(ran.said("\"Fake MPI\" has an unknown ABI"), 1);
    assert_eq!(case.profile().at("visits", "inner/MPI_Barrier"), [1.0; 2]);
}

#[test]
fn run_says_when_a_program_is_static() {
    let case = Case::new(Mpi::Mpich);
    case.compile("gcc", "app", "loader.c", &["-static"]);
    assert_eq!(case.measured(2, &["./app"]).run().said("is linked statically"), 1);
    // An executable that holds its MPI library itself.
    case.compile("gcc", "app", "fake_mpi.c", &["-DMPI_Init=PMPI_Init", "-Dwhole_run=main"]);
    assert_eq!(case.popmeter(&["run", "./app"]).attempt().said("has a static MPI library"), 1);
}

#[test]
fn probes_for_functions_that_mpi_lacks_find_nothing() {
    Case::on_both(|case| {
        for flags in [&["-lm"][..], &["-lm", "-Wl,-z,now,-z,relro"]] {
            case.build("manners.c", flags).bare(1, &["./app", "probes"]).run();
            assert_eq!(case.measured(1, &["./app", "probes"]).profile().at("visits", "MPI_Barrier"), [1.0]);
        }
    });
}

#[test]
fn another_pmpi_tool_works_before_and_after() {
    Case::on_both(|case| {
        case.build("stacks.c", &[]).build_as("tool.so", "other_tool.c", SHARED);
        let ours = release("libpopmeter.so");
        for preload in [format!("LD_PRELOAD=./tool.so:{ours}"), format!("LD_PRELOAD={ours}:./tool.so")] {
            let ran = case.measured(1, &["env", &preload, "./app", "same_depth"]).run();
            assert_eq!(ran.stdout, "the other tool saw 30 barriers\n");
            let profile = case.profile();
            assert_eq!(profile.at("visits", "main/same_depth/first/shared/leaf/MPI_Barrier"), [20.0]);
            assert_eq!(profile.total("visits"), 32.0);
        }
    });
}

/// E4.
#[test]
fn a_library_may_start_and_end_mpi_outside_popmeters_own_life() {
    Case::on_both(|case| {
        case.build_as("early.so", "early.c", SHARED).build("manners.c", &["-lm", "-Wl,--no-as-needed", "./early.so"]);
        let ran = case.measured(2, &["./app", "started_by_a_library"]).run();
        assert_eq!((ran.said("popmeter:"), case.profile().total("visits")), (1, 6.0));
    });
}

#[test]
fn sessions_without_a_world_give_one_profile_per_process() {
    let case = Case::new(Mpi::Mpich);
    case.build("manners.c", &["-lm"]);
    let ran = case.bare(2, &[&release("popmeter"), "run", "./app", "sessions"]).run();
    let directories: Vec<_> =
        case.list("").into_iter().filter(|name| name.starts_with("popmeter_app_process")).collect();
    assert_eq!((directories.len(), ran.said("popmeter:")), (2, 1));
    for directory in directories {
        let profile = Profile::read(&case.path(&directory));
        assert_eq!(profile.at("bytes_cin", "main/sessions/MPI_Allreduce"), [8.0]);
        assert!(profile.summary["standard"]["parallel"].is_null() && profile.summary["complete"] == false);
    }
}

#[test]
fn a_rank_that_waits_long_for_the_others_names_the_likely_cause() {
    let case = Case::new(Mpi::Mpich);
    case.build("imbalance.c", &[]);
    // The second rank lacks the preload, and the launcher is in disguise. So the job hangs until the message ends it.
    let job = format!(
        "mpiexec.mpich -n 1 env -u MPI_LOCALNRANKS {} run --start-warning 200ms ./app : -n 1 ./app",
        release("popmeter")
    );
    let script = format!("{job} 2>log & until grep -q . log; do sleep 0.1; done; kill $!; wait; cat log >&2");
    assert_eq!(
        case.command(&["sh", "-c", &script]).run().said("To measure only some ranks, set POPMETER_COMMUNICATE=off"),
        1
    );
}

#[test]
fn a_serial_stand_in_for_mpi_does_not_start_the_real_one_beside_it() {
    Case::on_both(|case| {
        case.compile("gcc", "app", "loader.c", &[]).compile(
            "gcc",
            "fake.so",
            "fake_mpi.c",
            &["-shared", "-fPIC", "-DSERIAL"],
        );
        let steps = ["./plugin.so", "nothing", "./fake.so", "whole_run", "./plugin.so", "whole_run"];
        let profile =
            case.build_as("plugin.so", "plugin.c", SHARED).measured(1, &["./app", "local"]).args(&steps).profile();
        assert_eq!(profile.at("visits", "inner/MPI_Barrier"), [1.0]);
    });
}
