//! The focus of analysis: choosing call paths and ranks, and the tables by region and by executable.

use popmeter_cube::SystemNode;
use popmeter_metrics::Metric;
use popmeter_pop::convention::attribute;
use popmeter_pop::{Analysis, Layout, Selection, View};

use crate::assert_same;
use crate::generated::GeneratedProfile;

const REGION: &str = "main/solve|user|function/!$omp parallel @src.c:1";

pub fn focus(focus: &[&str], exclude: &[&str]) -> Analysis {
    let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    Analysis { exclude: owned(exclude), ..Selection { focus: owned(focus), whole: false }.into() }
}

/// A profile in which each call path computes for a different power of two seconds, so that the useful time of a focus
/// tells which paths are in it.
fn powers() -> GeneratedProfile {
    let paths = ["main", "main/md::read_input", "main/md::solve", "main/md::solve/step", "main/md::solve/step/pack"];
    let paths = paths.into_iter().chain(["main/write_log", "main/write_log/pack", "main/operator*", "[start-up]/pack"]);
    paths.zip(0..).fold(GeneratedProfile::own(&[1]), |run, (path, power)| run.computing(path, &[2f64.powi(power)]))
}

/// Two ranks of two threads, with start-up, a serial set-up, and a marked region that has a parallel region and an MPI
/// call.
fn hybrid() -> GeneratedProfile {
    GeneratedProfile::own(&[2, 2])
        .computing("[start-up]", &[9.0, 0.0, 9.0, 0.0])
        .computing("main/setup", &[3.0, 0.0, 1.0, 0.0])
        .add("main/setup", "time omp_idle_threads", &[0.0, 3.0, 0.0, 1.0])
        .ideal("main/setup", &[3.0, 0.0, 1.0, 0.0])
        .add(REGION, Metric::OmpLongestComputation.name(), &[4.0, 0.0, 8.0, 0.0])
        .ideal(REGION, &[5.0, 0.0, 9.0, 0.0])
        .computing(&format!("{REGION}/kernel"), &[4.0, 2.0, 8.0, 6.0])
        .add(&format!("{REGION}/!$omp implicit barrier"), "time omp_time", &[1.0, 3.0, 1.0, 3.0])
        .in_mpi("main/solve|user|function/MPI_Allreduce", &[4.0, 0.0, 2.0, 0.0])
        .add("main/solve|user|function/MPI_Allreduce", "time omp_idle_threads", &[0.0, 4.0, 0.0, 2.0])
        .ideal("main/solve|user|function/MPI_Allreduce", &[2.0, 0.0, 0.0, 0.0])
}

#[test]
fn names_globs_and_paths_choose_and_exclude() {
    let cases: [(&[&str], &[&str], f64); 12] = [
        (&["solve"], &[], 28.0),
        (&["solve", "step"], &[], 28.0),
        (&["pack"], &[], 80.0),
        (&["read_*", "wr?te_log"], &[], 98.0),
        (&["operator*"], &[], 128.0),
        (&["step/pack"], &[], 16.0),
        (&["... md::solve > step"], &[], 24.0),
        (&["/main/*/pack"], &[], 64.0),
        (&["solve/**/pack"], &[], 16.0),
        (&["[start-up]"], &[], 256.0),
        (&[], &["pack", "read_input"], 173.0),
        (&["solve"], &["step/pack"], 12.0),
    ];
    for (chosen, excluded, useful) in cases {
        assert_eq!(powers().analyse(&focus(chosen, excluded)).time.useful(), useful, "{chosen:?} {excluded:?}");
    }
}

