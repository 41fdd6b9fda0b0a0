//! Compares estimates from a sample of about 2% with the exact replay of the same run.

use std::collections::BTreeMap;

use popmeter_metrics::{IdealNetwork, WaitState};
use popmeter_replay::{Findings, Measure, QualityCounts};

use crate::applications::{self, Application, UNEQUAL_RATES};
use crate::faults::total;
use crate::harness::{ReplayOptions, run};
use crate::program::Recording;

/// A replay's results for the whole job. Times are shares of the run.
pub struct Figures {
    pub serialisation: f64,
    /// Transfer on each ideal network.
    pub transfer: [f64; IdealNetwork::COUNT],
    /// The mean time of a rank in each wait state, with its parts.
    pub waits: BTreeMap<WaitState, f64>,
    /// For each rank: its time on the critical path, and its delay costs over the number of ranks.
    pub critical_path: Vec<f64>,
    pub costs: Vec<f64>,
}

impl Figures {
    pub fn of(findings: &[Findings]) -> Self {
        let summary = &findings[0].summary;
        let (span, ranks) = (summary.span as f64, findings.len() as f64);
        let wait = |whole: WaitState| {
            let parts = WaitState::ALL.into_iter().filter(|part| part.metric().is_within(whole.metric()));
            let nanos: u64 =
                parts.flat_map(|part| findings.iter().map(move |rank| total(rank, Measure::Wait(part)))).sum();
            (whole, nanos as f64 / span / ranks)
        };
        let costs = |rank: &Findings| {
            let is_cost = |measure| matches!(measure, Measure::ShortTermCost(_) | Measure::LongTermCost(_));
            rank.values
                .iter()
                .filter(|value| is_cost(value.measure))
                .map(|value| value.value as f64 / span / ranks)
                .sum()
        };
        Self {
            serialisation: summary.most_outside_mpi as f64 / summary.ideal[IdealNetwork::Rendezvous] as f64,
            transfer: IdealNetwork::ALL.map(|network| summary.ideal[network] as f64 / span),
            waits: WaitState::ALL.into_iter().map(wait).collect(),
            critical_path: findings.iter().map(|rank| total(rank, Measure::CriticalPath) as f64 / span).collect(),
            costs: findings.iter().map(costs).collect(),
        }
    }

    /// The wait states of over 2% of the run.
    pub fn large_waits(&self) -> impl Iterator<Item = (WaitState, f64)> {
        self.waits.iter().map(|(&state, &share)| (state, share)).filter(|&(_, share)| share > 0.02)
    }

    /// The largest difference in either factor, and the largest relative one in a large wait state of `exact`.
    pub fn distance_from(&self, exact: &Self) -> [f64; 2] {
        let factors =
            largest_difference(&self.transfer, &exact.transfer).max((self.serialisation - exact.serialisation).abs());
        [
            factors,
            exact.large_waits().map(|(state, share)| (self.waits[&state] / share - 1.0).abs()).fold(0.0, f64::max),
        ]
    }
}

