//! Checks that popmeter takes at most 1 KiB more of the program's stack than a bare run, or 1.5 KiB on Arm. That holds
//! on threads, fibers and alternate signal stacks, and also the first time that it meets a thread or a call.

use popmeter_tests::{Case, MpiFamily, TestJob, build_output, in_repository};

/// Frames are larger on Arm, which has more registers to save.
fn bound() -> i64 {
    if Case::is_arm() { 1536 } else { 1024 }
}

/// The flags that `stack_use.c` needs. Lazy binding would take kilobytes of stack in the bare run, and hide as much.
fn flags() -> [String; 5] {
    let [include, search] = [format!("-I{}", in_repository("include")), format!("-Wl,-rpath,{}", build_output(""))];
    ["-fopenmp".into(), "-Wl,-z,now".into(), include, search, build_output("libpopmeter_stub.so")]
}

/// Requires that each step of the measured job has kept to the bound, and that the profile has the steps' calls.
fn compare(case: &Case, bare: TestJob<'_>, measured: TestJob<'_>) {
    let depths = |job: TestJob<'_>| -> Vec<(String, i64)> {
        let parse = |(step, bytes): (&str, &str)| (step.to_owned(), bytes.parse().unwrap());
        job.env("LD_BIND_NOW", "1").run().stdout.lines().map(|line| parse(line.split_once(' ').unwrap())).collect()
    };
    let (bare, measured) = (depths(bare), depths(measured));
    assert!(bare.len() > 30 && bare.len() == measured.len());
    let added = Vec::from_iter(bare.iter().zip(measured).map(|((_, bare), (step, measured))| (measured - bare, step)));
    println!("the most that was added: {:?}", added.iter().max());
    assert_eq!(Vec::from_iter(added.iter().filter(|(bytes, _)| *bytes > bound())), Vec::<&(i64, String)>::new());
    assert!(case.profile().total("visits") > 40_000.0);
}

#[test]
fn openmp_files_regions_and_samples_keep_to_the_bound() {
    let case = Case::new(MpiFamily::Mpich);
    for (compiler, option) in [("gcc", "-g"), ("gcc", "-finstrument-functions"), ("clang", "-g")] {
        case.compile(
            compiler,
            "app",
            "robustness/stack_use.c",
            &[&flags().each_ref().map(String::as_str)[..], &[option]].concat(),
        );
        for stack in ["thread", "fiber", "signal_stack"] {
            // Every Linux kernel counts page faults, and they are read like other counters.
            for counters in ["off", "page-faults"] {
                let settings = [("POPMETER_COUNTERS", counters), ("POPMETER_OVERHEAD", "0.01%")];
                compare(&case, case.command(&["./app", stack]), case.preloaded(&["./app", stack]).envs(settings));
                assert!(case.profile().has_note("went untimed"));
            }
        }
    }
}

#[test]
fn mpi_calls_keep_to_the_bound() {
    Case::on_both(|case| {
        case.build("robustness/stack_use.c", &[&flags().each_ref().map(String::as_str)[..], &["-DWITH_MPI"]].concat());
        for (stack, level) in
            [("thread", "SERIALIZED"), ("thread", "MULTIPLE"), ("fiber", "SERIALIZED"), ("signal_stack", "SERIALIZED")]
        {
            // For its reports of crashes, UCX would install an alternate stack, and samples would not use popmeter's.
            let variables = [(level, "1"), ("UCX_HANDLE_ERRORS", "none")];
            let bare = case.bare(1, &["./app", stack]).envs(variables);
            compare(case, bare, case.measured(1, &["--memory", "200K", "./app", stack]).envs(variables));
        }
    });
}

#[test]
fn a_thread_with_the_smallest_stack_may_start_the_measurement() {
    let case = Case::new(MpiFamily::Mpich);
    case.compile("gcc", "app", "robustness/limits.c", &["-fopenmp"]).same_as_bare(&["./app", "on_a_small_stack"]);
    let profile = case.profile();
    assert!(profile.total("visits") > 0.0);
    // On Arm, the smallest stack has 128 KiB.
    assert_eq!(profile.has_note("have under 32 KiB of stack"), !Case::is_arm());
}
