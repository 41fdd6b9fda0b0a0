//! GPUs on a fake clock: from the kernels and copies that a runtime reports, through the reduction, to the report.

use popmeter_devices::{Activity, DeviceLog, HostTimeline};
use popmeter_pop::{Gpu, Report};
use popmeter_recording::{DeviceIdentity, DeviceWork, HostState, WorkKind};

use super::*;

static LAUNCH: Operation = Operation { name: "cudaLaunchKernel", class: CallClass::CudaLaunch };
static SYNCHRONISE: Operation = Operation { name: "cudaDeviceSynchronize", class: CallClass::CudaSync };
/// When the window opens on the fake clock.
const OPENED: u64 = 1000 * SECOND;
const KERNEL: bool = true;
const COPY: bool = false;

/// A rank that computes, calls MPI and waits for the device for so many seconds, in that order. Each item of `work` has the
/// device, whether it is a kernel, and the nanoseconds of its start and its end.
fn rank(
    host: u32,
    [useful, mpi, waiting]: [u64; 3],
    work: impl IntoIterator<Item = (usize, bool, u64, u64)>,
) -> ProcessInput {
    let main = Frame::Code(Address { module: 0, offset: 1, function: 0 });
    let frames = [
        (0, Frame::Root),
        (0, main),
        (1, Frame::Call(&LAUNCH)),
        (1, Frame::Call(&SEND)),
        (1, Frame::Call(&SYNCHRONISE)),
    ];
    let mut timeline = HostTimeline::new();
    for (second, node, is_inside) in [(0, 2, false), (useful, 3, true), (useful + mpi, 4, true)] {
        timeline.push(OPENED + second * SECOND, HostState { node, is_inside });
    }
    let mut log = DeviceLog::new(OPENED);
    for (stream, (device, is_kernel, start, end)) in work.into_iter().enumerate() {
        let work =
            DeviceWork { launch: 2, kind: if is_kernel { log.kernel(b"saxpy") } else { WorkKind::DeviceToHost } };
        log.add(Activity {
            device: (Paradigm::Cuda, device),
            stream,
            start: OPENED + start,
            end: OPENED + end,
            work,
            bytes: 0,
        });
        if log.is_full() {
            log.settle_older_half(|horizon| timeline.take_before(horizon));
        }
    }
    let call = |node, seconds| CallTotals { node, nanos: seconds * SECOND, counts: [0; Count::COUNT] };
    let master = ThreadRecording {
        calls: vec![call(3, mpi), call(4, waiting)],
        computation: vec![Computation { from: 2, to: 3, nanos: useful * SECOND }],
        ..ThreadRecording::default()
    };
    let identify =
        |(_, device): (_, usize)| DeviceIdentity { key: device.to_string(), name: "Model".into(), is_cpu: false };
    let recording = Recording {
        gpu: log.finish(OPENED + master.nanos(), &timeline, frames.len(), identify),
        nodes: frames.map(|(parent, frame)| Node { parent, frame }).into(),
        modules: vec![Module::default()],
        threads: vec![master],
        ..Recording::default()
    };
    let measurement = Ok(ProcessMeasurement { recording, ..ProcessMeasurement::default() });
    ProcessInput { host: format!("node{host}"), program: "app".into(), measurement, notes: vec![] }
}

fn in_seconds<const N: usize>(work: [(usize, bool, u64, u64); N]) -> [(usize, bool, u64, u64); N] {
    work.map(|(device, is_kernel, start, end)| (device, is_kernel, start * SECOND, end * SECOND))
}

/// Requires the number of devices, and Device Parallel Efficiency, Load Balance, Communication and Orchestration.
#[track_caller]
fn assert_figures(report: &Report, devices: usize, expected: [f64; 4]) {
    let Gpu { model, devices: counted, .. } = report.gpu.clone().unwrap();
    let actual = [model.parallel, model.load_balance, model.communication, model.orchestration].map(Option::unwrap);
    assert!(actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-9), "{actual:?}");
    assert_eq!(counted, Some(devices));
}

fn two_devices() -> SimulatedRun {
    run(2, 0, |number| match number {
        0 => rank(0, [3, 1, 6], in_seconds([(0, KERNEL, 0, 4), (0, KERNEL, 3, 6), (0, COPY, 5, 7)])),
        _ => rank(0, [2, 3, 5], in_seconds([(1, KERNEL, 1, 5), (1, COPY, 5, 9)])),
    })
}

