//! The advice, on profiles whose times and counts are known exactly.

use popmeter_metrics::Metric;
use popmeter_pop::convention::{attribute, counter};
use popmeter_pop::{Analysis, Finding, IssuePattern, Layout, Peaks, Report, View};

use crate::assert_same;
use crate::counters::with_events;
use crate::focus::focus;
use crate::generated::GeneratedProfile;

pub const REGION: &str = "main/!$omp parallel @a.c:1";
pub const BARRIER: &str = "main/!$omp parallel @a.c:1/!$omp implicit barrier";

pub fn patterns(report: &Report) -> Vec<IssuePattern> {
    report.advice.findings.iter().map(|finding| finding.pattern).collect()
}

pub fn paths(finding: &Finding) -> Vec<String> {
    finding.call_paths.iter().map(|loss| loss.path.join("/")).collect()
}

/// What the advice says is needed for a check that it could not make. Empty if it does not list that check.
pub fn needs<'a>(report: &'a Report, check: &str) -> &'a str {
    report.advice.unchecked.iter().find(|unchecked| unchecked.check == check).map_or("", |unchecked| &unchecked.needs)
}

/// Asserts that the report has exactly one finding. `figures` are its value, its threshold and its saving.
#[track_caller]
fn assert_only(report: &Report, pattern: IssuePattern, figures: [f64; 3], path: &str, ranks: &[u32]) {
    assert_eq!((patterns(report), report.advice.healthy), (vec![pattern], Some(false)));
    let finding = &report.advice.findings[0];
    assert_same([finding.value, finding.threshold, finding.saving], figures);
    assert_eq!((paths(finding), &finding.ranks[..]), (vec![path.to_owned()], ranks));
}

/// Two ranks that compute for 4 s and 10 s, and then meet in a barrier.
fn imbalanced() -> GeneratedProfile {
    GeneratedProfile::own(&[1, 1]).computing("main/solve", &[4.0, 10.0]).in_mpi("main/MPI_Barrier", &[6.0, 0.0])
}

fn with_peaks(run: &GeneratedProfile, peaks: Peaks) -> Report {
    run.analyse(&Analysis { peaks, ..Analysis::default() })
}

#[test]
fn a_run_is_healthy_until_one_loss_has_five_percent_and_says_what_was_not_looked_at() {
    let with_mpi = |time: f64| {
        GeneratedProfile::own(&[1, 1]).computing("main", &[10.0 - time; 2]).in_mpi("main/MPI_Send", &[time; 2]).report()
    };
    let report = with_mpi(0.49);
    assert_eq!((patterns(&report), report.advice.healthy), (vec![], Some(true)));
    let text = report.text(report.usual_model(), Layout::default()).to_string();
    assert!(text.contains("this run is healthy. Not looked at: Serialisation and"), "{text}");
    assert!(needs(&report, "IPC and the node level").contains("POPMETER_COUNTERS=auto"));
    let report = with_mpi(0.5);
    assert_only(&report, IssuePattern::Communication, [0.05, 0.05, 0.5], "main/MPI_Send", &[]);
    assert!(!report.advice.overview[0].flagged);
}

#[test]
fn losses_that_pass_propes_thresholds_are_findings_all_the_same() {
    let run = GeneratedProfile::own(&[1, 1]).computing("main", &[7.0, 8.5]).in_mpi("main/MPI_Send", &[3.0, 1.5]);
    let report = run.ideal("main", &[9.2, 9.2]).report();
    assert_eq!(patterns(&report), [IssuePattern::Transfer, IssuePattern::LoadImbalance, IssuePattern::Serialisation]);
    assert_same([0, 1, 2].map(|index| report.advice.findings[index].loss), [0.8, 0.75, 0.7]);
}

#[test]
fn an_incomplete_run_is_not_judged_nor_one_of_microseconds() {
    let short = GeneratedProfile::own(&[1, 1]).computing("main", &[1e-5, 9e-4]);
    for report in [imbalanced().attribute(attribute::INCOMPLETE, "true").report(), short.report()] {
        assert_eq!((patterns(&report), report.advice.healthy), (vec![], None));
    }
}

#[test]
fn load_imbalance_is_uneven_speed_if_the_instructions_are_balanced() {
    assert_only(&imbalanced().report(), IssuePattern::LoadImbalance, [0.7, 0.85, 3.0], "main/solve", &[1]);
    for (instructions, pattern) in
        [([4e9, 10e9], IssuePattern::LoadImbalance), ([9e9, 10e9], IssuePattern::UnevenSpeed)]
    {
        let report = with_events(imbalanced(), "main/solve", &[(counter::INSTRUCTIONS, &instructions)]).report();
        assert_only(&report, pattern, [0.7, 0.85, 3.0], "main/solve", &[1]);
    }
}

