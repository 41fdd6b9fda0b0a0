//! The budget, and the patterns that POP's efficiencies do not show: a serial phase, and losses in useful time and I/O.

use popmeter_metrics::Metric;
use popmeter_pop::convention::{SLICES_HEADER, SLICES_MEMBER, attribute};
use popmeter_pop::{Analysis, BudgetItem, IssuePattern, Period, Report};

use crate::advice::{needs, paths, patterns, region};
use crate::assert_same;
use crate::focus::focus;
use crate::generated::GeneratedProfile;

#[track_caller]
fn assert_budget<const N: usize>(report: &Report, expected: [(BudgetItem, f64); N]) {
    let budget = &report.advice.budget;
    assert_eq!(Vec::from_iter(budget.iter().map(|entry| entry.name)), expected.map(|(item, _)| item));
    assert_same(std::array::from_fn(|index| budget[index].time), expected.map(|(_, time)| time));
}

#[test]
fn a_worker_is_charged_to_what_its_master_does_while_it_is_idle() {
    let serial = |run: GeneratedProfile, path, metrics, time| {
        run.add(path, metrics, &[time, 0.0]).add(path, "time omp_idle_threads", &[0.0, time])
    };
    let run = serial(region([9.0, 4.0], [0.0, 5.0]), "main/set_up", "time comp", 4.0);
    let run = serial(serial(run, "main/write", "time io_time", 3.0), "main/MPI_Send", "time mpi", 1.0);
    use BudgetItem::{Communication, Io, SerialCode, ThreadImbalance, WaitingForIo, Work};
    assert_budget(
        &run.report(),
        [(Work, 17.0), (ThreadImbalance, 5.0), (SerialCode, 4.0), (WaitingForIo, 3.0), (Io, 3.0), (Communication, 2.0)],
    );
}

#[test]
fn ranks_that_wait_for_one_that_writes_are_not_out_of_balance() {
    let run = GeneratedProfile::own(&[1; 3]).computing("main", &[6.0; 3]).add(
        "main/save/write",
        "time io_time",
        &[4.0, 0.0, 0.0],
    );
    let report = run.in_mpi("main/MPI_Barrier", &[0.0, 4.0, 4.0]).ideal("main", &[10.0; 3]).report();
    assert_budget(&report, [(BudgetItem::Work, 18.0), (BudgetItem::WaitingForIo, 8.0), (BudgetItem::Io, 4.0)]);
    let finding = &report.advice.findings[0];
    assert_eq!((patterns(&report), &finding.ranks[..]), (vec![IssuePattern::IoBound], &[0][..]));
    assert_same([finding.saving], [4.0]);
}

/// Two ranks that solve for 7 s, after which rank 0 spends 3 s in `last`. The run has ten time slices.
fn with_a_tail(last: &str) -> GeneratedProfile {
    let run = GeneratedProfile::own(&[1, 1]).sampled("main/solve", &[7.0; 2]).sampled(last, &[3.0, 0.0]);
    let mut run = run.in_mpi("main/MPI_Barrier", &[0.0, 3.0]).attribute(attribute::SLICE_NANOS, "1000000000");
    let lines = (0..10).map(|slice| match slice {
        ..7 => format!("{slice},useful,1000000000,1000000000\n"),
        _ => format!("{slice},useful,1000000000,0\n{slice},mpi,0,1000000000\n"),
    });
    run.members.push((SLICES_MEMBER, SLICES_HEADER.to_owned() + &String::from_iter(lines)));
    run
}

#[test]
fn a_function_that_one_rank_runs_alone_is_a_serial_phase_and_more_of_the_same_is_imbalance() {
    for (last, pattern) in [("main/post", IssuePattern::SerialPhase), ("main/solve", IssuePattern::LoadImbalance)] {
        let report = with_a_tail(last).report();
        let finding = &report.advice.findings[0];
        assert_eq!(
            (patterns(&report), paths(finding), &finding.ranks[..]),
            (vec![pattern], vec![last.to_owned()], &[0][..])
        );
        assert_eq!((finding.saving, finding.when), (Some(1.5), Some(Period { from: 7.0, to: 10.0 })));
        assert!(!report.advice.overview[0].flagged, "ProPE's overview would let this run pass");
    }
}

