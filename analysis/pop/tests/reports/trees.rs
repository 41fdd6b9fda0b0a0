//! The efficiency trees as they are shown: their factor for file I/O, their levels, and the factors that a focus lacks.

use popmeter_pop::{EfficiencyLine, IssuePattern, Model, Report};

use crate::advice::{REGION, patterns, region};
use crate::assert_same;
use crate::focus::focus;
use crate::generated::GeneratedProfile;

/// Each line of a tree, with a dot for each level.
fn lines(report: &Report, model: Model) -> Vec<String> {
    let shown = |line: &EfficiencyLine| {
        let value = line.value.map_or_else(|| line.why_not.unwrap().to_owned(), |value| format!("{value:.2}"));
        format!("{}{} {value}", ".".repeat(line.depth), line.key)
    };
    report.tree.of(model).iter().map(shown).collect()
}

#[test]
fn a_program_without_mpi_loses_to_file_io_and_not_to_serialisation() {
    let run = region([5.0; 2], [0.0; 2]).add("main/write", "time io_time", &[5.0, 0.0]);
    let report = run.add("main/write", "time omp_idle_threads", &[0.0, 5.0]).ideal("main", &[10.0, 0.0]).report();
    assert_eq!(lines(&report, Model::Additive)[..3], ["parallel 0.50", ".io 0.50", ".thread 1.00"]);
    assert_eq!(
        lines(&report, Model::Standard),
        ["parallel 0.50", ".load_balance 1.00", ".communication 1.00", ".io 0.50"]
    );
    assert_eq!(patterns(&report), [IssuePattern::IoBound]);
    assert_same([report.standard.serialisation, report.additive.process_serialisation], [0.5; 2]);
}

#[test]
fn both_kinds_of_io_are_one_factor_and_ranks_of_one_thread_have_no_openmp_level() {
    let run = GeneratedProfile::own(&[1, 1]).computing("main", &[4.0; 2]).add("main/write", "time io_time", &[1.0; 2]);
    let run = run.add("main/MPI_File_write", "time mpi mpi_io", &[2.0; 2]).add(
        "main/MPI_File_open",
        "time mpi mpi_mgmt_file",
        &[1.0; 2],
    );
    let report = run.in_mpi("main/MPI_Send", &[2.0; 2]).ideal("main", &[8.0; 2]).report();
    assert_eq!(
        lines(&report, Model::Multiplicative),
        [
            "parallel 0.40",
            ".mpi_parallel 0.80",
            "..mpi_load_balance 1.00",
            "..mpi_communication 0.80",
            "...mpi_serialisation 1.00",
            "...mpi_transfer 0.80",
            ".io 0.50"
        ]
    );
    assert_same([report.io_apart.time, report.io_apart.communication_time], [8.0, 4.0]);
    assert_same(
        [report.io_apart.multiplicative.model.openmp_parallel, report.multiplicative.openmp_parallel],
        [1.0, 0.8],
    );
}

#[test]
fn a_focus_inside_a_region_shows_the_balance_of_its_threads_and_no_levels() {
    let kernel = format!("{REGION}/kernel");
    let run = GeneratedProfile::own(&[2]).computing(&kernel, &[2.0, 4.0]).ideal(&kernel, &[2.0, 0.0]);
    let report = run.analyse(&focus(&["kernel"], &[]));
    assert_eq!(lines(&report, report.usual_model()), ["parallel 0.75", ".load_balance 0.75", ".communication 1.00"]);
    assert_eq!(lines(&report, Model::Additive)[1], ".thread the focus lies inside a parallel region");
    assert_eq!((report.standard.transfer, report.additive.thread), (None, None));
    assert_eq!((patterns(&report), report.advice.findings[0].saving), (vec![IssuePattern::ThreadImbalance], Some(1.0)));
}

#[test]
fn a_focus_on_mpi_calls_has_no_serialisation_and_no_transfer() {
    let run = GeneratedProfile::own(&[1, 1]).computing("main/step", &[1.0; 2]).in_mpi("main/step/MPI_Send", &[0.01; 2]);
    let run = run.ideal("main/step/MPI_Send", &[3.9; 2]);
    for (name, why) in
        [("MPI_Send", "the focus has no computation"), ("step", "an ideal network moves waiting into the focus")]
    {
        let report = run.analyse(&focus(&[name], &[]));
        assert_eq!(
            lines(&report, Model::Standard)[3..],
            [format!("..serialisation {why}"), format!("..transfer {why}")]
        );
        assert_eq!((report.standard.transfer, report.additive.process_serialisation), (None, None));
    }
}
