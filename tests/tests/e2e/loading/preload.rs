//! Checks the ways in which MPI and the preloaded library come into a process, and that popmeter explains those that it
//! cannot measure.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, build_output};

/// The compiler flags for a shared library.
const SHARED: &[&str] = &["-shared", "-fPIC"];

/// Launchers and shells inherit the preload. Apart from loading the library and looking whether the node has NVIDIA's
/// driver, they must make the same system calls on files, processes and signals as without it.
#[test]
fn a_process_without_mpi_calls_notices_nothing() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("robustness/transparency.c", &["-lm"]);
    for command in [&["sh", "-c", ":"][..], &["./app", "queries_only"]] {
        let calls = |preload: &str| {
            let trace = ["strace", "-o", "/dev/stdout", "-e", "trace=%file,%process,%signal,write", "-E", preload];
            let output = case.command(&trace).args(command).env("POPMETER_NONSENSE", "1").run();
            assert_eq!(output.stderr, "");
            let is_loading = |line: &&str| line.contains(".so") || line.contains("AT_EMPTY_PATH");
            let is_look_for_driver = |line: &&str| {
                line.contains("F_OK")
                    && ["\"/dev/nvidiactl\"", "\"/dev/dxg\""].iter().any(|device| line.contains(device))
            };
            output
                .stdout
                .lines()
                .filter(|line| !is_loading(line) && !is_look_for_driver(line))
                .map(|line| line.split('(').next().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(calls(&format!("LD_PRELOAD={}", build_output("libpopmeter.so"))), calls("LD_PRELOAD="));
    }
    assert_eq!(case.list(""), ["app"]);
}

/// With `RTLD_LOCAL`, MPI is not in the global scope in which popmeter would look first. With `RTLD_DEEPBIND`, its
/// calls bypass popmeter.
#[test]
fn mpi_in_a_local_scope_is_measured_and_a_deep_bound_one_is_explained() {
    Case::on_both(|case| {
        case.compile("gcc", "app", "loading/loader.c", &[]).build_as("plugin.so", "loading/plugin.c", SHARED);
        let profile = case.measured(2, &["./app", "local", "./plugin.so", "whole_run"]).profile();
        assert_eq!(profile.at("visits", "main/whole_run/entry/inner/MPI_Barrier"), [1.0; 2]);
        let output = case.measured(2, &["./app", "deep", "./plugin.so", "whole_run"]).run();
        assert_eq!(output.count_in_stderr("started MPI without passing through popmeter"), 1);
    });
}

#[test]
fn an_unknown_mpi_gets_its_calls_untouched_even_beside_a_known_one() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "app", "loading/loader.c", &[]).compile("gcc", "fake.so", "loading/fake_mpi.c", SHARED);
    case.build_as("plugin.so", "loading/plugin.c", SHARED);
    let output = case.measured(2, &["./app", "local", "./fake.so", "whole_run", "./plugin.so", "whole_run"]).run();
    assert_eq!(output.stdout, "1 2 3 4 5 6 7 8 9 10 11 12 1099511627776\n".repeat(2));
    assert_eq!(output.count_in_stderr("\"Fake MPI\" has an unknown ABI"), 1);
    assert_eq!(case.profile().at("visits", "inner/MPI_Barrier"), [1.0; 2]);
}

#[test]
fn run_says_when_a_program_is_static() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "app", "loading/loader.c", &["-static"]);
    assert_eq!(case.measured(2, &["./app"]).run().count_in_stderr("is linked statically"), 1);
    // popmeter knows a static MPI library by a definition of `PMPI_Init` in the executable.
    case.compile("gcc", "app", "loading/fake_mpi.c", &["-DMPI_Init=PMPI_Init", "-Dwhole_run=main"]);
    assert_eq!(case.popmeter(&["run", "./app"]).attempt().count_in_stderr("has a static MPI library"), 1);
}