#[test]
fn the_ideal_network_splits_communication_and_the_larger_saving_comes_first() {
    let run = || {
        GeneratedProfile::own(&[1, 1])
            .computing("main/sweep", &[4.0, 4.0])
            .add("main/sweep", "delay", &[4.0, 0.0])
            .in_mpi("main/MPI_Recv", &[2.0, 2.0])
            .in_mpi("main/MPI_Alltoall", &[4.0, 4.0])
    };
    let report = run().add("main/MPI_Recv", "mpi_latesender", &[2.0, 2.0]).ideal("main", &[6.0, 6.0]).report();
    let [transfer, serialisation] = &report.advice.findings[..] else { panic!("{:?}", patterns(&report)) };
    assert_eq!(patterns(&report), [IssuePattern::Transfer, IssuePattern::Serialisation]);
    assert_same(
        [transfer.value, transfer.saving, serialisation.value, serialisation.saving],
        [0.6, 4.0, 4.0 / 6.0, 2.0],
    );
    assert_eq!([paths(transfer), paths(serialisation)], [["main/MPI_Alltoall"], ["main/sweep"]]);
    assert_eq!(serialisation.ranks, [0]);

    let report = run().report();
    assert_eq!((patterns(&report), report.advice.findings[0].saving), (vec![IssuePattern::Communication], Some(6.0)));
    assert_eq!(needs(&report, "Serialisation and Transfer"), "a run with POPMETER_REPLAY=on");
}

#[test]
fn transfer_in_polling_loops_blames_the_same_rank_as_in_blocking_calls_and_names_the_rule() {
    let transfer = |wait_metric, waiting_polls| {
        let run = GeneratedProfile::own(&[1; 3]).computing("main", &[6.0, 6.0, 2.0]);
        let run = run.in_mpi("main/MPI_Test", &[4.0, 4.0, 8.0]).add("main/MPI_Test", wait_metric, &[0.0, 0.0, 1.0]);
        let run = run.add("main/MPI_Test", "visits", &[10.0; 3]);
        let report =
            run.add("main/MPI_Test", "popmeter_waiting_polls", &[waiting_polls; 3]).ideal("main", &[6.0; 3]).report();
        let finding = &report.advice.findings[0];
        assert_eq!(finding.pattern, IssuePattern::Transfer);
        (finding.ranks.len(), finding.cure.contains("polling loops"))
    };
    assert_eq!(transfer("mpi_latesender", 0.0), (1, false));
    assert_eq!(transfer("popmeter_mpi_wait_polling", 9.0), (1, true));
}

/// One rank of two threads with one parallel region, in which they compute and then wait at the closing barrier.
pub fn region(useful: [f64; 2], barrier: [f64; 2]) -> GeneratedProfile {
    GeneratedProfile::own(&[2])
        .computing(REGION, &useful)
        .add(REGION, Metric::OmpLongestComputation.name(), &[useful[0].max(useful[1]), 0.0])
        .add(BARRIER, "time omp_time omp_barrier omp_ibarrier_wait", &barrier)
}

#[test]
fn each_loss_of_threads_has_one_pattern() {
    assert_only(
        &region([10.0, 4.0], [0.0, 6.0]).report(),
        IssuePattern::ThreadImbalance,
        [0.7, 0.85, 3.0],
        REGION,
        &[],
    );

    let serial = region([4.0; 2], [0.0; 2]).computing("main/io", &[6.0, 0.0]).add(
        "main/io",
        "time omp_idle_threads",
        &[0.0, 6.0],
    );
    assert_only(&serial.report(), IssuePattern::SerialCode, [0.7, 0.8, 3.0], "main/io", &[]);

    let lock = format!("{REGION}/lock");
    let locked = region([5.0; 2], [5.0, 0.0]).add(&lock, "time omp_time", &[0.0, 5.0]);
    assert_only(&locked.report(), IssuePattern::ThreadSynchronisation, [0.5, 0.8, 5.0], &lock, &[]);

    let task = format!("{REGION}/task");
    let tasks = region([4.0; 2], [0.0, 6.0]).add(&task, "time omp_time popmeter_omp_task_management", &[6.0, 0.0]);
    assert_only(&tasks.report(), IssuePattern::TaskOverhead, [0.6, 0.05, 6.0], &task, &[]);
}

#[test]
fn workers_that_wait_for_mpi_count_for_mpi() {
    let run = region([4.0; 2], [0.0; 2]).in_mpi("main/MPI_Send", &[6.0, 0.0]);
    let report = run.add("main/MPI_Send", "time omp_idle_threads", &[0.0, 6.0]).report();
    assert_same([report.advice.overview[0].check.value, report.advice.overview[1].check.value], [0.6, 0.0]);
}

