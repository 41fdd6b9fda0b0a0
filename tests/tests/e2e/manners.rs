//! The program comes first (L11, L12, W7).

use popmeter_tests::{Case, Mpi, release};

fn on_both(test: impl Fn(&Case)) {
    Case::on_both(|case| test(case.build("manners.c", &["-lm"])));
}

#[test]
fn output_exit_code_errno_and_floating_point_are_the_programs() {
    on_both(|case| {
        let ran = case.measured(1, &["./app", "exit_code"]).attempt();
        assert_eq!((ran.status, &*ran.stdout), (Some(7), "result\n"));
        assert_eq!(case.list("out"), ["profile.cubex", "summary.json"]);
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
        assert!(profile.has_note("2 calls ended in a jump"));
    });
}

/// E5.
#[test]
fn a_callback_inside_finalize_may_release_another_rank() {
    on_both(|case| {
        assert_eq!(
            case.measured(2, &["./app", "message_from_finalize"]).profile().at("visits", "MPI_Recv"),
            [0.0, 1.0]
        );
    });
}

/// E6.
#[test]
fn a_forked_child_says_nothing_and_a_missing_finalize_is_explained() {
    on_both(|case| {
        assert_eq!(case.measured(2, &["./app", "forks"]).run().said("popmeter:"), 1);
        assert_eq!(case.wait_status(&["./app", "no_finalize"]).0, "exit 0", "without popmeter");
        let (status, ran) = case.wait_status(&[&release("popmeter"), "run", "-o", "out", "./app", "no_finalize"]);
        assert_eq!((&*status, ran.said("ended without MPI_Finalize")), ("exit 0", 1));
    });
}

#[test]
fn standard_error_may_be_reused_closed_or_a_dead_pipe() {
    let case = Case::new(Mpi::Mpich);
    let ran = case.build("manners.c", &["-lm"]).measured(1, &["./app", "reuses_stderr"]).run();
    assert_eq!((&*std::fs::read_to_string(case.path("data")).unwrap(), ran.said("Parallel Efficiency")), ("data", 1));
    let run = format!("LD_PRELOAD={} ./app plain", release("libpopmeter.so"));
    let scripts = [format!("{run} 2>&-"), format!("mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; {run} 2>&4")];
    for (script, output) in scripts.iter().zip(["closed", "dead"]) {
        assert_eq!(case.command(&["sh", "-c", script]).env("POPMETER_OUTPUT", output).run().stdout, "");
        assert_eq!(case.list(output), ["profile.cubex", "summary.json"]);
    }
}

/// U2.
#[test]
fn a_first_call_neither_waits_for_the_loader_nor_takes_its_error() {
    Case::on_both(|case| {
        case.build("manners.c", &["-lm", "-rdynamic"]).compile("gcc", "waits.so", "waits.c", &["-shared", "-fPIC"]);
        assert_eq!(case.measured(1, &["./app", "loader_error"]).profile().at("visits", "MPI_Barrier"), [1.0]);
        assert_eq!(
            case.measured(1, &["./app", "loader_lock"]).profile().at("visits", "call_mpi/barrier/MPI_Barrier"),
            [0.0, 1.0]
        );
    });
}