#[test]
fn what_matches_nothing_gets_the_nearest() {
    for (chosen, excluded, expected) in [
        ("slove", "pack", "named \"slove\"; the nearest names are \"md::solve\""),
        ("main", "wirte_*", "named \"wirte_*\"; the nearest names are \"write_log\""),
        ("main/stpe/pack", "pack", "named \"stpe\"; the nearest names are \"step\""),
        ("/solve/step", "pack", "the nearest names are \"/main/md::solve/step\""),
        ("", "pack", "named \"\""),
        ("step", "solve", "nothing of it is left"),
    ] {
        let error = powers().open().analyse(&focus(&[chosen], &[excluded])).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn each_call_path_has_the_figures_of_a_report_with_that_focus() {
    let profile = hybrid().open();
    let mut visited = Vec::new();
    profile.efficiencies_by_call_path(&Analysis::default(), |cnode, of| visited.push((cnode, *of))).unwrap();
    assert_eq!(visited.len(), profile.anchor().cnodes.len() - 1, "all but start-up");
    for (cnode, of) in visited {
        let name = &*profile.anchor().region_of(cnode).name;
        let report = profile.analyse(&focus(&[name], &[])).unwrap();
        assert_eq!(
            (of.runtime, of.time, of.standard, of.multiplicative, of.additive, of.cube, of.rank_times),
            (
                report.runtime,
                report.time,
                report.standard,
                report.multiplicative,
                report.additive,
                report.cube,
                report.rank_times
            ),
            "{name}"
        );
    }
}

#[test]
fn a_chain_of_any_depth_is_summed() {
    let run = GeneratedProfile::own(&[1, 1]).computing(&["f"; 900].join("/"), &[1.0, 3.0]);
    let mut balances = Vec::new();
    run.open()
        .efficiencies_by_call_path(&Analysis::default(), |_, of| balances.push(of.standard.load_balance))
        .unwrap();
    assert_eq!(balances, [Some(2.0 / 3.0); 901]);
}

#[test]
fn the_table_by_region_lists_phases_but_no_calls() {
    let report = hybrid().analyse(&Analysis { by_region: true, ..Analysis::default() });
    let text = report.view(View::Tables { over_time: false }, report.usual_model(), Layout::default()).to_string();
    let table = "   runtime  parallel  balance   comm  serial  OpenMP  region
    12.0 s     0.500    0.917  0.833   0.917   0.833  main
    3.00 s     0.333    0.667  1.000   0.667   1.000   setup
    11.0 s     0.455    0.818  0.818   1.000   0.818   solve
    9.00 s     0.556    0.778  1.000   1.000   0.778    !$omp parallel @src.c:1
    8.00 s     0.625        -      -       -       -     kernel

";
    assert!(text.contains(table), "{text}");
}

#[test]
fn a_focus_that_ranks_do_not_share_says_so() {
    let report = hybrid().analyse(&focus(&["setup"], &[]));
    let times = report.rank_times;
    assert_same(
        [Some(times.min), Some(times.mean), Some(times.max), times.below, times.above],
        [1.0, 2.0, 3.0, 0.5, 0.5],
    );
    assert!(report.notes.iter().any(|note| note.contains("unequal times in the focus")));
    assert_same([hybrid().report().additive.openmp_load_balance], [11.0 / 12.0]);
    assert_eq!(hybrid().analyse(&focus(&[], &["kernel"])).additive.openmp_load_balance, None);
}

/// A coupled model: two programs of two ranks each, and each program on a node of its own.
fn coupled() -> GeneratedProfile {
    let mut run = GeneratedProfile::own(&[1; 4])
        .computing("ocean", &[8.0, 4.0, 0.0, 0.0])
        .in_mpi("ocean/MPI_Recv", &[2.0, 6.0, 0.0, 0.0])
        .computing("air", &[0.0, 0.0, 3.0, 3.0])
        .in_mpi("air/MPI_Recv", &[0.0, 0.0, 7.0, 7.0]);
    run.anchor.system.push(SystemNode { parent: Some(0), name: "n1".into(), class: "node".into() });
    for group in &mut run.anchor.groups[2..] {
        group.node = 1;
    }
    run
}

#[test]
fn balance_splits_into_between_and_within_nodes() {
    let report = coupled().report();
    assert_same([report.nodes.balance_between, report.nodes.balance_within], [0.75, 0.75]);
    assert_same([report.standard.load_balance], [0.75 * 0.75]);
    assert!(
        report
            .text(report.usual_model(), Layout::default())
            .to_string()
            .contains("0.750 between the 2 nodes, 0.750 within")
    );
}

#[test]
fn ranks_can_be_chosen() {
    let of = |ranks: &str| coupled().open().analyse(&Analysis { ranks: ranks.parse().ok(), ..Analysis::default() });
    let report = of("1-2").unwrap();
    assert_same([report.standard.parallel, report.standard.load_balance], [0.35, 0.875]);
    assert_eq!((report.ranks, report.mpi_call_paths[0].time), (2, 7.0));
    assert_eq!(of("0,4-7").unwrap_err().to_string(), "it has no rank 4-7; its ranks are 0-3");
}

#[test]
fn executables_are_told_by_their_names_or_else_by_their_entries() {
    let of = |run: GeneratedProfile| {
        let executables = run.analyse(&Analysis { by_executable: true, ..Analysis::default() }).by_executable.unwrap();
        Vec::from_iter(
            executables
                .iter()
                .map(|one| format!("{} {} {:?}", one.name, one.ranks, one.efficiencies.standard.parallel)),
        )
    };
    assert_eq!(of(coupled()), ["ocean 0-1 Some(0.6)", "air 2-3 Some(0.3)"]);
    let key = |name| format!("{}{name}", attribute::EXECUTABLE);
    let named = coupled().attribute(&key("a.x"), "0").attribute(&key("b.x"), "1-2");
    assert_eq!(of(named), ["a.x 0 Some(0.8)", "b.x 1-2 Some(0.35)"]);
}
