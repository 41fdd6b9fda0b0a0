//! The model on a fake clock.

use std::collections::BTreeMap;

use popmeter_metrics::Paradigm;
use popmeter_recording::{
    BusyTime, DeviceIdentity, DeviceRecording, DeviceUse, DeviceWork, GpuRecording, HostState, WorkKind,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::log::MAX_UNSETTLED;
use crate::{Activity, DeviceLog, HostTimeline, HostWait};

const MILLI: u64 = 1_000_000;

struct Process {
    log: DeviceLog,
    timeline: HostTimeline,
}

impl Process {
    fn new() -> Self {
        Self { log: DeviceLog::new(1), timeline: HostTimeline::new() }
    }

    /// Reports a kernel of this name, or a copy if the name is empty.
    fn run(&mut self, name: &str, stream: usize, start: u64, end: u64) {
        let kind = if name.is_empty() { WorkKind::HostToDevice } else { self.log.kernel(name.as_bytes()) };
        let work = DeviceWork { launch: 1, kind };
        self.log.add(Activity { device: (Paradigm::Cuda, 0), stream, start, end, work, bytes: 0 });
        if self.log.is_full() {
            self.log.settle_older_half(|horizon| self.timeline.take_before(horizon));
        }
        assert!(self.log.activities.len() < MAX_UNSETTLED);
    }

    fn finish(self) -> GpuRecording {
        self.log.finish(u64::MAX, &self.timeline, 100, |_| DeviceIdentity::default())
    }
}

fn inside(node: u32) -> HostState {
    HostState { node, is_inside: true }
}

fn busy(device: &DeviceRecording) -> [u64; 2] {
    let sum = |of: fn(&BusyTime) -> u64| device.busy.iter().map(|(_, time)| of(time)).sum();
    [sum(|time| time.kernels), sum(|time| time.transfers)]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..Config::default() })]

    #[test]
    fn busy_time_is_what_a_look_at_each_nanosecond_gives(
        work in prop::collection::vec((1..200u64, 1..40u64, 0..3usize), 1..30),
        changes in prop::collection::btree_map(0..240u64, 0..4u32, 1..20),
    ) {
        let mut process = Process::new();
        changes.iter().for_each(|(&time, &node)| process.timeline.push(time, inside(node)));
        for (stream, &(start, length, kind)) in work.iter().enumerate() {
            process.run(["saxpy", "", "ncclDevKernel_AllReduce"][kind], stream, start, start + length);
        }
        let mut expected = BTreeMap::<HostState, BusyTime>::new();
        for time in 0..240 {
            let running = work.iter().filter(|&&(start, length, _)| (start..start + length).contains(&time));
            if let Some(kind) = running.map(|&(.., kind)| kind).min() {
                let (_, &node) = changes.range(..=time).next_back().or(changes.first_key_value()).unwrap();
                expected.entry(inside(node)).or_default().add(if kind == 0 { DeviceUse::Kernel } else { DeviceUse::Transfer }, 1);
            }
        }
        prop_assert_eq!(&process.finish().devices[0].busy, &Vec::from_iter(expected));
    }
}

/// In each step of 100 ns, two kernels cover 10 to 60, a copy ends at 80, and the host waits from 30 on.
#[test]
fn a_long_run_whose_records_come_in_reversed_batches_is_exact() {
    const STEPS: u64 = 200_000;
    let mut process = Process::new();
    for batch in Vec::from_iter(0..STEPS).chunks(2000) {
        for step in batch {
            process.timeline.push(step * 100, inside(1));
            process.timeline.push(step * 100 + 30, inside(2));
        }
        for step in batch.iter().rev() {
            for (name, stream, start, end) in [("", 2, 50, 80), ("a", 0, 10, 40), ("b", 1, 20, 60)] {
                process.run(name, stream, step * 100 + start, step * 100 + end);
            }
        }
    }
    let gpu = process.finish();
    let time = |kernels, transfers| BusyTime { kernels: kernels * STEPS, transfers: transfers * STEPS };
    assert_eq!(gpu.devices[0].busy, [(inside(1), time(20, 0)), (inside(2), time(30, 20))]);
    let sums = gpu.devices[0].work.iter().map(|(_, totals)| (totals.count, totals.nanos / STEPS));
    assert_eq!(Vec::from_iter(sums), [(STEPS, 30), (STEPS, 40), (STEPS, 30)]);
    assert_eq!((gpu.late_nanos, gpu.lost, gpu.is_sampled_by_path), (0, 0, false));
}

