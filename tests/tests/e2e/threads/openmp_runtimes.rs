//! Checks the ways in which OpenMP runtimes come into a process: in plugins, in several copies, statically, or with
//! another OMPT tool.

use popmeter_tests::{Case, MpiFamily, TestJob, build_output};

use super::support::{OpenMpBuild, assert_efficiencies, at_construct, passive};

#[test]
fn each_plugin_keeps_its_own_copy_of_libgomp() {
    let case = Case::new(MpiFamily::OpenMpi);
    case.compile("gcc", "app", "loading/loader.c", &[]).compile(
        "gcc",
        "a.so",
        "threads/team_plugin.c",
        &["-shared", "-fPIC", "-fopenmp"],
    );
    // Python wheels bundle libgomp under another name. The new name has the length of the old, so that `sed` can patch
    // it in.
    let rename = r"sed 's/libgomp\.so\.1\x00/libgomp-x.so\x00/g'";
    case.command(&[
        "sh",
        "-c",
        &format!("{rename} a.so >b.so; {rename} /usr/lib/x86_64-linux-gnu/libgomp.so.1 >libgomp-x.so"),
    ])
    .run();
    let job = case.popmeter(&["run", "-o", "out", "./app", "local", "./a.so", "whole_run", "./b.so", "whole_run"]);
    assert_eq!(job.env("LD_LIBRARY_PATH", case.path("")).run().stdout, "3\n3\n");
    assert_eq!(at_construct(&case.profile(), "visits", "!$omp parallel @team_plugin.c:13"), [2.0; 2]);
    let job = case.popmeter(&["run", "./app", "local", "./a.so", "go_global", "./a.so", "whole_run"]);
    assert_eq!(job.env("LD_LIBRARY_PATH", case.path("")).run().stdout, "3\n");
}

#[test]
fn threads_that_cannot_be_measured_are_never_passed_off_as_pure_mpi() {
    let assert_unmeasured = |case: &Case, job: TestJob<'_>, cause: &str| {
        let output = passive(job).run();
        let profile = case.profile();
        assert!(profile.has_note(cause) && output.count_in_stderr("OpenMP was not measured, so") == 1);
        assert!(profile.summary["standard"]["parallel"].is_null() && profile.summary["time"]["openmp"].is_null());
        assert_eq!(profile.anchor.metric("omp_time"), None);
        assert_efficiencies(&profile.summary, &[("/multiplicative/mpi_parallel", 1.0)]);
        output.stdout
    };
    let words = ["./app", "tasks_in_barrier"];
    let case = OpenMpBuild::Clang.case(&["-DWITH_MPI"]);
    assert_unmeasured(&case, case.measured(1, &words).env("OMP_TOOL", "disabled"), "OMP_TOOL is set to disabled");
    case.compile("gcc", "tool.so", "threads/other_ompt_tool.c", &["-shared", "-fPIC"]);
    for variable in ["OMP_TOOL_LIBRARIES", "LD_PRELOAD"] {
        let job = case.measured(1, &words).env(variable, case.path("tool.so"));
        assert_eq!(assert_unmeasured(&case, job, "another OMPT tool"), "the other tool started\n");
    }
    drop(case);
    let case = OpenMpBuild::Clang.case(&[]);
    assert_eq!(
        case.popmeter(&["run"])
            .args(&words)
            .env("OMP_TOOL", "disabled")
            .run()
            .count_in_stderr("OpenMP was not measured"),
        1
    );
    drop(case);
    let case = OpenMpBuild::Gcc.case(&["-DWITH_MPI", "-l:libgomp.a"]);
    assert_unmeasured(&case, case.measured(1, &words), "static libgomp");
}

#[test]
fn no_way_of_starting_a_region_or_of_waiting_in_libgomp_is_missed() {
    let case = Case::new(MpiFamily::OpenMpi);
    let ours = case.exports(&build_output("libpopmeter.so"));
    let theirs = case.exports("/usr/lib/x86_64-linux-gnu/libgomp.so.1");
    // popmeter wraps no function whose name has one of these parts. They neither start threads on the host nor wait for
    // any. The exception is `GOMP_doacross_wait`, which does wait but is variadic.
    let left_alone = [
        "PLUGIN",
        "target",
        "offload",
        "teams",
        "alloc",
        "free",
        "error",
        "warning",
        "nowait",
        "cancellation_point",
        "_reduction_re",
        "taskgroup_start",
        "taskgroup_reduction",
        "scope_start",
        "ordered_end",
        "GOMP_doacross",
        ".",
    ];
    let is_left_alone = |name: &str| {
        left_alone.iter().any(|part| name.contains(part))
            || name == "GOMP_cancel"
            || (name.ends_with("_next") && !name.contains("ordered"))
    };
    let missed: Vec<_> = theirs
        .iter()
        .filter(|name| name.starts_with("GOMP_") && !is_left_alone(name) && !ours.contains(*name))
        .collect();
    assert!(missed.is_empty(), "{missed:?}");
    let of_later_versions = ["GOMP_barrier_ext", "GOMP_barrier_cancel_ext"];
    let exists = |name: &String| theirs.contains(name) || of_later_versions.contains(&name.as_str());
    assert!(ours.iter().filter(|name| name.starts_with("GOMP_")).all(exists));
}

#[test]
fn a_plugin_may_fork_in_its_constructor_or_bring_the_other_runtime() {
    let case = Case::new(MpiFamily::OpenMpi);
    let plugin = ["-shared", "-fPIC", "-fopenmp", "-DAT_LOAD"];
    case.compile("gcc", "app", "loading/loader.c", &[]).compile("gcc", "a.so", "threads/team_plugin.c", &plugin);
    assert_eq!(case.popmeter(&["run", "./app", "local", "./a.so", "nothing"]).run().stdout, "3\n");
    case.compile("gcc", "app", "loading/loader.c", &["-Wl,--no-as-needed", "-lgomp"]).compile(
        "clang",
        "b.so",
        "threads/team_plugin.c",
        &plugin[..3],
    );
    let words = ["./app", "local", "./b.so", "locked_run"];
    assert_eq!(case.popmeter(&["run"]).args(&words).run().stdout, case.command(&words).run().stdout);
}
