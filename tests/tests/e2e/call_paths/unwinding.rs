//! Checks the call paths that popmeter unwinds from difficult stacks, and the names that it gives their frames.

use std::collections::BTreeMap;

use popmeter_tests::{
    Case, CheckedProfile, MpiFamily, assert_near, assert_pycubexr_agrees, build_output, in_repository, skip,
};

/// Runs a scenario with `--check-paths`, which compares each cached call path with a fresh unwind, and requires that
/// none differs.
fn run(case: &Case, scenario: &str, options: &[&str]) -> CheckedProfile {
    let profile = case.measured(1, &["--check-paths", "on"]).args(options).args(&["./app", scenario]).profile();
    assert!(profile.has_note(": 0 differed"));
    profile
}

/// Makes a case in which `./app` is `stacks.c`, built with `flags`.
fn built(flags: &[&str]) -> Case {
    let case = Case::new(MpiFamily::Mpich);
    case.build("call_paths/stacks.c", flags);
    case
}

/// Returns the visits of `MPI_Barrier` by the call path of its caller.
fn barriers(profile: &CheckedProfile) -> BTreeMap<&str, u64> {
    profile
        .visits()
        .into_iter()
        .filter_map(|(path, visits)| Some((path.strip_suffix("/MPI_Barrier")?, visits)))
        .collect()
}

#[test]
fn the_cache_tells_callers_apart_at_one_depth_and_under_frames_of_variable_size() {
    for flags in [&["-fomit-frame-pointer"][..], &["-O0"], &["-no-pie", "-fno-pie", "-fno-omit-frame-pointer"]] {
        let case = built(flags);
        let profile = run(&case, "same_depth", &[]);
        let expected = [("main/same_depth/first/shared/leaf", 20), ("main/same_depth/second/shared/leaf", 10)];
        assert_eq!(barriers(&profile), expected.into());
        assert!(profile.has_note("Checked 28 cached call paths"));
        let expected = [
            ("main/variable_frames/outer/one_way/inner/leaf", 20),
            ("main/variable_frames/outer/other_way/inner/leaf", 10),
            ("main/variable_frames/realigned/leaf", 40),
        ];
        assert_eq!(barriers(&run(&case, "variable_frames", &[])), expected.into());
    }
}

#[test]
fn frames_with_scalable_vectors_are_unwound() {
    let has_sve = std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" sve ");
    if !has_sve && std::env::var_os("MATRIX_RUNNER").is_none() {
        return skip("frames with scalable vectors were not checked, since this processor has no SVE");
    }
    for frame_pointer in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
        let profile = run(&built(&["-march=armv8.2-a+sve", frame_pointer]), "scalable_frame", &[]);
        assert_eq!(barriers(&profile), [("main/scalable_frame/first/shared/leaf", 3)].into());
    }
}

#[test]
fn deep_recursion_and_large_trees_are_capped_with_totals_kept() {
    let case = built(&[]);
    let profile = run(&case, "recursion", &[]);
    let paths = barriers(&profile);
    assert_eq!((paths.len(), paths.values().sum()), (9, 101));
    assert_eq!(paths[&*format!("main/recursion/{}leaf", "descend/".repeat(8))], 93);
    assert!(
        profile.has_note("Recursion deeper than 8 levels") && profile.has_note("1 call had a stack that was too deep")
    );

    assert_eq!(barriers(&run(&case, "many_paths", &[])).len(), 128);
    let profile = run(&case, "many_paths", &["--path-memory", "16K"]);
    assert!(profile.paths.len() < 100 && profile.has_note("POPMETER_PATH_MEMORY"));
    assert_eq!(barriers(&profile).values().sum::<u64>(), 128);
}

#[test]
fn generated_code_coroutines_and_signal_frames_give_true_paths() {
    let case = built(&[]);
    // This code keeps no frame pointer, so its callers cannot be guessed.
    let lost = "[unknown callers]/[generated code]/first/shared/leaf";
    assert_eq!(barriers(&run(&case, "generated_code", &[])), [(lost, 3)].into());
    let profile = run(&case, "coroutines", &[]);
    assert_eq!(
        ["first", "second"].map(|name| profile.at("visits", &format!("{name}/shared/leaf/MPI_Barrier"))),
        [[3.0]; 2]
    );
    let profile = run(&case, "signal_handler", &[]);
    let in_handler =
        |path: &str| path.starts_with("main/signal_handler/") && path.ends_with("/on_signal/leaf/MPI_Barrier");
    assert_eq!(profile.select("visits", in_handler), [3.0]);
}

#[test]
fn code_that_is_unloaded_or_replaced_never_gets_anothers_name() {
    let case = built(&[]);
    case.build_as("a.so", "loading/plugin.c", &["-shared", "-fPIC", "-DINNER=in_a"]);
    case.build_as("b.so", "loading/plugin.c", &["-shared", "-fPIC", "-DINNER=in_b"]);
    let expected = [("main/reloading/entry/in_a", 3), ("main/reloading/entry/in_b", 2)];
    assert_eq!(barriers(&run(&case, "reloading", &[])), expected.into());
    let profile = run(&case, "rebuilt", &[]);
    let path = barriers(&profile).into_keys().next().unwrap();
    // Only the name that the library exports can be read from memory.
    assert!(path.starts_with("main/rebuilt/entry/a.so+0x"), "{path}");
}

