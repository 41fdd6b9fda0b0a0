//! Checks that every name is bound as in a bare run, and that what is absent there is absent under popmeter.

use popmeter_tests::{Case, MpiFamily};

const SHARED: [&str; 2] = ["-shared", "-fPIC"];

/// Makes a case in which `./app` is `bindings.c`, built with `flags`.
fn built(flags: &[&str]) -> Case {
    let case = Case::new(MpiFamily::Mpich);
    std::fs::create_dir(case.path("private")).unwrap();
    for vendor in ["libvendor.so", "private/libprivate.so"] {
        case.compile("gcc", vendor, "loading/replacements.c", &["-shared", "-fPIC", "-DVENDOR_MATHS"]);
    }
    // Without optimisation, the C library's headers do not turn one function into another.
    let plain = ["-O0", "-fno-builtin"];
    let library = ["-Wl,--no-as-needed,-rpath,$ORIGIN/private", "./libvendor.so", "-lm"];
    case.compile("gcc", "libown.so", "loading/replacements.c", &[&SHARED[..], &plain, &library].concat());
    case.compile("gcc", "app", "loading/bindings.c", &[&plain, &["./libown.so"][..], flags].concat());
    case
}

/// Builds `plugin.so`, without the libraries that `flags` would bring in.
fn build_plugin(case: &Case, flags: &[&str]) {
    case.compile("gcc", "plugin.o", "loading/underlinked.c", &[&["-c", "-fPIC"], flags].concat());
    case.command(&["gcc", "-shared", "plugin.o", "-o", "plugin.so"]).run();
}

#[test]
fn a_plugin_that_lacks_its_runtime_fails_to_load_or_dies_in_the_call() {
    let case = built(&[]);
    for flag in ["-fopenmp", "-DNEEDS_MPI"] {
        build_plugin(&case, &[flag]);
        for scenario in ["loads_now", "loads_beside_a_local_runtime"] {
            let output = case.same_as_bare(&["./app", scenario]);
            assert!(output.stdout.contains("no plugin: ./plugin.so: undefined symbol"));
        }
        let output = case.same_as_bare(&["./app", "loads_lazily"]);
        assert_eq!((output.status, output.count_in_stderr("undefined symbol")), (Some(127), 1));
    }
}

/// With a search path of its own, the program's `dlopen` is left to the loader, and popmeter's exports stay visible.
#[test]
fn an_export_with_no_function_behind_it_ends_the_program_as_the_loader_would() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "host", "loading/loader.c", &["-Wl,-rpath,$ORIGIN"]);
    for flag in ["-fopenmp", "-DNEEDS_MPI"] {
        build_plugin(&case, &[flag]);
        let output = case.preloaded(&["./host", "local", "plugin.so", "compute"]).attempt();
        assert_eq!((output.status, output.count_in_stderr("symbol lookup error: undefined symbol")), (Some(127), 1));
    }
}

#[test]
fn probes_and_weak_references_find_only_what_is_loaded() {
    let case = built(&[]);
    let output = case.same_as_bare(&["./app", "probes"]);
    assert_eq!(Vec::from_iter(output.stdout.lines().filter(|line| line.ends_with('1'))), ["[log] GOMP_parallel: 1"]);
    build_plugin(&case, &["-DOPTIONAL"]);
    for scenario in ["loads_now", "loads_lazily", "loads_beside_a_local_runtime"] {
        assert_eq!(case.same_as_bare(&["./app", scenario]).stdout, "[log] the plugin gives 0\n");
    }
}

#[test]
fn dlopen_searches_the_paths_of_its_real_caller() {
    assert_eq!(built(&[]).same_as_bare(&["./app", "loads_through_a_library"]).stdout, "[log] 0\n[log] 1\n[log] 1\n");
}

#[test]
fn a_vendors_maths_library_keeps_its_place_ahead_of_glibcs() {
    assert_eq!(built(&[]).same_as_bare(&["./app", "computes"]).stdout, "[log] 2\n");
}

/// The instrumented build is measured, and the plain one is not.
#[test]
fn the_programs_own_printf_and_instrumentation_hooks_are_called() {
    for (flags, entries) in [(&[][..], 0), (&["-finstrument-functions"], 2)] {
        let case = built(flags);
        let expected = format!("[log] 1 2 3 4 5 6 7 1.0 2.0 3.0 4.0 5.0 6.0 7.0 8.0 9.0\n{entries} entries\n");
        assert_eq!(case.same_as_bare(&["./app", "prints"]).stdout, expected);
        assert_eq!(case.path("out").exists(), entries > 0);
    }
}
