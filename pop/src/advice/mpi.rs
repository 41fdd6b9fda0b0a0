//! The MPI aspect, by the MPI level of the multiplicative model.

use super::{Advice, Aspect, Blame, Check, Evidence, MOST_SHARE, Pattern};
use crate::efficiency::{max, ratio};
use crate::path_sums::Sum;
use crate::sums::Input;
use crate::units::scaled;

const LEAST_BALANCE: f64 = 0.85;
const LEAST_SERIALISATION: f64 = 0.9;
const LEAST_TRANSFER: f64 = 0.9;
const LEAST_COMMUNICATION: f64 = 0.8;

impl Evidence<'_> {
    pub(super) fn mpi(&self, advice: &mut Advice) {
        if self.report.ranks == 1 && self.report.time.mpi == 0.0 {
            return;
        }
        // MPI's file calls belong to the I/O aspect. A rank that is out of the focus early counts as waiting.
        let busy = self.each(|team, rank| rank.outside_mpi + self.of_master(Input::MpiIo, team));
        let share = self.share(self.report.runtime - self.mean(&busy));
        if !advice.looks_into(Aspect::Mpi, [Check::at_most(MOST_SHARE, "Share of time in MPI", share)]) {
            return;
        }
        self.load_imbalance(advice);
        let (runtime, model, most) = (self.report.runtime, &self.report.multiplicative, max(busy));
        let Some(ideal) = model.mpi_transfer.map(|transfer| transfer * runtime) else {
            let check = Check::at_least(LEAST_COMMUNICATION, "Communication Efficiency", model.mpi_communication);
            let is_own_fault = |_: &Check| most < LEAST_COMMUNICATION * runtime;
            if let Some(finding) = advice.find(Pattern::Communication, check.filter(is_own_fault), runtime - most) {
                finding.call_paths = self.blame_mpi(|cnode| self.paths.at(Sum::Mpi, cnode));
            }
            return advice.lacks("Serialisation and Transfer", self.for_an_ideal_network());
        };
        let check = Check::at_least(LEAST_SERIALISATION, "Serialisation", model.mpi_serialisation);
        let is_own_fault = |_: &Check| most < LEAST_SERIALISATION * ideal;
        if let Some(finding) = advice.find(Pattern::Serialisation, check.filter(is_own_fault), ideal - most) {
            finding.call_paths = self.blame_delays();
            finding.ranks = self.standing_out(&self.each(|team, _| self.waits.cost_of(team)));
        }
        let check = Check::at_least(LEAST_TRANSFER, "Transfer", model.mpi_transfer);
        if let Some(finding) = advice.find(Pattern::Transfer, check, runtime - ideal) {
            finding.call_paths = self.blame_mpi(|cnode| self.paths.at(Sum::Mpi, cnode) - self.waits.waiting[cnode]);
            let moving = |team: &_, _: &_| self.of_master(Input::Mpi, team) - self.of_master(Input::CubeWaits, team);
            finding.ranks = self.standing_out(&self.each(moving));
            finding.cure.extend(
                self.bytes_per_call().map(|bytes| format!(" Here a call moves {} on average.", scaled(bytes, "B"))),
            );
        }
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
        let Some(finding) = advice.find(pattern, check, most - mean) else { return };
        finding.ranks = self.standing_out(&busy);
        finding.call_paths = self.blame(|cnode| {
            let sharing = self.paths.sharing[cnode];
            let excess = self.beyond_noise(cnode, sharing.most - sharing.mean, sharing.most);
            if busy[sharing.busiest] > mean { excess } else { 0.0 }
        });
        if self.report.counters.as_ref().is_none_or(|counters| counters.instruction_balance.is_none()) {
            advice.lacks("Whether ranks differ in work or in speed", self.for_counters());
        }
    }

    /// What has made others wait, or else where they have waited.
    fn blame_delays(&self) -> Vec<Blame> {
        let per_rank = |time: f64| time / self.ranks.len() as f64;
        let causes = self.blame(|cnode| {
            let useful = self.paths.at(Sum::Useful, cnode);
            let is_noise = self.beyond_noise(cnode, useful, useful) < useful;
            if is_noise || self.paths.at(Sum::MpiIo, cnode) > 0.0 { 0.0 } else { per_rank(self.waits.cost_at(cnode)) }
        });
        if causes.is_empty() { self.blame(|cnode| per_rank(self.waits.waiting[cnode])) } else { causes }
    }

    /// `time` is summed over locations, and holds MPI's file calls.
    fn blame_mpi(&self, time: impl Fn(usize) -> f64) -> Vec<Blame> {
        self.blame(|cnode| (time(cnode) - self.paths.at(Sum::MpiIo, cnode)) / self.ranks.len() as f64)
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
