//! What must hold in the report on any run, on profiles that are generated from a fixed seed.

use std::collections::BTreeSet;

use popmeter_metrics::Metric;
use popmeter_pop::{Analysis, BudgetItem, IssuePattern, Layout, Model, Report, View};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::focus::focus;
use crate::generated::GeneratedProfile;

const RANKS: usize = 3;
const MAX_THREADS: usize = 3;
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    Computing,
    Allocating,
    Formatting,
    Writing,
    WritingThroughMpi,
    Sending,
    Region,
}

/// One thing that all ranks do below some callers, with a time for each possible thread.
type Step = (Vec<&'static str>, Activity, Vec<f64>);

fn step() -> impl Strategy<Value = Step> {
    use Activity::{Allocating, Computing, Formatting, Region, Sending, Writing, WritingThroughMpi};
    let callers = prop::collection::vec(prop::sample::select(&["a::f<int>", "a::f<long>", "b::f", "g"][..]), 0..4);
    let activity =
        prop::sample::select(&[Computing, Allocating, Formatting, Writing, WritingThroughMpi, Sending, Region][..]);
    (callers, activity, prop::collection::vec(prop_oneof![Just(0.0), 0.01..1.0, 1.0..10.0], RANKS * MAX_THREADS))
}

/// A run in which the ranks take the steps, and then wait for each other. An ideal network saves half of the sending.
fn profile(threads: &[u32], mut steps: Vec<Step>) -> GeneratedProfile {
    // Call paths must be defined in pre-order.
    steps.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    let team = |rank: usize| 0..threads[rank] as usize;
    let locations = Vec::from_iter((0..threads.len()).flat_map(|rank| team(rank).map(move |thread| (rank, thread))));
    let row = |value: &dyn Fn(usize, usize) -> f64| {
        Vec::from_iter(locations.iter().map(|&(rank, thread)| value(rank, thread)))
    };
    let on_masters = |times: &[f64]| row(&|rank, thread| if thread == 0 { times[rank] } else { 0.0 });
    let on_workers = |times: &[f64]| row(&|rank, thread| if thread == 0 { 0.0 } else { times[rank] });
    let mut run = GeneratedProfile::own(threads);
    let (mut elapsed, mut ideal) = (vec![0.0; threads.len()], vec![0.0; threads.len()]);
    for (callers, activity, times) in steps {
        let at = |name: &str| [&["main"], &callers[..], &[name]].concat().join("/");
        let own = |rank: usize, thread: usize| times[rank * MAX_THREADS + thread];
        let mut lengths = Vec::from_iter((0..threads.len()).map(|rank| own(rank, 0)));
        let (path, metrics) = match activity {
            Activity::Computing => (at("work"), "time comp"),
            Activity::Allocating => (at("free in libc.so.6"), "time comp"),
            Activity::Formatting => (at("snprintf in libc.so.6"), "time comp"),
            Activity::Writing => (at("write"), "time io_time"),
            Activity::WritingThroughMpi => (at("MPI_File_write"), "time mpi mpi_io"),
            Activity::Sending => (at("MPI_Send"), "time mpi"),
            Activity::Region => (at("!$omp parallel @a.c:1"), ""),
        };
        if activity == Activity::Region {
            let longest = Vec::from_iter(
                (0..threads.len()).map(|rank| team(rank).map(|thread| own(rank, thread)).fold(0.0, f64::max)),
            );
            lengths = Vec::from_iter(longest.iter().map(|longest| 1.25 * longest));
            run =
                run.sampled(&path, &row(&own)).add(&path, Metric::OmpLongestComputation.name(), &on_masters(&longest));
            let waiting = row(&|rank, thread| lengths[rank] - own(rank, thread));
            run = run.add(
                &format!("{path}/!$omp implicit barrier"),
                "time omp_time omp_barrier omp_ibarrier_wait",
                &waiting,
            );
        } else {
            run = match metrics {
                "time comp" => run.sampled(&path, &on_masters(&lengths)),
                _ => run.add(&path, metrics, &on_masters(&lengths)),
            };
            run = run.add(&path, "time omp_idle_threads", &on_workers(&lengths));
        }
        let kept = Vec::from_iter(
            lengths.iter().map(|length| if activity == Activity::Sending { length / 2.0 } else { *length }),
        );
        run = run.ideal(&path, &on_masters(&kept));
        for rank in 0..threads.len() {
            elapsed[rank] += lengths[rank];
            ideal[rank] += kept[rank];
        }
    }
    let until_last =
        |times: &[f64]| Vec::from_iter(times.iter().map(|time| times.iter().copied().fold(1.0, f64::max) - time));
    let (barrier, waits) = ("main/MPI_Barrier", until_last(&elapsed));
    let run = run.add(barrier, "time mpi mpi_barrier_wait", &on_masters(&waits));
    run.add(barrier, "time omp_idle_threads", &on_workers(&waits)).ideal(barrier, &on_masters(&until_last(&ideal)))
}

/// The reports on a random run: on all of it first, and then on one function and without another, if it has those.
fn reports() -> impl Strategy<Value = Vec<Report>> {
    let threads = prop::collection::vec(1..=MAX_THREADS as u32, 1..=RANKS);
    (threads, prop::collection::vec(step(), 1..12)).prop_map(|(threads, steps)| {
        let profile = profile(&threads, steps).open();
        let parts = [focus(&["g"], &[]), focus(&[], &["f"])].map(|analysis| profile.analyse(&analysis).ok());
        [profile.analyse(&Analysis::default()).unwrap()].into_iter().chain(parts.into_iter().flatten()).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_budget_adds_up_and_each_large_loss_has_a_finding(reports in reports()) {
        for report in &reports {
            let (budget, all) = (&report.advice.budget, report.locations as f64 * report.runtime);
            prop_assert!((budget.iter().map(|entry| entry.time).sum::<f64>() - all).abs() < ROUNDING, "{budget:?}");
            prop_assert!(budget.iter().all(|entry| entry.time >= 0.0), "{budget:?}");
        }
        let report = &reports[0];
        let least = 0.0501 * report.locations as f64 * report.runtime;
        // A sampled loss needs five samples, too.
        for entry in report.advice.budget.iter().filter(|entry| entry.lost && entry.time > least.max(0.06)) {
            let name = match entry.name {
                BudgetItem::Io | BudgetItem::WaitingForIo => serde_json::json!(IssuePattern::IoBound),
                item => serde_json::json!(item),
            };
            let has_finding = report.advice.findings.iter().any(|finding| serde_json::json!(finding.pattern) == name);
            prop_assert!(has_finding && report.advice.healthy == Some(false), "{entry:?}");
        }
    }

    #[test]
    fn a_findings_places_hold_half_of_its_loss_and_bound_its_saving(reports in reports()) {
        for report in &reports {
            for finding in &report.advice.findings {
                let (loss, saving, places) = (finding.loss.unwrap(), finding.saving.unwrap(), &finding.call_paths);
                let held: f64 = places.iter().map(|place| place.time).sum();
                prop_assert!(saving <= loss && loss <= report.runtime + ROUNDING, "{finding:?}");
                prop_assert!(held <= loss + ROUNDING, "{finding:?}");
                prop_assert!(places.iter().all(|place| place.time <= place.total_time), "{finding:?}");
                let time: f64 = places.iter().map(|place| place.total_time).sum();
                prop_assert!(finding.spread_out || (2.0 * held >= loss - ROUNDING && saving <= time), "{finding:?}");
            }
        }
    }

    #[test]
    fn each_factor_of_each_tree_is_made_up_of_its_parts(reports in reports()) {
        for (report, (_, model)) in reports.iter().flat_map(|report| Model::NAMES.map(|model| (report, model))) {
            let lines = report.tree.of(model);
            for (index, line) in lines.iter().enumerate() {
                let below = lines[index + 1..].iter().take_while(|below| below.depth > line.depth);
                let children = below.filter(|below| below.depth == line.depth + 1);
                let parts: Option<Vec<f64>> = children.map(|part| part.value).collect();
                let (Some(value), Some(parts @ [_, ..])) = (line.value, parts.as_deref()) else { continue };
                let combined = match model {
                    Model::Additive => 1.0 - parts.iter().map(|part| 1.0 - part).sum::<f64>(),
                    _ => parts.iter().product(),
                };
                // File I/O is not shown if it would hardly change three decimals.
                let tolerance = if lines.iter().any(|line| line.key == "io") { ROUNDING } else { 0.005 };
                prop_assert!((value - combined).abs() < tolerance, "{model:?} {}: {value} {parts:?}", line.key);
            }
        }
    }

    #[test]
    fn no_two_rows_of_a_table_read_the_same(reports in reports(), width in 60..120usize) {
        for report in &reports {
            let text = report.view(View::Full, report.usual_model(), Layout { width, ..Layout::default() }).to_string();
            for table in text.split("\n\n") {
                let has_figure = |line: &&str| line.trim_start().starts_with(|first: char| first.is_ascii_digit());
                let rows = table.lines().filter(has_figure).filter(|line| line.contains(" > "));
                let labels = Vec::from_iter(rows.map(|row| row.rsplit("  ").next()));
                prop_assert_eq!(BTreeSet::from_iter(&labels).len(), labels.len(), "{}", table);
                prop_assert!(!table.contains(" #2"), "names alone must tell these rows apart: {table}");
            }
        }
    }
}
