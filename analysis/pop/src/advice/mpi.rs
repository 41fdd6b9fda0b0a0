//! The MPI aspect. Its checks use the MPI level of the multiplicative model, which goes by each master's time outside
//! MPI.

use super::advisor::{Advisor, MAX_ASPECT_SHARE};
use crate::format::units::scaled;
use crate::models::location_sums::Quantity;
use crate::numeric::{max, ratio};
use crate::report::advice::{Advice, CallPathLoss, Finding, ThresholdCheck};
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::sections::path_sums::PathQuantity;

// An efficiency below its threshold here makes a finding.
const MIN_BALANCE: f64 = 0.85;
const MIN_SERIALISATION: f64 = 0.9;
const MIN_TRANSFER: f64 = 0.9;
const MIN_COMMUNICATION: f64 = 0.8;
/// The overview has a second figure for the time that ranks spend outside the focus, if that exceeds this share of the
/// runtime.
const MIN_ABSENCE: f64 = 0.01;

impl Advisor<'_> {
    /// Checks the share of time in MPI and, if that is too large, Load Balance, Serialisation and Transfer. Without an
    /// ideal runtime, Communication Efficiency takes the place of the last two.
    pub(super) fn mpi(&self, advice: &mut Advice) {
        if self.report.ranks == 1 && self.report.time.mpi() == 0.0 {
            return;
        }
        // MPI-IO belongs to the I/O aspect, so here it counts as time outside MPI.
        let busy = self.by_rank(|team, rank| rank.outside_mpi + self.of_master(Quantity::MpiIo, team));
        if !advice.add_overview(Aspect::Mpi, self.mpi_overview(&busy)) {
            return;
        }
        self.load_imbalance(advice);
        let runtime = self.report.runtime;
        let model = &self.report.multiplicative;
        let most = max(busy) + self.hidden_imbalance().unwrap_or(0.0);
        // For a mean of runs with hidden imbalance, a check on the runs themselves replaces the one on their mean.
        let in_runs = |metric, threshold, whole| {
            self.hidden_imbalance().and(ThresholdCheck::at_least(threshold, metric, ratio(most, whole)))
        };
        let Some(ideal) = model.mpi_transfer.map(|transfer| transfer * runtime) else {
            let check =
                ThresholdCheck::at_least(MIN_COMMUNICATION, "Communication Efficiency", model.mpi_communication);
            let check =
                in_runs("Communication Efficiency in the runs themselves", MIN_COMMUNICATION, runtime).or(check);
            // A loss counts only if it is still too large once MPI-IO is taken as time outside MPI, as it is in `most`.
            let fails_without_file_io = |_: &ThresholdCheck| most < MIN_COMMUNICATION * runtime;
            if let Some(finding) =
                advice.add_if_failed(IssuePattern::Communication, check.filter(fails_without_file_io), runtime - most)
            {
                finding.cure.extend(self.caveat_for_a_mean());
                self.attribute_to_mpi_calls(finding, |cnode| self.paths.at(PathQuantity::Mpi, cnode));
            }
            advice.add_unchecked("Serialisation and Transfer", self.needs_for_ideal_runtime());
            return;
        };
        let check = ThresholdCheck::at_least(MIN_SERIALISATION, "Serialisation", model.mpi_serialisation);
        let check = in_runs("Serialisation in the runs themselves", MIN_SERIALISATION, ideal).or(check);
        let fails_without_file_io = |_: &ThresholdCheck| most < MIN_SERIALISATION * ideal;
        if let Some(finding) =
            advice.add_if_failed(IssuePattern::Serialisation, check.filter(fails_without_file_io), ideal - most)
        {
            finding.call_paths = self.costliest_delays();
            if self.lacks_ranks {
                finding.cure.insert_str(
                    0,
                    "That is where these ranks wait. The cause may lie in the ranks that are left out: \
                     report on all of them to see it. ",
                );
            } else {
                finding.ranks = self.outlying_ranks(&self.by_rank(|team, _| self.waits.cost_of(team)));
            }
            finding.cure.extend(self.caveat_for_a_mean());
        }
        let check = ThresholdCheck::at_least(MIN_TRANSFER, "Transfer", model.mpi_transfer);
        if let Some(finding) = advice.add_if_failed(IssuePattern::Transfer, check, runtime - ideal) {
            let waiting =
                |team: &_| self.of_master(Quantity::CubeWaits, team) + self.of_master(Quantity::PollingWaits, team);
            let transferring = |team: &_, _: &_| self.of_master(Quantity::MPI, team) - waiting(team);
            finding.ranks = self.outlying_ranks(&self.by_rank(transferring));
            if let Some(bytes) = self.bytes_per_call() {
                finding.cure += &format!(" Here a call moves {} on average.", scaled(bytes, "B"));
            }
            self.attribute_to_mpi_calls(finding, |cnode| {
                self.paths.at(PathQuantity::Mpi, cnode) - self.waits.waiting[cnode]
            });
            if self.is_transfer_mostly_polling() {
                finding.cure += " Most of this is in polling loops. Work of under 0.5 us between two polls counts as \
                                 time in MPI: if these loops do such work, poll less often and measure again.";
            }
        }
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
        let in_mpi =
            self.by_rank(|team, _| self.of_master(Quantity::MPI, team) - self.of_master(Quantity::MpiIo, team));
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

    /// Checks the Load Balance of ranks. If their instructions are balanced although their times are not, the pattern
    /// is uneven speed.
    fn load_imbalance(&self, advice: &mut Advice) {
        let busy = self.by_rank(|_, rank| rank.outside_mpi);
        let (mean, most) = (self.mean(&busy), max(busy.iter().copied()));
        // The balance of instructions compares threads, so it speaks of ranks only if each has one thread.
        let counters = self.report.counters.as_ref().filter(|_| self.report.locations == self.report.ranks);
        let instructions = counters.and_then(|counters| counters.instruction_balance);
        let is_time_uneven = self.report.standard.load_balance < Some(MIN_BALANCE);
        let is_speed = is_time_uneven && instructions >= Some(MIN_BALANCE);
        let pattern = if is_speed { IssuePattern::UnevenSpeed } else { IssuePattern::LoadImbalance };
        let check =
            ThresholdCheck::at_least(MIN_BALANCE, "Load Balance of ranks", self.report.multiplicative.mpi_load_balance);
        let in_runs = ThresholdCheck::at_least(
            MIN_BALANCE,
            "Load Balance of ranks in the runs themselves",
            self.balance_of_runs(),
        );
        let hidden_imbalance = self.hidden_imbalance().unwrap_or(0.0);
        let Some(finding) = advice.add_if_failed(pattern, in_runs.or(check), most + hidden_imbalance - mean) else {
            return;
        };
        if hidden_imbalance > most - mean {
            finding.call_paths = self.costliest_delays();
            finding.cure += " The busiest rank differs from run to run; the report on one run names it.";
        } else {
            finding.ranks = self.outlying_ranks(&busy);
            finding.call_paths = self.costliest_paths(|cnode| {
                let distribution = self.paths.distribution[cnode];
                let excess = self.beyond_noise(cnode, distribution.most - distribution.mean, distribution.most);
                if busy[distribution.busiest] > mean { excess } else { 0.0 }
            });
        }
        if self.report.counters.as_ref().is_none_or(|counters| counters.instruction_balance.is_none()) {
            advice.add_unchecked("Whether ranks differ in work or in speed", self.needs_for_counters());
        }
    }

    /// The call paths whose delays have made others wait, or else those in which ranks have waited.
    ///
    /// The second kind is also used if ranks are left out of the report, because the delays of the remaining ranks are
    /// not the ones for which those ranks wait.
    fn costliest_delays(&self) -> Vec<CallPathLoss> {
        let per_rank = |time: f64| time / self.ranks.len() as f64;
        let causes = self.costliest_paths(|cnode| {
            let useful = self.paths.at(PathQuantity::Useful, cnode);
            let is_noise = self.beyond_noise(cnode, useful, useful) < useful;
            // A delay is not named if it rests on too few samples, or if it is MPI-IO, which belongs to the I/O aspect.
            if is_noise || self.paths.at(PathQuantity::MpiIo, cnode) > 0.0 {
                0.0
            } else {
                per_rank(self.waits.cost_at(cnode))
            }
        });
        if causes.is_empty() || self.lacks_ranks {
            self.costliest_paths(|cnode| per_rank(self.waits.waiting[cnode]))
        } else {
            causes
        }
    }

    /// Names the MPI calls with the most `time` in the finding, and replaces its cure if most of that time is MPI
    /// starting or ending. `time` gives a cnode's seconds summed over locations, from which MPI-IO is subtracted here.
    fn attribute_to_mpi_calls(&self, finding: &mut Finding, time: impl Fn(usize) -> f64) {
        let loss = |cnode| (time(cnode) - self.paths.at(PathQuantity::MpiIo, cnode)).max(0.0) / self.ranks.len() as f64;
        finding.call_paths = self.costliest_paths(loss);
        let is_start_or_end = |&cnode: &usize| {
            matches!(&*self.anchor.region_of(cnode).name, "MPI_Init" | "MPI_Init_thread" | "MPI_Finalize")
        };
        let cnodes = 0..self.anchor.cnodes.len();
        if 2.0 * cnodes.clone().filter(is_start_or_end).map(loss).sum::<f64>() > cnodes.map(loss).sum() {
            finding.cure =
                "Most of this is MPI starting or ending, which no change to the messages shortens. It weighs less \
                 in a longer run."
                    .into();
        }
    }

    /// The mean bytes of the calls at the call paths that move any data.
    fn bytes_per_call(&self) -> Option<f64> {
        let calls = self
            .paths
            .all(PathQuantity::Visits)
            .zip(self.paths.all(PathQuantity::Bytes))
            .filter(|&(_, bytes)| bytes > 0.0);
        ratio(self.paths.total(PathQuantity::Bytes), calls.map(|(calls, _)| calls).sum())
    }

    /// What the user must do to get Serialisation and Transfer.
    fn needs_for_ideal_runtime(&self) -> &'static str {
        match self.report.replay {
            _ if self.report.period.is_some() => "a marked region or a function as the focus, in place of a period",
            None => self.by_tool(
                "a run with POPMETER_REPLAY=on",
                "a trace analysis (scalasca -analyze -t), or a run under popmeter",
            ),
            Some(replay) if replay.covers_only_start() => "a new run, as this one's replay covers only its start",
            Some(_) => "a run in which the master threads make the MPI calls",
        }
    }
}
