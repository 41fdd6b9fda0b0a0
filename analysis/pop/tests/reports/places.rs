//! Which place in the program a finding names.

use popmeter_pop::{Finding, IssuePattern};

use crate::advice::{BARRIER, REGION, paths, patterns, region};
use crate::assert_same;
use crate::generated::GeneratedProfile;

/// The finding on two ranks that compute alike in `rest`, while rank 1 has 1 s more than rank 0 in each of the `places`.
fn imbalance_in(places: impl IntoIterator<Item = impl AsRef<str>>, rest: f64) -> Finding {
    let (mut run, mut excess) = (GeneratedProfile::own(&[1, 1]), 0.0);
    for place in places {
        run = run.sampled(place.as_ref(), &[1.0, 2.0]);
        excess += 1.0;
    }
    let report = run.sampled("main/rest", &[rest; 2]).in_mpi("main/MPI_Barrier", &[excess, 0.0]).report();
    assert_eq!(patterns(&report), [IssuePattern::LoadImbalance]);
    report.advice.findings[0].clone()
}

#[test]
fn many_small_callees_give_way_to_their_common_caller() {
    let finding = imbalance_in((0..20).map(|callee| format!("main/scf/bands/f{callee}")), 20.0);
    assert_eq!((paths(&finding), finding.spread_out), (vec!["main/scf/bands".to_owned()], false));
    assert_same([finding.call_paths[0].time, finding.call_paths[0].total_time], [10.0, 60.0]);
}

#[test]
fn a_library_gives_way_to_the_function_that_calls_it() {
    let finding = imbalance_in(["main/solve/dgemm_ in libopenblas.so.0/kernel in libopenblas.so.0"], 1.0);
    assert_eq!(paths(&finding), ["main/solve"]);
    assert_eq!(paths(&imbalance_in(["main/solve/smooth in libsolver.so"], 1.0)), ["main/solve/smooth"]);
}

#[test]
fn main_gives_way_to_a_few_parts_or_to_one_function_or_else_the_loss_is_spread_out() {
    let parts = imbalance_in(["main/a", "main/b", "main/c"], 1.0);
    assert_eq!((paths(&parts), parts.spread_out), (["main/a", "main/b", "main/c"].map(String::from).to_vec(), false));
    let function = imbalance_in((0..20).map(|caller| format!("main/f{caller}/dot")), 20.0);
    assert_eq!(
        (paths(&function), function.call_paths[0].merged, function.spread_out),
        (vec!["dot".to_owned()], 20, false)
    );
    let spread = imbalance_in((0..20).map(|callee| format!("main/f{callee}")), 20.0);
    assert_eq!((paths(&spread), spread.spread_out), (vec!["main".to_owned()], true));
}

#[test]
fn a_place_without_a_name_or_without_samples_says_how_to_get_one() {
    assert!(imbalance_in(["main/pw.x+0x4a10"], 1.0).cure.contains("install its debug symbols"));
    let unsampled = imbalance_in(["main/step/[unsampled computation]"], 1.0);
    assert!(paths(&unsampled) == ["main/step"] && unsampled.cure.contains("popmeter_region_begin"));
}

#[test]
fn thread_imbalance_is_what_balance_would_save_however_long_the_barrier_takes() {
    let report = region([5.0, 3.0], [6.0, 8.0]).report();
    assert_eq!(patterns(&report), [IssuePattern::ThreadSynchronisation, IssuePattern::ThreadImbalance]);
    let [synchronisation, imbalance] = [0, 1].map(|index| &report.advice.findings[index]);
    assert_same([imbalance.saving.unwrap(), imbalance.call_paths[0].time], [1.0, 1.0]);
    assert_eq!([paths(imbalance), paths(synchronisation)], [[REGION], [BARRIER]]);
}