/// One rank that computes for 9.9 s and frees memory for 0.1 s, with these counts of the operating system.
fn with_faults(kernel: f64, faults: f64, peak_memory: f64) -> GeneratedProfile {
    let run = GeneratedProfile::own(&[1]).sampled("main/step", &[9.9]).sampled("main/step/free in libc.so.6", &[0.1]);
    let counts = [
        (Metric::CpuTime, 10.0),
        (Metric::KernelTime, kernel),
        (Metric::PageFaults, faults),
        (Metric::PeakMemory, peak_memory),
    ];
    counts.into_iter().fold(run, |run, (metric, value)| run.add("", metric.name(), &[value]))
}

#[test]
fn kernel_time_is_memory_management_only_if_pages_are_touched_again_and_again() {
    let again = with_faults(3.1, 2e6, 4096e3).report();
    assert_budget(&again, [(BudgetItem::Work, 6.9), (BudgetItem::MemoryManagement, 3.1)]);
    let finding = &again.advice.findings[0];
    assert_eq!(
        (patterns(&again), paths(finding)),
        (vec![IssuePattern::MemoryManagement], vec!["main/step".to_owned()])
    );
    assert!(finding.evidence.contains("1,999,000 page faults") && finding.cure.contains("MALLOC_TRIM_THRESHOLD_"));
    assert!(again.advice.budget.iter().all(|entry| entry.error > Some(0.0)));

    assert_eq!(patterns(&with_faults(3.1, 2e6, 2e6 * 4096.0).report()), [IssuePattern::KernelTime]);
    assert_eq!(with_faults(0.3, 2e6, 4096e3).report().advice.healthy, Some(true));
}

#[test]
fn kernel_time_that_mpi_may_have_caused_is_no_loss_of_its_own_and_a_focus_has_none() {
    let in_mpi = with_faults(3.0, 0.0, 1e6).in_mpi("main/MPI_Recv", &[3.0]).report();
    assert_eq!(patterns(&in_mpi), [IssuePattern::Communication]);
    let part = with_faults(3.1, 2e6, 4096e3).analyse(&focus(&["step"], &[]));
    assert_eq!(
        (patterns(&part), needs(&part, "Page faults and time in the kernel")),
        (vec![], "a report on the whole run")
    );
}

#[test]
fn formatting_is_found_in_each_language_under_the_function_that_asks_for_it() {
    for formatter in [
        "_gfortran_transfer_real_write in libgfortran.so.5/__printf_fp_l in libc.so.6",
        "std::ostream::operator<</std::ostream::_M_insert<double> in libstdc++.so.6/malloc in libc.so.6",
        "__snprintf_chk in libc.so.6",
    ] {
        let run = GeneratedProfile::own(&[1])
            .sampled("main/step", &[4.0])
            .sampled(&format!("main/visit/{formatter}"), &[6.0]);
        let report = run.report();
        assert_budget(&report, [(BudgetItem::Work, 4.0), (BudgetItem::FormattedIo, 6.0)]);
        assert_eq!(
            (patterns(&report), paths(&report.advice.findings[0])),
            (vec![IssuePattern::FormattedIo], vec!["main/visit".into()])
        );
        let hottest = &report.hot_functions.unwrap()[0];
        assert_eq!((&*hottest.function, hottest.path.len(), hottest.time), ("visit", 3, 6.0));
    }
    let unnamed = "main/visit/libgfortran.so.5+0x26a940 in libgfortran.so.5";
    let run = GeneratedProfile::own(&[1])
        .sampled(unnamed, &[2.0])
        .sampled(&format!("{unnamed}/snprintf in libc.so.6"), &[4.0]);
    assert_budget(&run.report(), [(BudgetItem::Work, 0.0), (BudgetItem::FormattedIo, 6.0)]);
}

