//! Finds a *serial phase*: a part of the program that one rank runs alone while all others wait.
//!
//! Two things must agree. The time slices show that only one rank is outside MPI for a while, which any large imbalance
//! does at the end of a step. And the call tree shows functions in which only that rank computes.

use super::advisor::Advisor;
use super::attribution::noise;
use crate::format::units::seconds;
use crate::input::call_tree::subtrees;
use crate::numeric::max;
use crate::report::advice::Advice;
use crate::report::budget::BudgetItem;
use crate::report::issue_patterns::IssuePattern;
use crate::sections::path_sums::PathQuantity;
use crate::sections::slices::SliceEfficiencies;
use crate::sections::subtrees::RankDistribution;

/// A rank is alone in a time slice if the mean of the others has at most this share of its time.
const OTHERS: f64 = 0.2;
/// It is alone in a function if all others together have at most this share. With more, the work is only out of balance.
const OTHERS_IN_FUNCTION: f64 = 0.1;
/// The functions of the one rank must have this share of the phase. It is low because an interpreter, or a solver that
/// all ranks call too, runs the rest in functions that are not its alone.
const OWN_FUNCTIONS: f64 = 0.25;

pub(super) struct SerialPhase {
    /// The index of the rank among the teams.
    rank: usize,
    /// The seconds of the runtime that sharing the phase among all ranks would save.
    pub loss: f64,
    /// For each cnode, whether it is in a function in which only that rank computes.
    is_alone: Vec<bool>,
}

impl Advisor<'_> {
    /// The time that all ranks but the busiest have together.
    fn time_of_others(&self, times: &RankDistribution) -> f64 {
        times.mean * self.ranks.len() as f64 - times.most
    }

    /// The seconds that a slice loses to imbalance, if only this rank is outside MPI in it, and else 0.
    fn lost_alone(&self, slice: &SliceEfficiencies, rank: usize) -> f64 {
        let times = &slice.outside_mpi;
        let is_alone = self.time_of_others(times) <= OTHERS * times.most * (self.ranks.len() - 1) as f64;
        if is_alone && times.busiest == rank && times.most > 0.5 * slice.runtime {
            times.most - times.mean
        } else {
            0.0
        }
    }

    pub(super) fn serial_phase(&self) -> Option<SerialPhase> {
        if self.ranks.len() < 2 || self.report.time.mpi() == 0.0 || self.hidden_imbalance().is_some() {
            return None;
        }
        let (times, period) = (&self.paths.subtrees.by_cnode, self.sampling_period().unwrap_or(0.0));
        let is_of_one_rank = |cnode: usize| {
            let RankDistribution { mean, most, .. } = times[cnode];
            let is_program = self.code.owner[cnode] == cnode && self.anchor.cnodes[cnode].parent.is_some();
            is_program
                && self.time_of_others(&times[cnode]) <= OTHERS_IN_FUNCTION * most
                && most - mean > noise(mean, period, self.ranks.len())
        };
        let is_inside = subtrees(self.anchor, is_of_one_rank);
        let is_top =
            |&cnode: &usize| is_inside[cnode] && !self.anchor.cnodes[cnode].parent.is_some_and(|at| is_inside[at]);
        let mut by_rank = vec![0.0; self.ranks.len()];
        for top in (0..times.len()).filter(is_top) {
            by_rank[times[top].busiest] += times[top].most - times[top].mean;
        }
        let in_functions = max(by_rank.iter().copied());
        let rank = by_rank.iter().position(|&time| time == in_functions).filter(|_| in_functions > 0.0)?;
        // If other ranks have functions of their own too, the ranks have different tasks, or take turns.
        if by_rank.iter().sum::<f64>() - in_functions > OTHERS * in_functions {
            return None;
        }
        let loss = match self.slices() {
            None => in_functions,
            Some(slices) => {
                let in_slices: f64 = slices.iter().map(|slice| self.lost_alone(slice, rank)).sum();
                let agree = in_functions >= OWN_FUNCTIONS * in_slices && in_slices >= 0.5 * in_functions;
                agree.then_some(in_slices.max(in_functions))?
            }
        };
        let is_alone = subtrees(self.anchor, |cnode| is_top(&cnode) && times[cnode].busiest == rank);
        Some(SerialPhase { rank, loss, is_alone })
    }

    pub(super) fn serial_phase_finding(&self, advice: &mut Advice) {
        let loss = self.loss(advice, BudgetItem::SerialPhase);
        let Some(mut finding) = self.finding(IssuePattern::SerialPhase, None, loss) else { return };
        let Some(phase) = self.serial_phase() else { return };
        let (rank, others) = (self.teams.by_rank[phase.rank].rank, (self.ranks.len() - 1) as f64);
        let length = loss * (others + 1.0) / others;
        let waiting = if others > 1.0 { "the other ranks wait" } else { "the other rank waits" };
        finding.evidence = format!(
            "Rank {rank} works alone for {} ({} of the run), while {waiting}.",
            seconds(length),
            self.percent(length)
        );
        finding.ranks = vec![rank];
        finding.when = self.when(|slice| self.lost_alone(slice, phase.rank));
        let lost = |cnode| match phase.is_alone[cnode] {
            true => others * self.of_runtime(cnode, self.paths.without_helpers(PathQuantity::Useful, cnode)),
            false => 0.0,
        };
        self.locate(&mut finding, &self.sampled_loss(lost));
        advice.findings.push(finding);
    }
}
