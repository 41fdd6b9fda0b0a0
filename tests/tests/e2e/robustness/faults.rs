//! Makes popmeter fail on one rank, at each stage of a run. The job must finish with its own exit status, and one
//! message must give the cause.
//!
//! The variable `_POPMETER_FAULT` plants the faults. It names a place in the library, or with `place:N` the Nth time
//! that the place is reached. `message` is a message of the reduction, and `batch` a batch of messages of the replay.

use popmeter_tests::{Case, JobOutput, MpiFamily, TestJob, build_output};

/// Prepares a job of three ranks, in which the rank `faulty` gets `fault`. The program is told to exit with status 9.
fn with_fault<'a>(case: &'a Case, faulty: usize, fault: &str, words: &[&str]) -> TestJob<'a> {
    std::fs::remove_dir_all(case.path("out")).ok();
    let (popmeter, planted) = (build_output("popmeter"), format!("_POPMETER_FAULT={fault}"));
    // The other ranks get a variable that means nothing, so that all have the same words.
    let of_rank =
        |rank| [&["env", if rank == faulty { &planted } else { "A=" }, &popmeter, "run", "-o", "out"], words].concat();
    case.bare(1, &[0, 1, 2].map(of_rank).join(&[":", "-n", "1"][..])).env("STATUS", "9")
}

/// Runs the job, and requires the program's status 9 and exactly one mention of `cause`, however the lines are wrapped.
#[track_caller]
fn finishes(job: TestJob<'_>, cause: &str) -> JobOutput {
    let output = job.attempt();
    let text = output.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!((output.status, text.matches(cause).count()), (Some(9), 1), "{cause}");
    output
}

#[test]
fn a_fault_in_the_recorder_costs_only_its_rank() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("robustness/endings.c", &[]);
    finishes(with_fault(&case, 1, "recorder", &["./app"]), "rank 1: internal error: a planted fault");
    assert_eq!(case.profile().at("visits", "MPI_Barrier"), [3.0; 2]);
    // What was recorded before memory ran out is still valid.
    finishes(with_fault(&case, 1, "memory", &["./app"]), "rank 1 stopped measuring when popmeter's memory ran out");
    assert_eq!(case.profile().at("visits", "MPI_Barrier"), [3.0; 3]);
    finishes(with_fault(&case, 0, "snapshot", &["--snapshot", "50ms", "./app", "lingers"]), "cannot save a snapshot");
    assert_eq!(case.profile().summary["complete"], true);
}

/// The ranks that wait for the faulty one's next message must learn that none will come.
#[test]
fn a_panic_anywhere_in_the_protocol_leaves_a_profile_or_pieces() {
    let stages = [
        (
            MpiFamily::Mpich,
            &[
                (1, "start"),
                (0, "start"),
                (2, "message:2"),
                (0, "message:14"),
                (1, "message:9"),
                (1, "message:14"),
                (2, "batch"),
            ][..],
        ),
        (MpiFamily::OpenMpi, &[(1, "message:8"), (0, "batch:2")]),
    ];
    for (mpi, faults) in stages {
        let case = Case::new(mpi);
        case.build("robustness/endings.c", &[]);
        let mut outcomes = Vec::new();
        for &(rank, fault) in faults {
            finishes(
                with_fault(&case, rank, fault, &["./app"]),
                &format!("rank {rank}: internal error: a planted fault"),
            );
            let has_profile = case.path("out/profile.cubex").exists();
            let profile = if has_profile { case.profile() } else { case.merged_profile() };
            assert!(profile.at("visits", "MPI_Barrier").starts_with(&[3.0; 2]), "{fault}");
            outcomes.push(has_profile);
        }
        assert!(outcomes.contains(&true) && outcomes.contains(&false), "{outcomes:?}");
    }
}

#[test]
fn a_disk_that_fills_or_vanishes_costs_only_what_was_to_go_there() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("robustness/endings.c", &[]);
    // The log outgrows this memory, but there is room for far more windows than an estimate needs.
    let options = ["--snapshot", "50ms", "--memory", "1M", "./app"];
    let spilling = case.measured(2, &["--disk", "1G"]).args(&options).args(&["fills_the_disk_of_rank_1"]);
    finishes(spilling.env("STATUS", "9"), "are estimates from");
    assert_eq!(case.profile().at("visits", "MPI_Sendrecv"), [200_000.0; 2]);
    let output =
        finishes(case.measured(2, &options).args(&["loses_its_directory"]).env("STATUS", "9"), "No files were written");
    assert_eq!(
        [output.count_in_stderr("cannot save a snapshot"), output.count_in_stderr("Parallel Efficiency")],
        [1, 1]
    );
}
