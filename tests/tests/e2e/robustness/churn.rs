//! Checks that popmeter's memory, descriptors and timers do not grow while a program makes and frees objects and
//! threads without end.

use popmeter_tests::{Case, MpiFamily};

/// This runs on Open MPI, whose handles are heap addresses and so can be new each time. MPICH reuses handles from a
/// pool.
#[test]
fn memory_does_not_grow_with_the_objects_that_have_gone() {
    let case = Case::new(MpiFamily::OpenMpi);
    case.build("robustness/churn.c", &[]);
    // The log takes its buffers in steps of 64 KiB, and the bound below must be well above one such step.
    let rounds = 24_000;
    for (kind, call) in [
        ("communicators", "MPI_Comm_free"),
        ("windows", "MPI_Win_fence"),
        ("datatypes", "MPI_Bcast"),
        ("requests", "MPI_Rget"),
        ("file_requests", "MPI_File_iread_at"),
    ] {
        // The event log spills to disk and sampling is off, so neither can account for growth.
        let options = ["--memory=64K", "--spill=.", "--sample=off", "./app", kind, &rounds.to_string()];
        let growth: i64 = case.measured(1, &options).run().stdout.trim().parse().unwrap();
        // A table entry that was left behind would take over 60 bytes for each round.
        assert!(growth < 8 * rounds, "{kind} have added {growth} bytes");
        let profile = case.profile();
        assert_eq!(profile.at("visits", call), [1.5 * rounds as f64]);
        profile.assert_all_matched();
    }
}

/// A line that `soak.c` prints after each tenth of its run.
struct SoakProgress {
    rounds: u64,
    memory_bytes: u64,
    descriptors: u64,
    timers: u64,
}

impl SoakProgress {
    fn parse(line: &str) -> Self {
        let numbers: Vec<u64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        let [rounds, memory_bytes, descriptors, timers] = numbers.try_into().unwrap();
        Self { rounds, memory_bytes, descriptors, timers }
    }
}

/// The run takes 2 s, or as many as `SOAK_SECONDS` says.
#[test]
fn threads_and_communicators_that_come_and_go_leave_no_memory_descriptor_or_timer() {
    let seconds: u32 = std::env::var("SOAK_SECONDS").map_or(2, |seconds| seconds.parse().unwrap());
    let mut case = Case::new(MpiFamily::OpenMpi);
    case.timeout_seconds += seconds;
    case.build("robustness/soak.c", &["-fopenmp", "-pthread"]);
    let options = ["--memory=1M", "--spill=.", "--counters=page-faults", "--replay-time=1s", "./app"];
    let job = case.measured(2, &options).args(&[seconds.to_string()]).env("OMP_WAIT_POLICY", "passive");
    let printed = job.run().stdout;
    let tenths: Vec<_> = printed.lines().map(SoakProgress::parse).collect();
    // By the fourth tenth of the run, all pools and tables have reached their size.
    let (early, last) = (&tenths[3], &tenths[9]);
    assert_eq!((last.descriptors, last.timers), (early.descriptors, early.timers), "{printed}");
    assert!(early.timers > 0);
    // 2 MiB leave room for the index of the spilled log, which grows until the disk budget is used up. Each thread
    // whose state was not released would add 100 kB.
    assert!(last.memory_bytes < early.memory_bytes + (2 << 20), "{printed}");
    assert_eq!(case.profile().at("visits", "MPI_Comm_dup").iter().sum::<f64>(), 2.0 * last.rounds as f64);
}
