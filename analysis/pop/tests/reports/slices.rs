//! The efficiencies of time slices, and reports on a period that is made of them.

use popmeter_metrics::TimeClass;
use popmeter_pop::convention::{SLICES_HEADER, SLICES_MEMBER, attribute};
use popmeter_pop::{Analysis, Error, IssuePattern, Layout, Model, Period, PeriodBound, View};

use crate::advice::{needs, patterns};
use crate::assert_same;
use crate::generated::GeneratedProfile;

/// Three slices of 2 s, the last half full, on a rank of two threads and a rank of one. Each entry is a slice, a time
/// class, and each thread's time in tenths of seconds.
const SLICES: [(usize, &str, [u64; 3]); 7] = [
    (0, "useful", [20, 10, 20]),
    (0, "openmp", [0, 5, 0]),
    (1, "useful", [5, 0, 20]),
    (1, "mpi", [15, 0, 0]),
    (2, "useful", [5, 5, 5]),
    (2, "mpi", [5, 0, 0]),
    (2, "stopped", [0, 0, 5]),
];

/// A profile whose file of time slices has this text.
fn with_member(text: String) -> GeneratedProfile {
    let mut run = GeneratedProfile::own(&[2, 1]).attribute(attribute::SLICE_NANOS, "2000000000");
    run.members.push((SLICES_MEMBER, text));
    run.computing("main/!$omp parallel @a.c:1", &[3.0, 1.5, 4.5])
}

/// [`SLICES`] as the text of that file.
fn lines() -> String {
    let line = |(slice, class, tenths): (_, _, [u64; 3])| {
        format!("{slice},{class},{}\n", tenths.map(|tenths| (tenths * 100_000_000).to_string()).join(","))
    };
    SLICES_HEADER.to_owned() + &SLICES.map(line).concat()
}

fn period(from: PeriodBound, to: PeriodBound) -> Analysis {
    Analysis { period: Some(Period { from, to }), ..Analysis::default() }
}

#[test]
fn each_slice_has_its_own_efficiencies_and_idle_workers() {
    let report = with_member(lines()).report();
    let [first, second, last] = report.over_time.clone().unwrap()[..] else { panic!("there are three slices") };
    assert_same(
        [first.parallel, first.load_balance, first.time.get(TimeClass::OpenMp), first.time.get(TimeClass::Idle)],
        [5.0 / 6.0, 5.0 / 6.0, 0.5, 0.5],
    );
    assert_same(
        [Some(second.start), second.parallel, second.communication, second.time.get(TimeClass::Idle)],
        [2.0, 2.5 / 6.0, 1.0, 2.0],
    );
    assert_same([Some(last.runtime), last.load_balance, last.communication], [1.0, 1.0, 0.5]);
    assert_eq!(first.time.get(TimeClass::Io), None);
    let text = report.view(View::Tables { over_time: true }, Model::Standard, Layout::default()).to_string();
    assert!(
        text.contains("2.00 s     0.417    0.417  1.000   25.0%  #################MMMMMMMMMM.............\n"),
        "{text}"
    );
}

#[test]
fn a_period_is_the_slices_that_it_reaches_into() {
    let run = with_member(lines());
    let report = run.analyse(&period(PeriodBound::Seconds(2.5), PeriodBound::Share(1.0)));
    assert_eq!((report.period, report.over_time.unwrap().len()), (Some(Period { from: 2.0, to: 5.0 }), 2));
    assert_same(
        [Some(report.runtime), report.standard.parallel, report.standard.load_balance],
        [3.0, 4.0 / 9.0, 4.0 / 7.5],
    );
    assert_same([report.multiplicative.mpi_load_balance], [0.6]);
    assert_eq!((report.additive.serial_region, report.standard.transfer, report.wait_states), (None, None, None));
    assert_eq!(
        (report.advice.findings[0].pattern, &report.advice.findings[0].ranks[..]),
        (IssuePattern::LoadImbalance, &[1][..])
    );
    assert_eq!(
        run.analyse(&period(PeriodBound::Share(0.0), PeriodBound::Share(0.4))).period,
        Some(Period { from: 0.0, to: 2.0 })
    );

    let of_one_rank =
        Analysis { ranks: "1".parse().ok(), ..period(PeriodBound::Seconds(0.0), PeriodBound::Seconds(4.0)) };
    assert_same([run.analyse(&of_one_rank).standard.parallel], [1.0]);
}

#[test]
fn a_period_that_holds_nothing_is_refused() {
    let error = |run: GeneratedProfile, from, to| {
        run.open().analyse(&period(PeriodBound::Seconds(from), PeriodBound::Seconds(to))).unwrap_err()
    };
    assert_eq!(error(with_member(lines()), 5.5, 9.0).to_string(), "nothing of its 5.00 s lies from 5.50 s to 9.00 s");
    assert!(matches!(error(with_member(lines()), 1.5, 1.0), Error::EmptyPeriod { .. }));
    assert!(matches!(error(GeneratedProfile::own(&[1]).computing("main", &[1.0]), 0.0, 1.0), Error::NoSlices));
}

#[test]
fn a_damaged_line_is_named_and_other_line_ends_do_no_harm() {
    assert_eq!(with_member(lines().replace('\n', "\r\n")).report(), with_member(lines()).report());
    for line in ["2,useful,1,2", "1,useful,1,2,3", "64,useful,1,2,3", "2,other,1,2,3", "2,mpi,1,-2,3"] {
        let error = with_member(lines() + line).open().analyse(&Analysis::default()).unwrap_err();
        assert_eq!(error.to_string(), "it is damaged (line 9 of popmeter.slices.csv cannot be read)", "{line}");
    }
}

#[test]
fn a_period_has_findings_of_openmp_and_says_that_it_cannot_see_file_calls_of_mpi() {
    let run = with_member(lines()).add("main/MPI_File_write", "time mpi mpi_io", &[1.0, 0.0, 0.0]);
    let report = run.analyse(&period(PeriodBound::Seconds(0.0), PeriodBound::Seconds(1.0)));
    assert_eq!(patterns(&report), [IssuePattern::SerialCode, IssuePattern::ThreadSynchronisation]);
    assert!(needs(&report, "File I/O through MPI").ends_with("in place of a period"));
}
