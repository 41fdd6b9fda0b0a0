//! The MPI aspect: load imbalance between ranks, Serialisation and Transfer. Its checks use the MPI level of the
//! multiplicative model, with MPI's file calls left to the I/O aspect.

use std::collections::BTreeMap;

use super::advisor::{Advisor, MAX_ASPECT_SHARE};
use super::places::LossByPath;
use crate::format::names::short;
use crate::format::units::{scaled, seconds};
use crate::models::location_sums::Quantity;
use crate::numeric::max;
use crate::report::advice::{Advice, Finding, ThresholdCheck};
use crate::report::budget::BudgetItem;
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::sections::path_sums::PathQuantity;
use crate::sections::slices::SliceEfficiencies;

// ProPE's thresholds for the efficiencies.
const MIN_BALANCE: f64 = 0.85;
const MIN_SERIALISATION: f64 = 0.9;
const MIN_TRANSFER: f64 = 0.9;
const MIN_COMMUNICATION: f64 = 0.8;
/// The overview has a second figure for the time that ranks spend outside the focus, if that exceeds this share of the
/// runtime.
const MIN_ABSENCE: f64 = 0.01;
/// A call that moves fewer bytes than this takes its time in latency, on any usual network.
const LATENCY_BOUND_BYTES: f64 = 8192.0;

/// The seconds of a slice in which even its busiest rank is in MPI.
fn in_mpi_on_all_ranks(slice: &SliceEfficiencies) -> f64 {
    slice.runtime - slice.outside_mpi.most
}