#[test]
fn binary_output_is_no_formatting_even_if_another_function_writes_text() {
    let transfer = "_gfortran_transfer_real_write in libgfortran.so.5";
    for binary in [transfer, "std::ostream::write in libstdc++.so.6", "my_printf_table"] {
        let run = GeneratedProfile::own(&[1])
            .sampled(&format!("main/dump/{binary}"), &[9.9])
            .sampled(&format!("main/log/{transfer}/snprintf in libc.so.6"), &[0.1]);
        assert_budget(&run.report(), [(BudgetItem::Work, 9.9), (BudgetItem::FormattedIo, 0.1)]);
    }
}

#[test]
fn a_library_is_a_focus_and_its_inner_functions_are_no_phases() {
    let run = GeneratedProfile::own(&[1]).sampled("main", &[1.0]);
    let run = run.sampled("main/dgemm_ in libopenblas.so.0/kernel in libopenblas.so.0", &[3.0]);
    assert_same([run.analyse(&focus(&["[libopenblas]"], &[])).runtime], [3.0]);
    let phases = run.analyse(&Analysis { by_region: true, ..Analysis::default() }).by_region.unwrap();
    assert_eq!(Vec::from_iter(phases.iter().map(|phase| phase.path.join("/"))), ["main", "main/dgemm_"]);
}

#[test]
fn a_pruned_profile_is_not_said_to_be_free_of_hidden_losses() {
    let report = GeneratedProfile::own(&[1]).sampled("main", &[1.0]).attribute(attribute::PRUNED, "true").report();
    assert!(needs(&report, "Allocation and formatting of text").ends_with("before it was pruned"));
}

#[test]
fn a_focus_with_all_samples_has_no_sampling_noise() {
    let with_rest = |rest: f64| {
        let run = GeneratedProfile::own(&[1, 1]).sampled("main/solve", &[0.4, 0.6]);
        let run = run.in_mpi("main/solve/MPI_Barrier", &[0.2, 0.0]).sampled("main/rest", &[rest; 2]);
        patterns(&run.analyse(&focus(&["solve"], &[])))
    };
    assert_eq!([with_rest(0.0), with_rest(10.0)], [vec![IssuePattern::LoadImbalance], vec![]]);
}

#[test]
fn file_calls_are_formatted_or_small_or_neither() {
    let writing = |call: &str, bytes: f64| {
        let path = format!("main/save/{call}");
        let run = GeneratedProfile::own(&[1]).computing("main", &[6.0]).add(&path, "time io_time", &[4.0]);
        run.add(&path, Metric::IoOperations.name(), &[1e5])
            .add(&path, Metric::IoBytesWritten.name(), &[1e5 * bytes])
            .report()
    };
    for (call, bytes, pattern) in [
        ("fprintf", 20.0, IssuePattern::FormattedIo),
        ("write", 200.0, IssuePattern::SmallIo),
        ("write", 4096.0, IssuePattern::IoBound),
    ] {
        let report = writing(call, bytes);
        let finding = &report.advice.findings[0];
        assert_eq!(
            (patterns(&report), finding.saving, &*finding.call_paths[0].function),
            (vec![pattern], Some(4.0), "save")
        );
    }
    assert_eq!(
        writing("write", 200.0).advice.findings[0].evidence,
        "100,000 writes of 200 B on average take 40.0 us each."
    );
}

#[test]
fn ranks_that_all_lacked_a_core_are_all_named() {
    let run = GeneratedProfile::own(&[1, 1]).computing("main", &[30.0; 2]).add("", Metric::CpuTime.name(), &[17.0; 2]);
    let report = run.add("", Metric::CoreWait.name(), &[13.1, 12.9]).report();
    let finding = &report.advice.findings[0];
    assert_eq!(
        (finding.pattern, finding.all_ranks, &finding.ranks[..]),
        (IssuePattern::Interference, true, &[0, 1][..])
    );
    assert!(report.warnings[0].starts_with("Threads of all ranks"));
}