#[test]
fn the_peak_tells_poor_io_bandwidth_from_too_much_io() {
    let run = GeneratedProfile::own(&[1]).computing("main", &[6.0]).add("main/write", "time io_time", &[4.0]);
    let run = run.add("main/write", Metric::IoBytesWritten.name(), &[4e9]);
    let at = |peak| with_peaks(&run, Peaks { io_bandwidth: peak, ..Peaks::default() });
    assert_only(&at(None), IssuePattern::IoBound, [0.4, 0.2, 4.0], "main/write", &[]);
    assert!(needs(&at(None), "I/O bandwidth").contains("--peak-io"));
    assert_only(&at(Some(4e9)), IssuePattern::IoBandwidth, [0.25, 0.8, 3.0], "main/write", &[]);
    assert_only(&at(Some(1.1e9)), IssuePattern::IoVolume, [0.4, 0.2, 4.0], "main/write", &[]);
}

#[test]
fn mpi_file_calls_are_io_and_not_serialisation() {
    let run = GeneratedProfile::own(&[1, 1]).computing("main", &[5.0; 2]).add(
        "main/MPI_File_write",
        "time mpi mpi_io",
        &[5.0; 2],
    );
    assert_only(
        &run.ideal("main", &[10.0; 2]).report(),
        IssuePattern::IoBound,
        [0.5, 0.2, 5.0],
        "main/MPI_File_write",
        &[],
    );
}

/// Two ranks on one node that compute for ten seconds at an IPC of 0.8. `events` are further counts, in billions on
/// each rank.
fn kernel(events: &[(&str, f64)]) -> GeneratedProfile {
    let run = GeneratedProfile::own(&[1, 1]).computing("main/kernel", &[10.0; 2]);
    let events = [(counter::INSTRUCTIONS, 16.0), (counter::CYCLES, 20.0)].iter().chain(events);
    events.fold(run, |run, &(name, billions)| with_events(run, "main/kernel", &[(name, &[billions * 1e9; 2])]))
}

/// The kernel, with these billions of scalar instructions and of vector instructions of four operations.
fn arithmetic(scalar: f64, vector: f64) -> GeneratedProfile {
    kernel(
        &counter::ARITHMETIC
            .map(|(name, width)| (name, [scalar, vector, 0.0][[1, 4].iter().position(|&w| w == width).unwrap_or(2)])),
    )
}

#[test]
fn each_node_pattern_has_its_counts() {
    let memory = kernel(&[(counter::CACHE_MISSES, 1.0), (counter::MEMORY_STALLS, 10.0)]);
    let none = Peaks::default();
    let bandwidth = |peak| Peaks { memory_bandwidth: Some(peak), ..none };
    for (run, peaks, pattern, figures) in [
        (&memory, none, IssuePattern::MemoryBound, [0.5, 0.4, 5.0]),
        (&memory, bandwidth(12.8e9), IssuePattern::MemoryBound, [1.0, 0.8, 5.0]),
        (&memory, bandwidth(64e9), IssuePattern::MemoryLatency, [0.5, 0.4, 5.0]),
        (
            &kernel(&[(counter::FLOPS, 10.0)]),
            Peaks { flops: Some(8e9), ..none },
            IssuePattern::LowFlopRate,
            [0.25, 0.7, 7.5],
        ),
        (&arithmetic(9.0, 3.0), none, IssuePattern::PoorVectorisation, [0.25, 0.7, 7.5]),
        (&arithmetic(0.0, 4.0), none, IssuePattern::InstructionOverhead, [0.75, 0.4, 7.5]),
        (&kernel(&[]), Peaks { ipc: Some(4.0), ..none }, IssuePattern::LowInstructionParallelism, [0.2, 0.6, 8.0]),
    ] {
        assert_only(&with_peaks(run, peaks), pattern, figures, "main/kernel", &[]);
    }
    let report = kernel(&[(counter::FLOPS, 10.0)]).report();
    assert_eq!((patterns(&report), report.advice.healthy), (vec![], Some(false)));
    assert_eq!(needs(&report, "Floating-point rate"), "a run of popmeter peaks on one node, or --peak-flops");
}

#[test]
fn a_good_ipc_needs_no_closer_look() {
    let run = kernel(&[(counter::INSTRUCTIONS, 14.0)]);
    assert_eq!(with_peaks(&run, Peaks { ipc: Some(4.0), ..Peaks::default() }).advice.healthy, Some(true));
}

#[test]
fn findings_about_the_machine_come_first() {
    let run = imbalanced().add("", Metric::CpuTime.name(), &[9.0; 2]).add("", Metric::CoreWait.name(), &[1.0, 0.0]);
    let report = run.attribute(&format!("{}000", attribute::WARNING), "Bind the threads.").report();
    assert_eq!(patterns(&report), [IssuePattern::Placement, IssuePattern::Interference, IssuePattern::LoadImbalance]);
    assert_eq!((report.advice.findings[1].value, &report.advice.findings[1].ranks[..]), (Some(0.1), &[0][..]));
}

