//! Makes the budget and the findings of all aspects, and judges the run.

use popmeter_metrics::Metric;

use super::advisor::Advisor;
use crate::convention::{attribute, attribute_texts};
use crate::format::units::percent;
use crate::models::standard::GOOD_EFFICIENCY;
use crate::numeric::max;
use crate::report::advice::{Advice, Finding, ThresholdCheck};
use crate::report::budget::BudgetEntry;
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::sections::machine::{CoreContention, MAX_CORE_WAIT};

/// The shortest runtime that is judged, in seconds. In a shorter one, a single page fault or interrupt can make a
/// finding.
const SHORTEST_RUN: f64 = 1e-3;

impl Advisor<'_> {
    /// Makes all checks for which the report has the data.
    pub fn advice(&self) -> Advice {
        let mut advice = Advice { budget: self.budget(), ..Advice::default() };
        let is_too_short = self.report.runtime < SHORTEST_RUN;
        if is_too_short {
            advice.add_unchecked("Everything", "a run or a focus that lasts a millisecond at least");
        } else if self.report.complete {
            self.gpu(&mut advice);
            self.mpi(&mut advice);
            self.openmp(&mut advice);
            self.memory_and_kernel(&mut advice);
            self.node(&mut advice);
            self.io(&mut advice);
            self.missing_meters(&mut advice);
            advice.add_unchecked("Scaling", "popmeter scaling, with a second run of four times the ranks or threads");
        } else {
            advice.add_unchecked("Everything", "a profile that has all of the job's processes");
        }
        let noise = self.noise_in_focus();
        let found = advice.findings.len();
        // Chance can make equal threads look unequal, and their wait for each other look long. Other losses are timed.
        let can_be_chance = |finding: &Finding| {
            use IssuePattern::{LoadImbalance, SerialPhase, Serialisation, ThreadImbalance, UnevenSpeed};
            matches!(finding.pattern, LoadImbalance | UnevenSpeed | SerialPhase | Serialisation | ThreadImbalance)
        };
        advice.findings.retain(|finding| !can_be_chance(finding) || finding.loss > Some(noise));
        let is_noisy = advice.findings.len() < found;
        if is_noisy {
            let needs =
                "more samples in the focus: a longer run, a higher POPMETER_SAMPLE, or a marked region as the focus";
            advice.add_unchecked("Losses within the sampling noise", needs);
        }
        advice.findings.sort_by(|a, b| b.loss.partial_cmp(&a.loss).unwrap_or(std::cmp::Ordering::Equal));
        // These have only a bound on what a change gains, so they follow the losses that were measured.
        if self.report.complete && !is_too_short {
            advice.findings.extend(self.machine_code_findings());
        }
        advice.findings.splice(0..0, self.machine_findings());
        let is_clean = !advice.overview.iter().any(|overview| overview.flagged && overview.aspect == Aspect::Node);
        let is_timed_loss = |entry: &&BudgetEntry| entry.lost && entry.error.is_none();
        let has_large_loss =
            advice.budget.iter().filter(is_timed_loss).any(|entry| self.is_large(self.per_thread(entry.time)));
        // The host of a GPU program may well do nothing but wait, so such a run is judged by its devices.
        let parallel = self.report.gpu.as_ref().map_or(self.report.standard.parallel, |gpu| gpu.model.parallel);
        advice.healthy = match parallel {
            _ if !advice.findings.is_empty() => Some(false),
            _ if is_noisy || is_too_short => None,
            parallel => parallel.map(|parallel| is_clean && !has_large_loss && parallel >= GOOD_EFFICIENCY),
        };
        advice
    }

    /// The findings on the placement of threads and on their waiting for cores. They are listed first, because such
    /// trouble distorts all other figures.
    fn machine_findings(&self) -> impl Iterator<Item = Finding> {
        let placement = attribute_texts(self.anchor, attribute::WARNING)
            .map(|cure| Finding { cure, ..Finding::new(IssuePattern::Placement, None, None) });
        placement.chain(self.core_contention.map(|CoreContention { rank, waited, share, .. }| {
            let check = ThresholdCheck::at_most(MAX_CORE_WAIT, "Share of the run without a core", Some(share));
            let is_measured = waited.is_some();
            // It is not known in which part of the run the thread has waited, so only the whole run has a saving.
            let waited = waited.filter(|_| self.focus.has_all_time && self.report.period.is_none());
            let saving = waited.map(|waited| waited.min(self.report.runtime));
            let mut finding = Finding::new(IssuePattern::Interference, check, saving);
            finding.evidence = format!("A thread could have run, but had no core, for {} of the run.", percent(share));
            let waits = self.machine.without_helpers(self.anchor, Metric::CoreWait).filter(|_| is_measured);
            let by_rank = waits.map(|waits| self.by_rank(|team, _| max(waits[team.threads.clone()].iter().copied())));
            finding.all_ranks = self.core_contention.is_some_and(|contention| contention.on_all_ranks);
            finding.ranks =
                by_rank.map_or(vec![rank], |waits| self.ranks_from(&waits, 0.5 * max(waits.iter().copied())));
            finding
        }))
    }
}
