//! The MPI aspect, by the MPI level of the multiplicative model.

use super::{Advice, Aspect, Blame, Check, Evidence, Finding, MOST_SHARE, Pattern};
use crate::efficiency::{max, ratio};
use crate::path_sums::Sum;
use crate::sums::Input;
use crate::units::scaled;

const LEAST_BALANCE: f64 = 0.85;
const LEAST_SERIALISATION: f64 = 0.9;
const LEAST_TRANSFER: f64 = 0.9;
const LEAST_COMMUNICATION: f64 = 0.8;
/// Ranks that are absent for a smaller share of the time are not worth a figure in the overview.
const LEAST_ABSENCE: f64 = 0.01;

impl Evidence<'_> {
    pub(super) fn mpi(&self, advice: &mut Advice) {
        if self.report.ranks == 1 && self.report.time.mpi() == 0.0 {
            return;
        }
        // MPI's file calls belong to the I/O aspect.
        let busy = self.each(|team, rank| rank.outside_mpi + self.of_master(Input::MpiIo, team));
        if !advice.looks_into(Aspect::Mpi, self.mpi_overview(&busy)) {
            return;
        }
        self.load_imbalance(advice);
        let (runtime, model) = (self.report.runtime, &self.report.multiplicative);
        let most = max(busy) + self.evened_out().unwrap_or(0.0);
        let in_runs =
            |metric, threshold, whole| self.evened_out().and(Check::at_least(threshold, metric, ratio(most, whole)));
        let Some(ideal) = model.mpi_transfer.map(|transfer| transfer * runtime) else {
            let check = Check::at_least(LEAST_COMMUNICATION, "Communication Efficiency", model.mpi_communication);
            let check =
                in_runs("Communication Efficiency in the runs themselves", LEAST_COMMUNICATION, runtime).or(check);
            let is_own_fault = |_: &Check| most < LEAST_COMMUNICATION * runtime;
            if let Some(finding) = advice.find(Pattern::Communication, check.filter(is_own_fault), runtime - most) {
                finding.cure.extend(self.doubt_of_the_mean());
                self.blame_calls(finding, |cnode| self.paths.at(Sum::Mpi, cnode));
            }
            return advice.lacks("Serialisation and Transfer", self.for_an_ideal_network());
        };
        let check = Check::at_least(LEAST_SERIALISATION, "Serialisation", model.mpi_serialisation);
        let check = in_runs("Serialisation in the runs themselves", LEAST_SERIALISATION, ideal).or(check);
        let is_own_fault = |_: &Check| most < LEAST_SERIALISATION * ideal;
        if let Some(finding) = advice.find(Pattern::Serialisation, check.filter(is_own_fault), ideal - most) {
            finding.call_paths = self.blame_delays();
            if self.lacks_ranks {
                finding.cure.insert_str(0, "That is where these ranks wait. The cause may lie in the ranks that are left out: report on all of them to see it. ");
            } else {
                finding.ranks = self.standing_out(&self.each(|team, _| self.waits.cost_of(team)));
            }
            finding.cure.extend(self.doubt_of_the_mean());
        }
        let check = Check::at_least(LEAST_TRANSFER, "Transfer", model.mpi_transfer);
        if let Some(finding) = advice.find(Pattern::Transfer, check, runtime - ideal) {
            let moving = |team: &_, _: &_| self.of_master(Input::Mpi, team) - self.of_master(Input::CubeWaits, team);
            finding.ranks = self.standing_out(&self.each(moving));
            finding.cure.extend(
                self.bytes_per_call().map(|bytes| format!(" Here a call moves {} on average.", scaled(bytes, "B"))),
            );
            self.blame_calls(finding, |cnode| self.paths.at(Sum::Mpi, cnode) - self.waits.waiting[cnode]);
        }
    }

    /// A rank that has less time in the focus than the longest is not in MPI for the rest, but that time is lost too.
    fn mpi_overview(&self, busy: &[f64]) -> [Option<Check>; 2] {
        let in_mpi = self.each(|team, _| self.of_master(Input::Mpi, team) - self.of_master(Input::MpiIo, team));
        let in_mpi = Check::at_most(MOST_SHARE, "Share of time in MPI", self.share(self.mean(&in_mpi)));
        let metric = match self.report.is_focused() {
            true => "Share of time in MPI or outside the focus",
            false => "Share of time in MPI or outside the window",
        };
        let lost = Check::at_most(MOST_SHARE, metric, self.share(self.report.runtime - self.mean(busy)));
        let says_more = |lost: &Check| {
            in_mpi.is_some_and(|in_mpi| lost.value - in_mpi.value > LEAST_ABSENCE || (lost.fails() && !in_mpi.fails()))
        };
        [in_mpi, lost.filter(says_more)]
    }

    fn load_imbalance(&self, advice: &mut Advice) {
        let busy = self.each(|_, rank| rank.outside_mpi);
        let (mean, most) = (self.mean(&busy), max(busy.iter().copied()));
        // With threads, the instructions are compared over those and not over ranks.
        let counters = self.report.counters.as_ref().filter(|_| self.report.locations == self.report.ranks);
        let instructions = counters.and_then(|counters| counters.instruction_balance);
        let is_time_uneven = self.report.standard.load_balance < Some(LEAST_BALANCE);
        let is_speed = is_time_uneven && instructions >= Some(LEAST_BALANCE);
        let pattern = if is_speed { Pattern::UnevenSpeed } else { Pattern::LoadImbalance };
        let check =
            Check::at_least(LEAST_BALANCE, "Load Balance of ranks", self.report.multiplicative.mpi_load_balance);
        let in_runs =
            Check::at_least(LEAST_BALANCE, "Load Balance of ranks in the runs themselves", self.balance_of_runs());
        let evened_out = self.evened_out().unwrap_or(0.0);
        let Some(finding) = advice.find(pattern, in_runs.or(check), most + evened_out - mean) else { return };
        if evened_out > most - mean {
            finding.call_paths = self.blame_delays();
            finding.cure += " The busiest rank differs from run to run; the report on one run names it.";
        } else {
            finding.ranks = self.standing_out(&busy);
            finding.call_paths = self.blame(|cnode| {
                let sharing = self.paths.sharing[cnode];
                let excess = self.beyond_noise(cnode, sharing.most - sharing.mean, sharing.most);
                if busy[sharing.busiest] > mean { excess } else { 0.0 }
            });
        }
        if self.report.counters.as_ref().is_none_or(|counters| counters.instruction_balance.is_none()) {
            advice.lacks("Whether ranks differ in work or in speed", self.for_counters());
        }
    }

    /// What has made others wait, or else where they have waited. The delays of some ranks are not those that they suffer.
    fn blame_delays(&self) -> Vec<Blame> {
        let per_rank = |time: f64| time / self.ranks.len() as f64;
        let causes = self.blame(|cnode| {
            let useful = self.paths.at(Sum::Useful, cnode);
            let is_noise = self.beyond_noise(cnode, useful, useful) < useful;
            if is_noise || self.paths.at(Sum::MpiIo, cnode) > 0.0 { 0.0 } else { per_rank(self.waits.cost_at(cnode)) }
        });
        if causes.is_empty() || self.lacks_ranks {
            self.blame(|cnode| per_rank(self.waits.waiting[cnode]))
        } else {
            causes
        }
    }

    /// `time` is summed over locations, and holds MPI's file calls.
    fn blame_calls(&self, finding: &mut Finding, time: impl Fn(usize) -> f64) {
        let loss = |cnode| (time(cnode) - self.paths.at(Sum::MpiIo, cnode)).max(0.0) / self.ranks.len() as f64;
        finding.call_paths = self.blame(loss);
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

    fn bytes_per_call(&self) -> Option<f64> {
        let calls = self.paths.all(Sum::Visits).zip(self.paths.all(Sum::Bytes)).filter(|&(_, bytes)| bytes > 0.0);
        ratio(self.paths.total(Sum::Bytes), calls.map(|(calls, _)| calls).sum())
    }

    fn for_an_ideal_network(&self) -> &'static str {
        match self.report.replay {
            _ if self.report.period.is_some() => "a marked region or a function as the focus, in place of a period",
            None => self.measure(
                "a run with POPMETER_REPLAY=on",
                "a trace analysis (scalasca -analyze -t), or a run under popmeter",
            ),
            Some(replay) if replay.coverage < 1.0 => {
                "a replay of the whole run: raise POPMETER_DISK or POPMETER_REPLAY_TIME"
            }
            Some(_) => "a run in which the master threads make the MPI calls",
        }
    }
}