pub fn largest_difference(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

/// The worst results over several seeds.
#[derive(Debug, Default)]
struct Comparison {
    mean_coverage: f64,
    mean_windows: f64,
    factor: f64,
    wait_state: f64,
    /// The largest difference in a rank's share of the critical path or of the delay costs.
    cause: f64,
    /// How many estimates of Transfer and of the large wait states were within two stated errors, and of how many.
    within_two_errors: [u32; 2],
    /// The mean square of those estimates' distances over their errors, which is 1 if the errors are just right.
    mean_square: f64,
}

/// Records `application` with so many calls, once whole, and for each seed with room for one of so many `parts` of its log.
fn compare(application: Application, calls: u64, seeds: u64, parts: u64) -> Comparison {
    let whole = application.record(calls, Recording::WHOLE);
    let memory = whole.iter().map(|rank| rank.log.sections.total_bytes()).max().unwrap() / parts;
    let exact_findings = run(whole, ReplayOptions::default());
    assert_eq!(
        (&exact_findings[0].summary.sample, exact_findings[0].summary.quality),
        (&None, QualityCounts::default())
    );
    let exact = Figures::of(&exact_findings);
    assert!(exact.large_waits().count() > 0 && exact.transfer[0] < 0.98, "{} is no test", application.name);
    let mut worst = Comparison::default();
    for seed in 0..seeds {
        let findings =
            run(application.record(calls, Recording { memory, seed, clock_errors: None }), ReplayOptions::default());
        let (estimate, summary) = (Figures::of(&findings), &findings[0].summary);
        let (sample, span) = (summary.sample.as_ref().unwrap(), summary.span as f64);
        assert_eq!(summary.quality, QualityCounts::default(), "{} with seed {seed}", application.name);
        for (rank, exact_rank) in findings.iter().zip(&exact_findings) {
            let sent = |rank: &Findings| {
                let pairs = rank.pairs.iter().map(|(&partner, pair)| (partner, pair.messages_sent, pair.bytes_sent));
                Vec::from_iter(pairs.filter(|&(_, messages, _)| messages > 0))
            };
            assert_eq!(sent(rank), sent(exact_rank));
        }
        let [factor, wait_state] = estimate.distance_from(&exact);
        worst.mean_coverage += sample.covered as f64 / span / seeds as f64;
        worst.mean_windows += sample.windows as f64 / seeds as f64;
        worst.factor = worst.factor.max(factor);
        worst.wait_state = worst.wait_state.max(wait_state);
        worst.cause = worst.cause.max(largest_difference(&estimate.critical_path, &exact.critical_path));
        worst.cause = worst.cause.max(largest_difference(&estimate.costs, &exact.costs));
        let transfer = (estimate.transfer[0] - exact.transfer[0], sample.ideal_error as f64 / span);
        let wait = |(state, share): (WaitState, f64)| {
            (estimate.waits[&state] - share, sample.wait_errors[&state] as f64 / span / findings.len() as f64)
        };
        for (difference, error) in exact.large_waits().map(wait).chain([transfer]) {
            worst.within_two_errors[0] += u32::from(difference.abs() <= 2.0 * error);
            worst.within_two_errors[1] += 1;
            worst.mean_square += (difference / error).powi(2);
        }
    }
    worst.mean_square /= f64::from(worst.within_two_errors[1]);
    println!("{}: {worst:.4?}", application.name);
    worst
}

/// Whether the critical path and the delay costs are within the error that a report states for a share of one half.
fn are_causes_within_their_error(comparison: &Comparison) -> bool {
    comparison.cause < 0.5 / comparison.mean_windows.sqrt()
}

/// Requires the accuracy that `docs/waits.md` states. A fourteenth of the log holds a sample of about 2% with its margins.
/// The applications that are `beyond_margins` need not have the right critical path.
fn assert_accuracy(calls: u64, seeds: u64, least_share_within_errors: f64, beyond_margins: &[&str]) {
    let results = applications::ALL.map(|application| (application.name, compare(application, calls, seeds, 14)));
    for (name, comparison) in &results {
        assert!(comparison.factor < 0.02 && comparison.wait_state < 0.1, "{name}");
        assert!(are_causes_within_their_error(comparison) || beyond_margins.contains(name), "{name}");
    }
    let [within, all] = [0, 1].map(|index| results.iter().map(|(_, of)| of.within_two_errors[index]).sum::<u32>());
    assert!(f64::from(within) >= least_share_within_errors * f64::from(all), "{within} of {all}");
}

#[test]
#[ignore = "takes minutes; scripts/matrix runs it in a release build"]
fn with_margins_of_a_time_step_the_causes_of_unequal_call_rates_are_right_over_many_seeds() {
    assert!(are_causes_within_their_error(&compare(UNEQUAL_RATES, 3_000_000, 10, 3)));
}

#[test]
#[ignore = "takes minutes; scripts/matrix runs it in a release build"]
fn a_sample_of_two_percent_agrees_with_the_exact_replay_over_many_seeds() {
    // So small a log has margins of under one time step of this application. The manual states by how much that shifts
    // its critical path, and the test above checks it with longer margins.
    assert_accuracy(1_500_000, 40, 0.93, &[UNEQUAL_RATES.name]);
}

#[test]
fn a_sample_of_two_percent_agrees_with_the_exact_replay() {
    assert_accuracy(600_000, 2, 0.85, &[]);
}
