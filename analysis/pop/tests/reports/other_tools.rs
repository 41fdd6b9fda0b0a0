//! Generated profiles of other tools, for what the real ones in `samples.rs` lack: accelerators, I/O and other
//! runtimes.

use popmeter_cube::{Group, Location};
use popmeter_metrics::TimeClass;
use popmeter_pop::{Layout, Profile, Selection};

use crate::assert_same;
use crate::generated::GeneratedProfile;

#[test]
fn accelerators_are_no_threads_and_their_kernels_are_gpu_computation() {
    let mut run = GeneratedProfile::foreign(&[1, 1]);
    run.anchor.groups.push(Group { node: 0, name: "CUDA Context".into(), rank: 2, kind: "accelerator".into() });
    run.anchor.locations.push(Location { group: 2, name: "CUDA[0:7]".into(), rank: 0, kind: "gpu".into() });
    let run = run
        .add("", "time", &[0.0, 0.0, 30.0])
        .add("main", "time", &[6.0, 2.0, 0.0])
        .add("main/cudaDeviceSynchronize|cuda|wrapper", "time", &[4.0, 8.0, 0.0])
        .add("saxpy|cuda|function", "time", &[0.0, 0.0, 7.0])
        .add("COMPUTE IDLE|cuda|artificial", "time", &[0.0, 0.0, 3.0]);
    let report = run.open().report(&Selection::default()).unwrap();
    let gpu = report.gpu.as_ref().unwrap();
    assert_eq!((report.ranks, report.locations, gpu.streams, gpu.computation), (2, 2, 1, 7.0));
    assert_same([Some(report.runtime), report.standard.parallel, report.other_runtimes], [10.0, 0.4, 12.0]);
    assert!(
        report
            .text(report.usual_model(), Layout::default())
            .to_string()
            .contains("GPU computation time: 7.00 s on 1 stream")
    );
}

#[test]
fn score_p_gives_two_factors_unless_kernels_ran_on_several_streams_of_a_device() {
    let gpu = |on_second_stream| {
        let mut run = GeneratedProfile::foreign(&[1, 1]);
        for (rank, streams) in [(2, 7..9), (3, 7..8)] {
            run.anchor.groups.push(Group { node: 0, name: "CUDA Context".into(), rank, kind: "accelerator".into() });
            let stream =
                |id| Location { group: rank as usize, name: format!("CUDA[0:{id}]"), rank: id, kind: "gpu".into() };
            run.anchor.locations.extend(streams.map(stream));
        }
        run.add("main", "time", &[6.0, 2.0, 0.0, 0.0, 0.0])
            .add("main/cudaDeviceSynchronize|cuda|wrapper", "time", &[4.0, 8.0, 0.0, 0.0, 0.0])
            .add("KERNELS|measurement|artificial/saxpy|cuda|function", "time", &[0.0, 0.0, 4.0, on_second_stream, 8.0])
            .report()
            .gpu
            .unwrap()
    };
    let (single, several) = (gpu(0.0), gpu(1.0));
    assert_same([single.model.parallel, single.model.load_balance, single.model.pop_orchestration], [0.6, 0.75, 0.8]);
    assert_eq!((single.devices, single.model.communication, single.model.orchestration), (Some(2), None, None));
    assert_eq!(
        (several.model.parallel, several.why_not),
        (None, Some("the profile does not tell how streams overlap"))
    );
    assert_same([single.offload, several.offload], [0.4; 2]);
}

#[test]
fn file_calls_are_no_computation_whether_the_file_is_raw_or_remapped() {
    let (write, collective) = ("main/write|io|file io", "main/MPI_File_write_all");
    let raw = GeneratedProfile::foreign(&[1])
        .add("main", "time", &[5.0])
        .add(write, "time", &[3.0])
        .add(write, "io_bytes_written", &[600.0])
        .add(collective, "time", &[2.0])
        .add(collective, "io_bytes_written", &[400.0]);
    let mut remapped = GeneratedProfile::foreign(&[1])
        .add("main", "time execution comp", &[5.0])
        .add(write, "time execution comp io_time", &[3.0])
        .add(write, "io_bytes_written", &[600.0])
        .add(collective, "time execution mpi", &[2.0])
        .add(collective, "io_bytes_written", &[400.0]);
    remapped.anchor.metrics[3].parent = remapped.anchor.metric("comp");
    for run in [raw, remapped] {
        let report = run.open().report(&Selection::default()).unwrap();
        assert_same(
            [Some(report.time.useful()), report.time.get(TimeClass::Io), report.io.efficiency],
            [5.0, 3.0, 0.5],
        );
        assert_eq!((report.io.posix.unwrap().bytes_written, report.io.mpi.bytes_written), (600, 400));
    }
}

#[test]
fn workers_are_idle_outside_regions_and_outside_a_small_team() {
    let profile = GeneratedProfile::foreign(&[3])
        .add("main", "time", &[2.0, 0.0, 0.0])
        .add("main/!$omp parallel @a.c:1", "time", &[3.0, 1.0, 0.0])
        .add("main/!$omp parallel @a.c:1", "omp_management", &[0.5, 0.0, 0.0])
        .add("main/!$omp parallel @a.c:1/!$omp implicit barrier", "time", &[1.0, 3.0, 0.0])
        .open();
    let row = |name, cnode| -> Vec<_> {
        profile.row(profile.anchor().metric(name).unwrap(), cnode).unwrap().unwrap().reals().collect()
    };
    assert_eq!([row("omp_idle_threads", 1), row("omp_limited_parallelism", 2)], [[0.0, 2.0, 2.0], [0.0, 0.0, 4.0]]);
    let time = profile.report(&Selection::default()).unwrap().time;
    assert_same([Some(time.useful()), time.get(TimeClass::OpenMp), time.get(TimeClass::Idle)], [5.5, 4.5, 8.0]);
}

#[test]
fn an_experiment_directory_gives_its_most_telling_profile() {
    let directory = tempfile::tempdir().unwrap();
    for (name, time) in [("profile.cubex", 1.0), ("summary.cubex", 2.0), ("scout.cubex", 3.0), ("trace.cubex", 4.0)] {
        std::fs::write(
            directory.path().join(name),
            GeneratedProfile::foreign(&[1]).add("main", "time", &[time]).bytes(),
        )
        .unwrap();
        assert_eq!(Profile::open(directory.path()).unwrap().report(&Selection::default()).unwrap().runtime, time);
    }
}