#[test]
fn two_devices_with_overlapping_streams() {
    let run = two_devices();
    let report = &run.finished().report;
    assert_figures(report, 2, [0.5, 5.0 / 6.0, 0.75, 0.8]);
    let gpu = report.gpu.as_ref().unwrap();
    assert_eq!(
        (gpu.model.pop_orchestration, gpu.offload, gpu.computation, gpu.error),
        (Some(0.6), Some(0.3125), 11.0, None)
    );
    assert_eq!((report.multiplicative.parallel, report.multiplicative.mpi_parallel), (Some(0.25), Some(0.8)));
    assert_eq!(report.advice.budget.iter().map(|entry| entry.time).sum::<f64>(), 20.0);
    assert_eq!(&popmeter_pop::report(run.file(), &Selection::default()).unwrap(), report);
}

#[test]
fn a_focus_has_what_the_devices_do_while_the_host_is_in_it() {
    let run = two_devices();
    // The ranks wait from 4 and from 5 on. The devices then have kernels for 2 and 0 s, and are busy for 3 and 4 s.
    let selection = Selection { focus: vec!["cudaDeviceSynchronize".into()], whole: false };
    assert_figures(&popmeter_pop::report(run.file(), &selection).unwrap(), 2, [1.0 / 6.0, 0.5, 0.5, 4.0 / 6.0]);
    let idle = [
        (0, "main/cudaDeviceSynchronize", 3.0),
        (1, "main/[unsampled computation]", 1.0),
        (1, "main/cudaDeviceSynchronize", 1.0),
    ];
    assert_eq!(run.values("idle_gpus").1, idle.map(|(rank, path, seconds)| ((rank, path.to_owned()), seconds)).into());
}

#[test]
fn ranks_on_one_device_give_the_union_of_their_work() {
    let shared = |second| {
        let of = |number| if number == 0 { [(0, KERNEL, 0, 4), (0, COPY, 4, 6)] } else { [second, (0, COPY, 9, 9)] };
        run(2, 0, |number| rank(0, [1, 0, 9], in_seconds(of(number))))
    };
    assert_figures(&shared((0, KERNEL, 5, 9)).finished().report, 1, [0.8, 1.0, 8.0 / 9.0, 0.9]);
    assert_figures(&shared((0, KERNEL, 2, 7)).finished().report, 1, [0.7, 1.0, 1.0, 0.7]);
}

/// Each rank computes while the other has a kernel, so the device is idle only in the last two seconds.
#[test]
fn a_shared_device_is_idle_only_where_no_rank_has_work_on_it() {
    let run = run(2, 0, |number| match number {
        0 => rank(0, [8, 2, 0], in_seconds([(0, KERNEL, 0, 4)])),
        _ => rank(0, [8, 2, 0], in_seconds([(0, KERNEL, 4, 8)])),
    });
    assert_eq!(run.values("idle_gpus").1, [0, 1].map(|rank| ((rank, "main/MPI_Send".to_owned()), 1.0)).into());
}

#[test]
fn one_rank_with_two_devices_has_their_balance() {
    let with = |second| run(1, 0, |_| rank(0, [1, 0, 9], in_seconds([(0, KERNEL, 0, 8), (1, KERNEL, 0, second)])));
    assert_figures(&with(8).finished().report, 2, [0.8, 1.0, 1.0, 0.8]);
    assert_figures(&with(4).finished().report, 2, [0.6, 0.75, 1.0, 0.8]);
}

/// The ranks lie on three hosts in turn. On each, pairs of ranks share a device, and a fifth rank has none.
#[test]
fn devices_are_told_apart_by_host_in_any_order_of_ranks() {
    for seed in 0..5 {
        let run = run(15, seed, |number| {
            let (local, start) = (number as usize / 3, u64::from(number / 6 % 2));
            rank(
                number % 3,
                [1, 0, 9],
                in_seconds([(local % 2, KERNEL, start, start + 5)]).into_iter().filter(|_| local < 4),
            )
        });
        assert_figures(&run.finished().report, 6, [0.6, 1.0, 1.0, 0.6]);
    }
}

/// In each of 100,000 steps, one rank has the first 40%, and the other from 30% to 60%.
#[test]
fn a_long_run_on_a_shared_device_is_an_estimate_with_its_error() {
    const TENTH: u64 = 10_000;
    let run = run(2, 0, |number| {
        let [start, end] = [[0, 4], [3, 6]][number as usize];
        rank(0, [1, 0, 9], (0..100_000).map(|step| (0, KERNEL, (10 * step + start) * TENTH, (10 * step + end) * TENTH)))
    });
    let gpu = run.finished().report.gpu.clone().unwrap();
    let error = gpu.error.unwrap();
    assert!(error > 0.0 && error < 0.005 && (gpu.model.parallel.unwrap() - 0.6).abs() < 3.0 * error, "{gpu:?}");
    assert_eq!(run.finished().report.tree.gpu[0].error, Some(error));
}
