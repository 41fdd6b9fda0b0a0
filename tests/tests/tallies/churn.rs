//! Objects that are made and freed without end, each with a handle that none has had before.

use popmeter_tests::{Case, Mpi};

/// Open MPI's handles are addresses on the heap. Those of MPICH come from pools.
#[test]
fn memory_does_not_grow_with_the_objects_that_have_gone() {
    const ROUNDS: i64 = 6000;
    let case = Case::new(Mpi::OpenMpi);
    case.build("churn.c", &[]);
    for (kind, call) in [
        ("communicators", "MPI_Comm_free"),
        ("windows", "MPI_Win_fence"),
        ("datatypes", "MPI_Bcast"),
        ("requests", "MPI_Rget"),
        ("file_requests", "MPI_File_iread_at"),
    ] {
        // The log goes to disk, and no sample adds a call path.
        let options = ["--memory=64K", "--spill=.", "--sample=off", "./app", kind, &ROUNDS.to_string()];
        let growth: i64 = case.measured(1, &options).run().stdout.trim().parse().unwrap();
        // One entry for each object would be over 60 bytes.
        assert!(growth < 8 * ROUNDS, "{kind} have added {growth} bytes");
        let profile = case.profile();
        assert_eq!(profile.at("visits", call), [1.5 * ROUNDS as f64]);
        profile.assert_all_matched();
    }
}
