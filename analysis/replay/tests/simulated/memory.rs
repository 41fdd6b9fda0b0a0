//! The replay streams its input, so its memory must not grow with the length of the run.

use popmeter_replay::{QualityCounts, Tuning};

use crate::agreement::BOTH_WAYS;
use crate::harness::{ReplayOptions, run};
use crate::workloads::{self, Workload};

fn peak_bytes(workload: Workload, steps: u64, hosted_ranks: u32) -> u64 {
    let ranks = workloads::ranks(workload, 2, steps);
    let tuning = Tuning { spare_memory: 0, hosted_ranks, ..Tuning::default() };
    let check = || {
        let summary = &run(ranks, ReplayOptions { tuning, ..ReplayOptions::default() })[0].summary;
        assert_eq!((summary.quality, &summary.sample, &summary.no_path), (QualityCounts::default(), &None, &None));
        assert!(summary.events >= 2 * steps);
    };
    allocation_counter::measure(check).bytes_max
}

#[test]
fn ten_times_the_calls_take_no_more_memory() {
    for (workload, steps) in
        [(workloads::stream as Workload, 20_000), (workloads::ping_pong, 10_000), (workloads::halo, 4_000)]
    {
        for hosted_ranks in BOTH_WAYS {
            let [short, long] = [steps, 10 * steps].map(|steps| peak_bytes(workload, steps, hosted_ranks));
            assert!(long < short + short / 20, "{short} bytes grew to {long}");
        }
    }
}
