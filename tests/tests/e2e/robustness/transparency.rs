//! Checks that a program behaves under popmeter as it does in a bare run, whatever it does with its exit status,
//! `errno`, the floating-point state, `longjmp`, `fork`, standard error and the loader.

use popmeter_tests::{Case, MpiFamily, build_output};

/// Runs `test` on both MPI families, with `transparency.c` as `./app`.
fn on_both(test: impl Fn(&Case)) {
    Case::on_both(|case| test(case.build("robustness/transparency.c", &["-lm"])));
}

#[test]
fn output_exit_code_errno_and_floating_point_are_the_programs() {
    on_both(|case| {
        let output = case.measured(1, &["./app", "exit_code"]).attempt();
        assert_eq!((output.status, &*output.stdout), (Some(7), "result\n"));
        assert_eq!(case.list("out"), ["profile.cubex", "summary.json", "trace.popmeter"]);
        assert_eq!(case.measured(1, &["./app", "errno_and_floating_point"]).profile().total("visits"), 4.0);
    });
}

#[test]
fn measuring_goes_on_after_a_jump_out_of_mpi() {
    on_both(|case| {
        let profile = case.measured(1, &["./app", "jumps"]).profile();
        let visits = ["jumps/MPI_Send", "jumps/MPI_Barrier", "deeper/barrier/MPI_Barrier"]
            .map(|path| profile.at("visits", path)[0]);
        assert_eq!(visits, [2.0, 1.0, 2.0]);
        assert!(profile.has_note("1 call ended in a jump"));
    });
}

/// `MPI_Finalize` runs the delete callbacks of `MPI_COMM_SELF`, which may call MPI. If popmeter began its merge before
/// them, this job would deadlock.
#[test]
fn a_callback_inside_finalize_may_release_another_rank() {
    on_both(|case| {
        assert_eq!(
            case.measured(2, &["./app", "message_from_finalize"]).profile().at("visits", "MPI_Recv"),
            [0.0, 1.0]
        );
    });
}

/// A forked child inherits the measurement and the exit handlers, but must write no result of its own.
#[test]
fn a_forked_child_says_nothing_and_a_missing_finalize_is_explained() {
    on_both(|case| {
        assert_eq!(case.measured(2, &["./app", "forks"]).run().count_in_stderr("popmeter:"), 1);
        assert_eq!(case.wait_status(&["./app", "no_finalize"]).0, "exit 0", "without popmeter");
        let (status, output) =
            case.wait_status(&[&build_output("popmeter"), "run", "-o", "out", "./app", "no_finalize"]);
        assert_eq!((&*status, output.count_in_stderr("ended without MPI_Finalize")), ("exit 0", 1));
    });
}

#[test]
fn standard_error_may_be_reused_closed_or_a_dead_pipe() {
    let case = Case::new(MpiFamily::Mpich);
    let output = case.build("robustness/transparency.c", &["-lm"]).measured(1, &["./app", "reuses_stderr"]).run();
    assert_eq!(
        (&*std::fs::read_to_string(case.path("data")).unwrap(), output.count_in_stderr("Parallel Efficiency")),
        ("data", 1)
    );
    let run = format!("LD_PRELOAD={} ./app plain", build_output("libpopmeter.so"));
    let scripts = [format!("{run} 2>&-"), format!("mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; {run} 2>&4")];
    for (script, output) in scripts.iter().zip(["closed", "dead"]) {
        assert_eq!(case.command(&["sh", "-c", script]).env("POPMETER_OUTPUT", output).run().stdout, "");
        assert_eq!(case.list(output), ["profile.cubex", "summary.json", "trace.popmeter"]);
    }
}

/// If popmeter called the dynamic loader during an MPI call, it would deadlock with a `dlopen` on another thread, or
/// clear the error that `dlerror` is to return.
#[test]
fn a_first_call_neither_waits_for_the_loader_nor_takes_its_error() {
    Case::on_both(|case| {
        case.build("robustness/transparency.c", &["-lm", "-rdynamic"]).compile(
            "gcc",
            "calls_back.so",
            "robustness/calls_back.c",
            &["-shared", "-fPIC"],
        );
        assert_eq!(case.measured(1, &["./app", "loader_error"]).profile().at("visits", "MPI_Barrier"), [1.0]);
        assert_eq!(
            case.measured(1, &["./app", "loader_lock"]).profile().at("visits", "call_mpi/barrier/MPI_Barrier"),
            [0.0, 1.0]
        );
    });
}