#[test]
fn functions_name_their_libraries_and_pycubexr_still_reads_the_profile() {
    let case = built(&[]);
    case.build_as("a.so", "loading/plugin.c", &["-shared", "-fPIC", "-DINNER=in_a"]);
    case.build_as("b.so", "loading/plugin.c", &["-shared", "-fPIC", "-DINNER=in_b"]);
    let profile = run(&case, "reloading", &[]);
    let cnode = profile.paths.iter().position(|path| path == "main/reloading/entry/in_b/MPI_Barrier").unwrap();
    let libraries = profile.anchor.path(cnode).into_iter().map(|cnode| &*profile.anchor.region_of(cnode).library);
    // Both libraries have a copy of `entry`, which stays one function.
    assert_eq!(Vec::from_iter(libraries), ["", "", "", "a.so", "b.so", ""]);
    assert!(profile.anchor.attributes.contains_key("popmeter.libraries"));
    assert_pycubexr_agrees(&case, &case.path("out/profile.cubex"), &["time"]);
}

#[test]
fn stripped_code_has_one_node_per_function_and_a_debug_file_names_it() {
    // Only `leaf` and `main` stay in the dynamic symbol table. The nameless functions right after them must not get
    // their names.
    let case = built(&["-rdynamic"]);
    let symbols = case.command(&["nm", "app"]).run().stdout;
    let nameless = |name: &str| {
        let address = symbols.lines().find_map(|line| line.strip_suffix(&format!(" t {name}"))).unwrap();
        format!("app+0x{}", address.trim_start_matches('0'))
    };
    case.command(&["objcopy", "--only-keep-debug", "--compress-debug-sections", "app", "app.debug"]).run();
    case.command(&["strip", "app"]).run();
    let path = |caller| format!("main/{}/{}/{}/leaf", nameless("same_depth"), nameless(caller), nameless("shared"));
    assert_eq!(barriers(&run(&case, "same_depth", &[])), [(&*path("first"), 20), (&*path("second"), 10)].into());

    case.command(&["objcopy", "--add-gnu-debuglink=app.debug", "app"]).run();
    let profile = run(&case, "same_depth", &[]);
    let cnode = profile.paths.iter().position(|path| path == "main/same_depth/first/shared/leaf/MPI_Barrier").unwrap();
    let (site, leaf) = (profile.anchor.cnodes[cnode].site.as_ref().unwrap(), profile.anchor.region_of(cnode - 1));
    let source = std::fs::read_to_string(&site.file).unwrap();
    assert!(source.lines().nth(site.line as usize - 1).unwrap().contains("void leaf(void) { MPI_Barrier"));
    assert_eq!((&leaf.file, leaf.line), (&site.file, Some(site.line)));

    std::fs::write(case.path("app.debug"), "not what it was").unwrap();
    assert_eq!(barriers(&run(&case, "same_depth", &[]))[&*path("first")], 20);
}

/// Each rank has its own load addresses and its own call tree, and rank 0 has never loaded the second program.
#[test]
fn ranks_with_different_executables_share_one_tree() {
    Case::on_both(|case| {
        case.build("call_paths/stacks.c", &[]).build_as("other", "robustness/transparency.c", &["-lm"]);
        let second = [":", "-n", "2", &build_output("popmeter"), "run", "./other", "plain"];
        let profile = case.measured(2, &["./app", "same_depth"]).args(&second).profile();
        assert_eq!(profile.at("visits", "first/shared/leaf/MPI_Barrier"), [20.0, 20.0, 0.0, 0.0]);
        assert_eq!(profile.at("visits", "main/plain/barrier/MPI_Barrier"), [0.0, 0.0, 1.0, 1.0]);
        assert_eq!(profile.paths.iter().filter(|path| path.ends_with("first/shared/leaf")).count(), 1);
    });
}

/// `--portable` replaces the cycle counter and popmeter's own unwinder with the system's, for machines on which those
/// cannot be trusted.
#[test]
fn the_portable_clock_and_unwinder_give_the_same_paths_and_times() {
    let case = Case::new(MpiFamily::Mpich);
    let include = format!("-I{}", in_repository("include"));
    let search = format!("-Wl,-rpath,{}", build_output(""));
    case.build("call_paths/instrumented.cpp", &["-fopenmp", &include, &build_output("libpopmeter_stub.so"), &search]);
    let [own, portable] =
        ["off", "on"].map(|portable| case.measured(2, &["--portable", portable, "./app", "solve"]).profile());
    assert!(own.visits().len() > 4 && portable.summary["computation"].is_null());
    assert_eq!(own.visits(), portable.visits());
    assert_near(portable.at("mpi_barrier_wait", "grid::step/exchange/MPI_Barrier")[0], 0.1, 0.01);
}
