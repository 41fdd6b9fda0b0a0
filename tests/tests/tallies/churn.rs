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

/// `SOAK_SECONDS` makes it longer.
#[test]
fn threads_and_communicators_that_come_and_go_leave_no_memory_descriptor_or_timer() {
    let seconds: u32 = std::env::var("SOAK_SECONDS").map_or(2, |seconds| seconds.parse().unwrap());
    let mut case = Case::new(Mpi::OpenMpi);
    case.timeout_seconds += seconds;
    case.build("soak.c", &["-fopenmp", "-pthread"]);
    let options = ["--memory=1M", "--spill=.", "--counters=page-faults", "--replay-time=1s", "./app"];
    let job = case.measured(2, &options).args(&[seconds.to_string()]).env("OMP_WAIT_POLICY", "passive");
    let printed = job.run().stdout;
    let numbers = |line: &str| Vec::from_iter(line.split(' ').map(|word| word.parse::<u64>().unwrap()));
    let tenths = Vec::from_iter(printed.lines().map(numbers));
    let ([_, memory, descriptors, timers], [rounds, last_memory, last_descriptors, last_timers]) =
        (tenths[3][..].try_into().unwrap(), tenths[9][..].try_into().unwrap());
    assert_eq!((last_descriptors, last_timers), (descriptors, timers), "{printed}");
    assert!(timers > 0);
    // The index of the spilled log grows until the disk budget is used up. A thread that is not let go takes 100 kB.
    assert!(last_memory < memory + (2 << 20), "{printed}");
    assert_eq!(case.profile().at("visits", "MPI_Comm_dup").iter().sum::<f64>(), 2.0 * rounds as f64);
}