#[test]
fn work_that_is_too_late_or_has_no_times_is_counted_as_such() {
    let mut process = Process::new();
    (0..MAX_UNSETTLED as u64).for_each(|step| process.run("a", 0, 1000 + 10 * step, 1005 + 10 * step));
    process.run("late", 1, 100, 400);
    process.run("unfinished", 1, 0, 0);
    process.run("unfinished", 1, 500, 0);
    let gpu = process.finish();
    assert_eq!((busy(&gpu.devices[0]), gpu.late_nanos, gpu.lost), ([5 * MAX_UNSETTLED as u64, 0], 300, 2));
}

#[test]
fn unreported_work_may_last_from_its_earliest_launch_to_the_end() {
    let mut log = DeviceLog::new(100);
    [700, 400, 900].into_iter().for_each(|time| log.note_unreported_since(time));
    assert_eq!(log.finish(1000, &HostTimeline::new(), 1, |_| DeviceIdentity::default()).unreported_nanos, 600);
}

#[test]
fn a_wait_is_for_the_stream_that_has_ended_last() {
    let mut process = Process::new();
    for (name, stream, start, end) in [("first", 0, 1, 5), ("", 0, 5, 6), ("second", 0, 6, 9), ("beside", 1, 1, 8)] {
        process.run(name, stream, start * MILLI, end * MILLI);
    }
    process.run("goes_on", 2, MILLI, 20 * MILLI);
    process.log.add_wait(HostWait { location_id: 0, node: 7, start: 3 * MILLI, end: 10 * MILLI });
    process.log.add_wait(HostWait { location_id: 0, node: 8, start: 11 * MILLI, end: 12 * MILLI });
    let gpu = process.finish();
    let waits = gpu.waits.iter().map(|wait| (wait.node, &*gpu.kernels[wait.kernel as usize], wait.nanos / MILLI));
    assert_eq!(Vec::from_iter(waits), [(7, "first", 2), (7, "second", 3)]);
}

#[test]
fn a_timeline_that_outgrows_its_memory_keeps_the_shares_of_its_states() {
    const STEPS: u64 = 1_000_000;
    let mut process = Process::new();
    for step in 0..STEPS {
        process.timeline.push(1 + step * 100, inside(1));
        process.timeline.push(1 + step * 100 + 25, inside(2));
    }
    process.run("a", 0, 1, 1 + STEPS * 100);
    let gpu = process.finish();
    assert_eq!((busy(&gpu.devices[0]), gpu.is_sampled_by_path), ([STEPS * 100, 0], true));
    assert!(gpu.devices[0].busy[0].1.kernels.abs_diff(STEPS * 25) < STEPS, "{:?}", gpu.devices[0].busy);
}

#[test]
fn endless_kernel_names_and_waits_take_bounded_memory_and_keep_the_totals() {
    let mut process = Process::new();
    for step in 1..=200_000 {
        process.run(&format!("generated_{step}"), 0, 10 * step, 10 * step + 3);
        process.log.add_wait(HostWait { location_id: 0, node: 1, start: MILLI * step, end: MILLI * step + 5 });
    }
    assert!(process.log.waits.len() <= MAX_UNSETTLED);
    let gpu = process.finish();
    assert!(gpu.kernels.len() < 30_000 && gpu.devices[0].work.len() == gpu.kernels.len());
    assert_eq!(gpu.devices[0].work.iter().map(|(_, totals)| totals.nanos).sum::<u64>(), 600_000);
}
