//! popmeter's estimate of its own cost.

use popmeter_pop::convention::attribute::{
    NANOS_PER_CALL, OWN_CODE_SECONDS, SAMPLING_SECONDS, UNTIMED_CALLS, UNTIMED_ERROR, UNTIMED_SECONDS,
};

use popmeter_pop::{Analysis, Layout, Selection};

use crate::generated::GeneratedProfile;

#[test]
fn the_estimate_is_in_every_report_and_warns_from_a_twentieth_of_the_time() {
    for (calls, share, warnings) in [(1e6, 0.03, 0), (1.75e6, 0.04875, 0), (2e6, 0.055, 1)] {
        let run = GeneratedProfile::own(&[1, 1]).attribute(NANOS_PER_CALL, "50").attribute(SAMPLING_SECONDS, "0.02");
        let run = run.computing("main", &[1.0; 2]).in_mpi("main/MPI_Test", &[1.0; 2]);
        let report = run.add("main/MPI_Test", "visits", &[calls; 2]).report();
        crate::assert_within(1e-6, [report.measurement.estimated_overhead], [share]);
        let text = report.text(report.usual_model(), Layout::default()).to_string();
        assert!(text.contains("estimated overhead"));
        assert_eq!((report.warnings.len(), text.matches("so dense").count()), (warnings, warnings));
    }
}

#[test]
fn the_polls_of_a_loop_that_only_waits_cost_nothing() {
    let run = GeneratedProfile::own(&[1, 1]).attribute(NANOS_PER_CALL, "50");
    let run = run.computing("main", &[1.0; 2]).in_mpi("main/MPI_Test", &[1.0; 2]);
    let run = run.add("main/MPI_Test", "visits", &[1e7; 2]).add("main/MPI_Test", "popmeter_waiting_polls", &[9e6; 2]);
    let report = run.report();
    crate::assert_within(1e-6, [report.measurement.estimated_overhead], [0.025]);
    assert_eq!((report.measurement.waiting_polls, report.warnings.len()), (Some(18_000_000), 0));
}

#[test]
fn untimed_calls_cost_little_and_samples_in_popmeters_code_can_raise_the_estimate() {
    for (own_code, share) in [("0.01", 0.04), ("0.4", 0.1)] {
        let run = GeneratedProfile::own(&[1, 1]).attribute(NANOS_PER_CALL, "100").attribute(OWN_CODE_SECONDS, own_code);
        let run = run.attribute(UNTIMED_CALLS, "10000000").attribute(UNTIMED_SECONDS, "1.5");
        let run = run.attribute(UNTIMED_ERROR, "0.125").computing("main", &[2.0; 2]);
        let report = run.add("main/fprintf", "visits", &[5.5e6; 2]).report();
        crate::assert_within(1e-6, [report.measurement.estimated_overhead], [share]);
        assert!(report.notes.iter().any(|note| note.contains("10,000,000 calls") && note.contains("1.50 s ± 125 ms")));
    }
}

#[test]
fn a_part_of_the_run_gets_only_its_share_of_the_cost_of_sampling() {
    let run = GeneratedProfile::own(&[1, 1]).attribute(NANOS_PER_CALL, "50").attribute(SAMPLING_SECONDS, "0.4");
    let run = run.computing("main/solve", &[99.9; 2]).computing("main/output", &[0.1; 2]);
    let all = || Analysis::from(Selection::default());
    let focused = || Analysis::from(Selection { focus: vec!["output".into()], whole: false });
    let of_one_rank = |analysis| Analysis { ranks: Some("0".parse().unwrap()), ..analysis };
    let excluding = Analysis { exclude: vec!["solve".into()], ..all() };
    for analysis in [all(), focused(), of_one_rank(all()), of_one_rank(focused()), excluding] {
        let report = run.analyse(&analysis);
        crate::assert_within(1e-9, [report.measurement.estimated_overhead], [0.002]);
        assert!(!report.warnings.iter().any(|warning| warning.contains("so dense")));
    }
}

#[test]
fn untimed_calls_belong_to_the_ranks_and_the_phases_that_make_calls_other_than_mpis() {
    let run = GeneratedProfile::own(&[1, 1]).attribute(NANOS_PER_CALL, "100").attribute(UNTIMED_CALLS, "10000000");
    let run = run.computing("main/output", &[1.0; 2]).add("main/output/fprintf", "visits", &[11e6, 0.0]);
    let run = run.in_mpi("main/solve/MPI_Send", &[1.0; 2]).add("main/solve/MPI_Send", "visits", &[1e5; 2]);
    let of_rank = |rank: &str| Analysis { ranks: Some(rank.parse().unwrap()), ..Analysis::default() };
    let focused = |name: &str| Analysis::from(Selection { focus: vec![name.into()], whole: false });
    let cases = [(of_rank("0"), 0.085), (of_rank("1"), 0.005), (focused("output"), 0.08), (focused("solve"), 0.01)];
    for (analysis, share) in cases {
        crate::assert_within(1e-6, [run.analyse(&analysis).measurement.estimated_overhead], [share]);
    }
}

#[test]
fn the_cost_of_a_serial_phase_counts_for_the_threads_that_are_idle_meanwhile() {
    // In each case the calls take 0.2 s of a run of 2 s, on the master alone or on all four threads.
    for (path, calls) in [("main/fprintf", [2e6, 0.0, 0.0, 0.0]), ("main/!$omp parallel/fprintf", [2e6; 4])] {
        let run = GeneratedProfile::own(&[4]).attribute(NANOS_PER_CALL, "100").computing("main", &[1.0, 0.0, 0.0, 0.0]);
        let run = run.add("main", "time omp_idle_threads", &[0.0, 1.0, 1.0, 1.0]);
        let report = run.computing("main/!$omp parallel", &[1.0; 4]).add(path, "visits", &calls).report();
        crate::assert_within(1e-6, [report.measurement.estimated_overhead], [0.1]);
    }
}