/// popmeter exports functions that the program's MPI may lack. A program that found one through `dlsym` or a weak
/// reference would call it and crash.
#[test]
fn probes_for_functions_that_mpi_lacks_find_nothing() {
    Case::on_both(|case| {
        for flags in [&["-lm"][..], &["-lm", "-Wl,-z,now,-z,relro"]] {
            case.build("robustness/transparency.c", flags).bare(1, &["./app", "probes"]).run();
            assert_eq!(case.measured(1, &["./app", "probes"]).profile().at("visits", "MPI_Barrier"), [1.0]);
        }
    });
}

#[test]
fn another_pmpi_tool_works_before_and_after() {
    Case::on_both(|case| {
        case.build("call_paths/stacks.c", &[]).build_as("tool.so", "loading/other_pmpi_tool.c", SHARED);
        let ours = build_output("libpopmeter.so");
        for preload in [format!("LD_PRELOAD=./tool.so:{ours}"), format!("LD_PRELOAD={ours}:./tool.so")] {
            let output = case.measured(1, &["env", &preload, "./app", "same_depth"]).run();
            assert_eq!(output.stdout, "the other tool saw 30 barriers\n");
            let profile = case.profile();
            assert_eq!(profile.at("visits", "main/same_depth/first/shared/leaf/MPI_Barrier"), [20.0]);
            assert_eq!(profile.total("visits"), 32.0);
        }
    });
}

/// The library's constructor runs before popmeter's, and its destructor after popmeter's.
#[test]
fn a_library_may_start_and_end_mpi_outside_popmeters_own_life() {
    Case::on_both(|case| {
        case.build_as("early.so", "loading/early.c", SHARED)
            .build("robustness/transparency.c", &["-lm", "-Wl,--no-as-needed", "./early.so"]);
        let output = case.measured(2, &["./app", "started_by_a_library"]).run();
        assert_eq!((output.count_in_stderr("popmeter:"), case.profile().total("visits")), (1, 6.0));
    });
}

#[test]
fn sessions_without_a_world_give_one_profile_per_process() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("robustness/transparency.c", &["-lm"]);
    let output = case.bare(2, &[&build_output("popmeter"), "run", "./app", "sessions"]).run();
    let directories: Vec<_> =
        case.list("").into_iter().filter(|name| name.starts_with("popmeter_app_process")).collect();
    assert_eq!((directories.len(), output.count_in_stderr("popmeter:")), (2, 1));
    for directory in directories {
        let profile = CheckedProfile::read(&case.path(&directory));
        assert_eq!(profile.at("bytes_cin", "main/sessions/MPI_Allreduce"), [8.0]);
        assert!(profile.summary["standard"]["parallel"].is_null() && profile.summary["complete"] == false);
    }
}

#[test]
fn a_rank_that_waits_long_for_the_others_names_the_likely_cause() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("analysis/imbalance.c", &[]);
    // The second rank lacks the preload. Without MPI_LOCALNRANKS popmeter does not recognise Hydra, and cannot ask it
    // who has the preload. So the job hangs, and the script ends it once the message is there.
    let job = format!(
        "mpiexec.mpich -n 1 env -u MPI_LOCALNRANKS {} run --start-warning 200ms ./app : -n 1 ./app",
        build_output("popmeter")
    );
    let script = format!("{job} 2>log & until grep -q . log; do sleep 0.1; done; kill $!; wait; cat log >&2");
    assert_eq!(
        case.command(&["sh", "-c", &script])
            .run()
            .count_in_stderr("To measure only some ranks, set POPMETER_COMMUNICATE=off"),
        1
    );
}

#[test]
fn a_serial_stand_in_for_mpi_does_not_start_the_real_one_beside_it() {
    Case::on_both(|case| {
        case.compile("gcc", "app", "loading/loader.c", &[]).compile(
            "gcc",
            "fake.so",
            "loading/fake_mpi.c",
            &["-shared", "-fPIC", "-DSERIAL"],
        );
        let steps = ["./plugin.so", "nothing", "./fake.so", "whole_run", "./plugin.so", "whole_run"];
        let profile = case
            .build_as("plugin.so", "loading/plugin.c", SHARED)
            .measured(1, &["./app", "local"])
            .args(&steps)
            .profile();
        assert_eq!(profile.at("visits", "inner/MPI_Barrier"), [1.0]);
    });
}
