//! The replay's benchmark, which `scripts/bench` runs. It replays made-up runs on simulated ranks, all on this thread.
//!
//! Each workload is run at two lengths. A line of output has its name, the nanoseconds per event, and the peak memory
//! in bytes per rank.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/simulated/harness.rs"]
mod harness;
#[path = "../tests/simulated/workloads.rs"]
mod workloads;

use std::time::Instant;

use harness::{ReplayOptions, run};
use popmeter_replay::Tuning;
use workloads::Workload;

fn main() {
    let cases: [(&str, Workload, u32, u64); 4] = [
        ("stream", workloads::stream, 2, 100_000),
        ("ping_pong", workloads::ping_pong, 2, 50_000),
        ("halo", workloads::halo, 4, 8_000),
        ("halo_64_ranks", workloads::halo, 64, 800),
    ];
    let options = ReplayOptions { tuning: Tuning { spare_memory: 0, ..Tuning::default() }, ..ReplayOptions::default() };
    for (name, workload, size, steps) in cases {
        for steps in [steps, 10 * steps] {
            let ranks = workloads::ranks(workload, size, steps);
            let mut events = 0;
            let start = Instant::now();
            let bytes = allocation_counter::measure(|| events = run(ranks, options)[0].summary.events).bytes_max;
            println!("{name} {:.1} {}", start.elapsed().as_nanos() as f64 / events as f64, bytes / u64::from(size));
        }
    }
}