/// A function that seems to take 2 s on one rank and 5 s on the other, by samples that stand for `period` seconds each.
fn sampled(function: &str, period: f64) -> GeneratedProfile {
    let path = format!("main/{function}");
    GeneratedProfile::own(&[1, 1]).computing(&path, &[2.0, 5.0]).add(
        &path,
        Metric::Samples.name(),
        &[2.0 / period, 5.0 / period],
    )
}

#[test]
fn nothing_rests_on_a_few_samples() {
    let (few, many) = (sampled("f", 1.0), sampled("f", 0.01));
    let in_focus = few.analyse(&focus(&["f"], &[]));
    assert_eq!((patterns(&in_focus), in_focus.advice.healthy), (vec![], None));
    assert!(needs(&in_focus, "Losses within the sampling noise").contains("POPMETER_SAMPLE"));
    assert_only(&many.analyse(&focus(&["f"], &[])), IssuePattern::LoadImbalance, [0.7, 0.85, 1.5], "main/f", &[1]);
    // The totals of a run and of a marked region are exact, so they give a finding. It names no function in them, since
    // the share of each rests on too few samples.
    let with_another =
        |run: GeneratedProfile, path| run.computing(path, &[4.0; 2]).add(path, Metric::Samples.name(), &[4.0; 2]);
    let marked = with_another(sampled("phase|user|function/f", 1.0), "main/phase|user|function/g");
    for (report, place) in
        [(with_another(few, "main/g").report(), "main"), (marked.analyse(&focus(&["phase"], &[])), "main/phase")]
    {
        assert_eq!(
            (patterns(&report), paths(&report.advice.findings[0])),
            (vec![IssuePattern::LoadImbalance], vec![place.into()])
        );
    }
}

#[test]
fn causes_and_the_critical_path_say_how_many_samples_they_rest_on() {
    let run = sampled("f", 0.01).add("main/f", "delay critical_path", &[0.0, 3.0]).add(
        "main/MPI_Send",
        "delay critical_path",
        &[1.0, 0.0],
    );
    let report = run.report();
    assert_eq!(Vec::from_iter(report.causes.iter().flatten().map(|cause| cause.samples)), [Some(700), None]);
    assert_eq!(Vec::from_iter(report.critical_path.iter().flatten().map(|step| step.samples)), [Some(700), None]);
    let text = report.view(View::Waits, report.usual_model(), Layout::default()).to_string();
    assert_eq!([text.matches("      700  main > f").count(), text.matches("      -  main > MPI_Send").count()], [2, 2]);
}

#[test]
fn time_outside_the_focus_is_not_mpi() {
    let report = imbalanced().analyse(&focus(&["solve"], &[]));
    let text = report.view(View::Full, report.usual_model(), Layout::default()).to_string();
    assert!(text.contains("Overview: MPI 0.0%, MPI or outside the focus 30.0% (over 20%)"), "{text}");
    assert_eq!(patterns(&report), [IssuePattern::LoadImbalance]);
}

#[test]
fn a_subset_of_ranks_is_not_named_as_the_cause_of_its_own_waiting() {
    let run =
        imbalanced().add("main/MPI_Barrier", "mpi_latesender", &[6.0, 0.0]).add("main/solve", "delay", &[1.0, 5.0]);
    let run = run.add("main/solve", "time overhead", &[0.1, 0.1]).ideal("main", &[10.1; 2]);
    let report = run.analyse(&Analysis { ranks: "0".parse().ok(), ..Analysis::default() });
    assert_only(&report, IssuePattern::Serialisation, [4.1 / 10.1, 0.9, 6.0], "main/MPI_Barrier", &[]);
    assert!(report.advice.findings[0].cure.contains("may lie in the ranks that are left out"));
}

#[test]
fn the_start_of_mpi_is_not_cured_by_fewer_messages() {
    for (call, expected) in [("MPI_Init", false), ("MPI_Send", true)] {
        let run =
            GeneratedProfile::own(&[1, 1]).computing("main", &[1.0; 2]).in_mpi(&format!("main/{call}"), &[4.0; 2]);
        let report = run.ideal("main", &[1.0; 2]).report();
        assert_eq!(report.advice.findings[0].cure.contains("fewer"), expected, "{call}");
    }
}

#[test]
fn json_escapes_controls_and_text_replaces_them() {
    let mut report = imbalanced().report();
    report.program = "a\u{9b}\u{202e}b".into();
    assert!(report.json().contains(r"a\u009b\u202eb"));
    assert!(report.text(report.usual_model(), Layout::default()).to_string().contains("a\u{fffd}\u{fffd}b"));
}
