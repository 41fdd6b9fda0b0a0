//! The figures on file I/O, through POSIX and through MPI-IO.

use popmeter_metrics::{Metric, TimeClass};
use popmeter_pop::{IoTotals, Selection};

use crate::assert_same;
use crate::generated::GeneratedProfile;

fn with_mpi_io() -> GeneratedProfile {
    GeneratedProfile::own(&[1, 1])
        .computing("main", &[6.0, 6.0])
        .add("main/MPI_File_write_all", "time mpi mpi_io", &[1.0, 1.0])
        .add("main/MPI_File_write_all", "mpi_file_cwbytes", &[300.0, 300.0])
        .add("main/MPI_File_write_all", "mpi_file_ops", &[2.0, 2.0])
}

#[test]
fn both_kinds_add_up_and_the_slowest_thread_sets_the_bandwidth() {
    let run = with_mpi_io()
        .add("main/load/read", "time io_time", &[4.0, 0.0])
        .add("main/load/read", Metric::IoBytesRead.name(), &[400.0, 0.0])
        .add("main/load/read", Metric::IoOperations.name(), &[7.0, 0.0]);
    let report = run.report();
    assert_same([report.io.efficiency, report.io.bandwidth, report.time.get(TimeClass::Io)], [12.0 / 18.0, 200.0, 4.0]);
    assert_eq!(report.io.posix, Some(IoTotals { time: 4.0, operations: 7, bytes_read: 400, bytes_written: 0 }));
    assert_eq!(report.io.mpi, IoTotals { time: 2.0, operations: 4, bytes_read: 0, bytes_written: 600 });
    let paths = Vec::from_iter(report.io.call_paths.iter().map(|call| call.path.join("/")));
    assert_eq!(paths, ["main/load/read", "main/MPI_File_write_all"]);
    let load = run.analyse(&Selection { focus: vec!["load".into()], whole: false }.into()).io;
    assert_eq!((load.bandwidth, load.mpi), (Some(100.0), IoTotals::default()));
}

#[test]
fn without_posix_calls_there_is_no_efficiency() {
    let report = with_mpi_io().report();
    assert_eq!((report.io.efficiency, report.io.posix, report.time.get(TimeClass::Io)), (None, None, None));
    assert_eq!(report.io.bandwidth, Some(600.0));
}
