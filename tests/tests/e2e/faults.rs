//! Faults in popmeter on one rank, at each stage: one message, and a finished job with its own exit status.

use popmeter_tests::{Case, Job, Mpi, Ran, release};

use crate::endings::merged;

/// On three ranks, of which `faulty` has the fault.
fn with_fault<'a>(case: &'a Case, faulty: usize, fault: &str, words: &[&str]) -> Job<'a> {
    std::fs::remove_dir_all(case.path("out")).ok();
    let (popmeter, planted) = (release("popmeter"), format!("_POPMETER_FAULT={fault}"));
    let of_rank =
        |rank| [&["env", if rank == faulty { &planted } else { "A=" }, &popmeter, "run", "-o", "out"], words].concat();
    case.bare(1, &[0, 1, 2].map(of_rank).join(&[":", "-n", "1"][..])).env("STATUS", "9")
}

#[track_caller]
fn finishes(job: Job<'_>, cause: &str) -> Ran {
    let ran = job.attempt();
    let text = ran.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!((ran.status, text.matches(cause).count()), (Some(9), 1), "{cause}");
    ran
}

#[test]
fn a_fault_in_the_recorder_costs_only_its_rank() {
    let case = Case::new(Mpi::Mpich);
    case.build("endings.c", &[]);
    for (fault, cause) in
        [("recorder", "rank 1: internal error: a planted fault"), ("memory", "rank 1: memory ran out")]
    {
        finishes(with_fault(&case, 1, fault, &["./app"]), cause);
        assert_eq!(case.profile().at("visits", "MPI_Barrier"), [3.0; 2]);
    }
    finishes(with_fault(&case, 0, "snapshot", &["--snapshot", "50ms", "./app", "lingers"]), "cannot save a snapshot");
    assert_eq!(case.profile().summary["complete"], true);
}

/// Those that wait for the rank's next message must learn that none will come.
#[test]
fn a_panic_anywhere_in_the_protocol_leaves_a_profile_or_pieces() {
    let stages = [
        (
            Mpi::Mpich,
            &[
                (1, "start"),
                (0, "start"),
                (2, "message:2"),
                (0, "message:14"),
                (1, "message:9"),
                (1, "message:14"),
                (2, "letter"),
            ][..],
        ),
        (Mpi::OpenMpi, &[(1, "message:8"), (0, "letter:2")]),
    ];
    for (mpi, faults) in stages {
        let case = Case::new(mpi);
        case.build("endings.c", &[]);
        let mut outcomes = Vec::new();
        for &(rank, fault) in faults {
            finishes(
                with_fault(&case, rank, fault, &["./app"]),
                &format!("rank {rank}: internal error: a planted fault"),
            );
            let has_profile = case.path("out/profile.cubex").exists();
            let profile = if has_profile { case.profile() } else { merged(&case) };
            assert!(profile.at("visits", "MPI_Barrier").starts_with(&[3.0; 2]), "{fault}");
            outcomes.push(has_profile);
        }
        assert!(outcomes.contains(&true) && outcomes.contains(&false), "{outcomes:?}");
    }
}

/// W1.
#[test]
fn a_disk_that_fills_or_vanishes_costs_only_what_was_to_go_there() {
    let case = Case::new(Mpi::Mpich);
    case.build("endings.c", &[]);
    let options = ["--snapshot", "50ms", "--memory", "100K", "./app"];
    finishes(case.measured(2, &options).args(&["fills_the_disk_of_rank_1"]).env("STATUS", "9"), "cover only the first");
    assert_eq!(case.profile().at("visits", "MPI_Sendrecv"), [50_000.0; 2]);
    let ran =
        finishes(case.measured(2, &options).args(&["loses_its_directory"]).env("STATUS", "9"), "No files were written");
    assert_eq!([ran.said("cannot save a snapshot"), ran.said("Parallel Efficiency")], [1, 1]);
}