impl Advisor<'_> {
    /// Adds the overview of MPI, and a finding for each large loss between ranks.
    pub(super) fn mpi(&self, advice: &mut Advice) {
        if self.report.ranks == 1 && self.report.time.mpi() == 0.0 {
            return;
        }
        let busy = self.busy_times();
        advice.add_overview(Aspect::Mpi, self.mpi_overview(&busy));
        self.serial_phase_finding(advice);
        self.load_imbalance(advice, &busy);
        self.serialisation(advice);
        self.transfer(advice);
        if self.report.multiplicative.mpi_transfer.is_none() && self.report.io_apart.communication_time > 0.0 {
            self.communication(advice);
            advice.add_unchecked("Serialisation and Transfer", self.needs_for_ideal_runtime());
        }
    }

    fn communication(&self, advice: &mut Advice) {
        let value = self.report.io_apart.multiplicative.model.mpi_communication;
        let check = ThresholdCheck::at_least(MIN_COMMUNICATION, "Communication Efficiency", value);
        let loss = self.loss(advice, BudgetItem::Communication);
        let Some(mut finding) = self.finding(IssuePattern::Communication, check, loss) else { return };
        finding.evidence = format!("Even the busiest rank is in MPI for {}.", seconds(loss));
        finding.cure.extend(self.caveat_for_a_mean());
        finding.when = self.when(in_mpi_on_all_ranks);
        self.attribute_to_mpi_calls(&mut finding, |cnode| self.paths.at(PathQuantity::Mpi, cnode));
        advice.findings.push(finding);
    }

    fn serialisation(&self, advice: &mut Advice) {
        let value = self.report.io_apart.multiplicative.model.mpi_serialisation;
        let check = ThresholdCheck::at_least(MIN_SERIALISATION, "Serialisation", value);
        let loss = self.loss(advice, BudgetItem::Serialisation);
        let Some(mut finding) = self.finding(IssuePattern::Serialisation, check, loss) else { return };
        finding.evidence = format!("On an ideal network, even the busiest rank would wait for {}.", seconds(loss));
        finding.evidence.extend(self.where_ranks_wait());
        if self.lacks_ranks {
            finding.cure.insert_str(
                0,
                "That is where these ranks wait. The cause may lie in the ranks that are left out: \
                 report on all of them to see it. ",
            );
        } else {
            self.name_ranks(&mut finding, &self.by_rank(|team, _| self.waits.cost_of(team)));
        }
        finding.cure.extend(self.caveat_for_a_mean());
        finding.when = self.when(|slice| slice.runtime - slice.outside_mpi.mean);
        self.locate(&mut finding, &self.delays());
        advice.findings.push(finding);
    }

    /// A sentence, with a space before it, on the call and the function of the program in which ranks wait longest.
    fn where_ranks_wait(&self) -> Option<String> {
        let mut by_call = BTreeMap::<_, f64>::new();
        for (cnode, &waiting) in self.waits.waiting.iter().enumerate().filter(|&(_, &waiting)| waiting > 0.0) {
            let names = [cnode, self.code.owner[cnode]].map(|at| &self.anchor.region_of(at).name);
            *by_call.entry(names).or_default() += self.of_runtime(cnode, waiting);
        }
        let ([call, function], &time) = by_call.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        let lead =
            if 2.0 * time >= by_call.values().sum() { "Most waiting" } else { "The largest part of the waiting" };
        Some(format!(" {lead} is in {call} from {}: {} of the run.", short(function), self.percent(time)))
    }

    fn transfer(&self, advice: &mut Advice) {
        let check = ThresholdCheck::at_least(MIN_TRANSFER, "Transfer", self.report.multiplicative.mpi_transfer);
        let loss = self.loss(advice, BudgetItem::Transfer);
        let Some(mut finding) = self.finding(IssuePattern::Transfer, check, loss) else { return };
        let waiting =
            |team: &_| self.of_master(Quantity::CubeWaits, team) + self.of_master(Quantity::PollingWaits, team);
        self.name_ranks(&mut finding, &self.by_rank(|team, rank| self.communication_of(team, rank) - waiting(team)));
        finding.evidence = format!("An ideal network would save {}.", seconds(loss));
        finding.when = self.when(in_mpi_on_all_ranks);
        let is_in_messages = self.attribute_to_mpi_calls(&mut finding, |cnode| {
            self.paths.at(PathQuantity::Mpi, cnode) - self.waits.waiting[cnode]
        });
        if let Some(bytes) = self.bytes_per_call().filter(|_| is_in_messages) {
            finding.evidence += &format!(
                " A call moves {} on average, so {} counts most.",
                scaled(bytes, "B"),
                if bytes < LATENCY_BOUND_BYTES { "latency" } else { "bandwidth" }
            );
        }
        if self.is_transfer_mostly_polling() {
            finding.cure += " Most of this is in polling loops. Work of under 0.5 us between two polls counts as \
                             time in MPI: if these loops do such work, poll less often and measure again.";
        }
        advice.findings.push(finding);
    }

    /// Whether most MPI time that is not waiting is at call paths whose calls are mostly the polls of a loop.
    fn is_transfer_mostly_polling(&self) -> bool {
        let transfer = |cnode| self.paths.at(PathQuantity::Mpi, cnode) - self.waits.waiting[cnode];
        let is_polling = |&cnode: &usize| {
            2.0 * self.paths.at(PathQuantity::WaitingPolls, cnode) > self.paths.at(PathQuantity::Visits, cnode)
        };
        let cnodes = 0..self.anchor.cnodes.len();
        2.0 * cnodes.clone().filter(is_polling).map(transfer).sum::<f64>() > cnodes.map(transfer).sum()
    }

    /// The share of time in MPI and, if it says more, the share that ranks are not `busy`.
    ///
    /// The two differ when a rank has less time in the focus than the longest. It is not in MPI for the rest of the
    /// runtime, but that time is lost too.
    fn mpi_overview(&self, busy: &[f64]) -> [Option<ThresholdCheck>; 2] {
        let in_mpi = self.by_rank(|team, rank| self.communication_of(team, rank));
        let in_mpi = ThresholdCheck::at_most(MAX_ASPECT_SHARE, "Share of time in MPI", self.share(self.mean(&in_mpi)));
        let metric = match self.report.is_focused() {
            true => "Share of time in MPI or outside the focus",
            false => "Share of time in MPI or outside the window",
        };
        let lost = ThresholdCheck::at_most(MAX_ASPECT_SHARE, metric, self.share(self.report.runtime - self.mean(busy)));
        let adds_information = |lost: &ThresholdCheck| {
            in_mpi.is_some_and(|in_mpi| lost.value - in_mpi.value > MIN_ABSENCE || (lost.fails() && !in_mpi.fails()))
        };
        [in_mpi, lost.filter(adds_information)]
    }

    /// If the ranks' instructions are balanced although their times are not, the pattern is uneven speed.
    fn load_imbalance(&self, advice: &mut Advice, busy: &[f64]) {
        let loss = self.loss(advice, BudgetItem::LoadImbalance);
        // The balance of instructions compares threads, so it speaks of ranks only if each has one thread.
        let counters = self.report.counters.as_ref().filter(|_| self.report.locations == self.report.ranks);
        let balances =
            counters.and_then(|counters| counters.instruction_balance).zip(self.report.standard.load_balance);
        let is_speed = balances.is_some_and(|(instructions, time)| 1.0 - instructions < 0.5 * (1.0 - time));
        let pattern = if is_speed { IssuePattern::UnevenSpeed } else { IssuePattern::LoadImbalance };
        let check = match self.balance_of_runs() {
            None => ("Load Balance of ranks", self.report.io_apart.multiplicative.model.mpi_load_balance),
            in_runs => ("Load Balance of ranks in the runs themselves", in_runs),
        };
        let check = ThresholdCheck::at_least(MIN_BALANCE, check.0, check.1);
        let Some(mut finding) = self.finding(pattern, check, loss) else { return };
        let working = Vec::from_iter(busy.iter().zip(self.ranks).map(|(busy, rank)| busy - rank.lost_to_io()));
        let (mean, most) = (self.mean(&working), max(working.iter().copied()));
        let hidden_imbalance = self.hidden_imbalance().unwrap_or(0.0);
        finding.evidence = format!(
            "The busiest rank works for {}, and the mean rank for {}.",
            seconds(most + hidden_imbalance),
            seconds(mean)
        );
        if hidden_imbalance > most - mean {
            self.locate(&mut finding, &self.delays());
            finding.cure += " The busiest rank differs from run to run; the report on one run names it.";
        } else {
            finding.ranks = self.highest_ranks(&working);
            self.locate(&mut finding, &self.imbalance_by_path(loss, |rank| working[rank] > mean));
        }
        finding.when = self.when(|slice| slice.outside_mpi.most - slice.outside_mpi.mean);
        advice.findings.push(finding);
        if self.report.counters.as_ref().is_none_or(|counters| counters.instruction_balance.is_none()) {
            advice.add_unchecked("Whether ranks differ in work or in speed", self.needs_for_counters());
        }
    }

    /// The delays that have made others wait, or else the calls in which ranks have waited.
    ///
    /// The second kind is also used if ranks are left out of the report, because the delays of the remaining ranks are
    /// not the ones for which those ranks wait.
    fn delays(&self) -> LossByPath {
        let per_rank = |time: f64| time / self.ranks.len() as f64;
        let has_delays = (0..self.anchor.cnodes.len()).any(|cnode| self.waits.cost_at(cnode) > 0.0);
        match has_delays && !self.lacks_ranks {
            true => self.sampled_loss(|cnode| per_rank(self.waits.cost_at(cnode))),
            false => self.timed_loss(|cnode| per_rank(self.waits.waiting[cnode])),
        }
    }

    /// Names the MPI calls with the most `time` in the finding, and replaces its cure if most of that time is MPI
    /// starting or ending. `time` gives a cnode's seconds summed over locations, from which MPI-IO is subtracted here.
    /// Returns whether the usual cure still stands.
    fn attribute_to_mpi_calls(&self, finding: &mut Finding, time: impl Fn(usize) -> f64) -> bool {
        let loss = |cnode| (time(cnode) - self.paths.at(PathQuantity::MpiIo, cnode)).max(0.0) / self.ranks.len() as f64;
        self.locate(finding, &self.timed_loss(loss));
        let is_start_or_end = |&cnode: &usize| {
            matches!(&*self.anchor.region_of(cnode).name, "MPI_Init" | "MPI_Init_thread" | "MPI_Finalize")
        };
        let cnodes = 0..self.anchor.cnodes.len();
        if 2.0 * cnodes.clone().filter(is_start_or_end).map(loss).sum::<f64>() > cnodes.map(loss).sum() {
            finding.cure =
                "Most of this is MPI starting or ending, which no change to the messages shortens. It weighs less \
                 in a longer run."
                    .into();
            return false;
        }
        true
    }

    /// The mean bytes of a call, at the call paths that move any data. `None` if there are none.
    fn bytes_per_call(&self) -> Option<f64> {
        let calls = self
            .paths
            .all(PathQuantity::Visits)
            .zip(self.paths.all(PathQuantity::Bytes))
            .filter(|&(_, bytes)| bytes > 0.0);
        let calls: f64 = calls.map(|(calls, _)| calls).sum();
        (calls > 0.0).then(|| self.paths.total(PathQuantity::Bytes) / calls)
    }

    /// What the user must do to get Serialisation and Transfer.
    fn needs_for_ideal_runtime(&self) -> &'static str {
        self.needs_call_paths(match self.report.replay {
            _ if self.report.meaningless.is_some() => "a focus on whole phases, with their computation and their calls",
            None => self.by_tool(
                "a run with POPMETER_REPLAY=on",
                "a trace analysis (scalasca -analyze -t), or a run under popmeter",
            ),
            Some(replay) if replay.covers_only_start() => "a new run, as this one's replay covers only its start",
            Some(_) => "a run in which the master threads make the MPI calls",
        })
    }
}
