//! How reports show the time of each paradigm other than MPI and OpenMP. The tests go through the paradigms and time
//! classes that `popmeter_metrics` declares, so a new one is tested without any change here.

use popmeter_metrics::{Paradigm, TimeClass, TimeClassLabels};
use popmeter_pop::convention::{SLICES_HEADER, SLICES_MEMBER, attribute};
use popmeter_pop::{Analysis, Layout, Model, View};

use crate::assert_same;
use crate::generated::GeneratedProfile;

/// The paradigms whose calls are neither useful time, MPI nor OpenMP, each with its time class and that class's labels.
fn further_paradigms() -> Vec<(Paradigm, TimeClass, TimeClassLabels)> {
    let with_class = |paradigm: Paradigm| {
        let (class, labels) = TimeClass::reported().find(|&(class, _)| class == paradigm.time_class())?;
        let is_further = !matches!(class, TimeClass::Useful | TimeClass::Mpi | TimeClass::OpenMp);
        is_further.then_some((paradigm, class, labels))
    };
    let paradigms = Vec::from_iter(Paradigm::ALL.into_iter().filter_map(with_class));
    assert!(!paradigms.is_empty());
    paradigms
}

/// One replayed rank and one time slice, with 5 s of computation, 2 s in MPI and 3 s in a call of this paradigm.
fn run_with(paradigm: Paradigm) -> GeneratedProfile {
    let class = paradigm.time_class();
    let mut run = GeneratedProfile::own(&[1])
        .attribute(attribute::SLICE_NANOS, "10000000000")
        .computing("main", &[5.0])
        .ideal("main", &[8.0])
        .in_mpi("main/MPI_Send", &[2.0])
        .add(
            &format!("main/call|{}|function", paradigm.name()),
            &format!("time {}", class.metrics()[0].name()),
            &[3.0],
        );
    let slices = format!("{SLICES_HEADER}0,useful,5000000000\n0,mpi,2000000000\n0,{},3000000000\n", class.key());
    run.members.push((SLICES_MEMBER, slices));
    run
}

#[test]
fn a_class_is_neither_useful_nor_mpi_and_keeps_its_length_in_cubes_formula() {
    for (paradigm, class, _) in further_paradigms() {
        let report = run_with(paradigm).report();
        assert_same([report.time.get(class), report.ideal_runtime.cube_formula], [3.0, 8.0]);
        assert_same([report.standard.parallel, report.multiplicative.mpi_parallel], [0.5, 0.8]);
        let slice = report.over_time.unwrap()[0];
        assert_same([slice.time.get(class), Some(slice.runtime), slice.parallel], [3.0, 10.0, 0.5]);
    }
}

#[test]
fn a_class_is_in_the_summary_and_the_bars_but_its_calls_are_no_phases() {
    for (paradigm, _, labels) in further_paradigms() {
        let report = run_with(paradigm).analyse(&Analysis { by_region: true, ..Analysis::default() });
        let text = report.view(View::Tables { over_time: true }, Model::Standard, Layout::default()).to_string();
        assert!(text.contains(&format!("MPI 2.00 s (20.0%), {} 3.00 s (30.0%)", labels.summary)), "{text}");
        if let Some((symbol, legend)) = labels.bar {
            assert!(text.contains(&format!("  {symbol} {legend}  ")) && text.contains("  . idle\n"), "{text}");
            assert!(text.contains(&format!("M{}\n", symbol.to_string().repeat(12))), "{text}");
        }
        assert_eq!(Vec::from_iter(report.by_region.unwrap().into_iter().map(|phase| phase.path)), [["main"]]);
    }
}

#[test]
fn a_class_without_its_metric_is_null_in_json() {
    let report = GeneratedProfile::own(&[1]).computing("main", &[1.0]).report();
    let json: serde_json::Value = serde_json::from_str(&report.json()).unwrap();
    for (_, class, _) in further_paradigms() {
        assert_eq!(json["time"].get(class.key()), Some(&serde_json::Value::Null), "{class:?}");
    }
}
