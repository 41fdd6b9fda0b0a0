//! The OpenMP aspect.

use popmeter_metrics::TimeClass;

use super::{Advice, Aspect, Blame, Check, Evidence, MOST_SHARE, Pattern};
use crate::efficiency::ratio;
use crate::path_sums::Sum;
use crate::sums::Input;

const LEAST_BALANCE: f64 = 0.85;
const LEAST_AMDAHL: f64 = 0.8;
const LEAST_EFFECTIVE_TIME: f64 = 0.8;
const MOST_TASK_MANAGEMENT: f64 = 0.05;

impl Evidence<'_> {
    pub(super) fn openmp(&self, advice: &mut Advice) {
        let Some(in_runtime) = self.report.time.get(TimeClass::OpenMp) else {
            return advice.lacks("OpenMP", "a run in which OpenMP is measured; a note says what kept it from that");
        };
        if self.report.locations == self.report.ranks && in_runtime == 0.0 {
            return;
        }
        // Workers that are idle while their master is in MPI or I/O belong to those aspects.
        let lost = self.each(|team, _| {
            let stalled = (self.stall(Input::Mpi, team) + self.stall(Input::Io, team)) * (1.0 - 1.0 / team.size());
            self.of_team(Input::OpenMp, team) + (self.of_team(Input::Idle, team) - stalled).max(0.0)
        });
        let check = Check::at_most(MOST_SHARE, "Share of time in OpenMP or idle", self.share(self.mean(&lost)));
        if !advice.looks_into(Aspect::OpenMp, [check]) {
            return;
        }
        if self.report.period.is_some() {
            return advice
                .lacks("OpenMP's patterns", "a marked region or a function as the focus, in place of a period");
        }
        self.serial_code(advice);
        let (imbalance, is_imbalanced) = self.thread_imbalance(advice);
        let tasks = self.task_overhead(advice, is_imbalanced);
        self.synchronisation(advice, &imbalance, tasks, is_imbalanced);
    }

    fn per_thread(&self, time: f64) -> f64 {
        time / self.report.locations as f64
    }

    fn serial_code(&self, advice: &mut Advice) {
        let lost = self.each(|_, rank| rank.serial * (1.0 - 1.0 / rank.threads));
        let check = Check::at_least(LEAST_AMDAHL, "Amdahl Efficiency", self.report.cube.amdahl);
        if let Some(finding) = advice.find(Pattern::SerialCode, check, self.mean(&lost)) {
            let part = self.mean(&lost) / self.ranks.iter().map(|rank| rank.serial).sum::<f64>();
            finding.call_paths = self.blame_computation(|cnode| !self.focus.is_in_region(cnode), part);
            finding.ranks = self.standing_out(&lost);
        }
    }

    /// Gives what each rank loses to it, and whether that makes a finding.
    fn thread_imbalance(&self, advice: &mut Advice) -> (Vec<f64>, bool) {
        // Sums over executions can only make the balance look better than it is.
        let longest = self.each(|_, rank| rank.longest.unwrap_or(rank.most_useful_in_regions));
        let useful = self.each(|_, rank| rank.useful_in_regions / rank.threads);
        let lost: Vec<_> = longest.iter().zip(&useful).map(|(longest, useful)| (longest - useful).max(0.0)).collect();
        let check =
            Check::at_least(LEAST_BALANCE, "Load Balance of threads", ratio(self.mean(&useful), self.mean(&longest)));
        let Some(finding) = advice.find(Pattern::ThreadImbalance, check, self.mean(&lost)) else {
            return (lost, false);
        };
        finding.call_paths =
            self.blame_regions(|cnode| self.waiting_at_barrier(cnode) + self.paths.at(Sum::LimitedParallelism, cnode));
        finding.ranks = self.standing_out(&lost);
        (lost, true)
    }

    fn waiting_at_barrier(&self, cnode: usize) -> f64 {
        self.paths.at(if self.paths.has(Sum::BarrierWaits) { Sum::BarrierWaits } else { Sum::Barriers }, cnode)
    }

    /// Charges each cnode's time on all threads to its outermost parallel region.
    fn blame_regions(&self, time: impl Fn(usize) -> f64) -> Vec<Blame> {
        let mut by_region = vec![0.0; self.anchor.cnodes.len()];
        for (cnode, region) in self.focus.regions.iter().enumerate() {
            region.inspect(|&region| by_region[region] += self.per_thread(time(cnode)));
        }
        // The waits are timed directly, whatever was sampled in the region.
        self.blame(|region| by_region[region]).into_iter().map(|blame| Blame { samples: None, ..blame }).collect()
    }

    /// Gives the time of each thread that a finding accounts for.
    fn task_overhead(&self, advice: &mut Advice, is_imbalanced: bool) -> f64 {
        if !self.paths.has(Sum::TaskManagement) {
            if (0..self.anchor.cnodes.len()).any(|cnode| self.anchor.region_of(cnode).role == "task create") {
                advice.lacks("Task overhead", "a run under popmeter");
            }
            return 0.0;
        }
        let time = self.per_thread(self.paths.total(Sum::TaskManagement));
        let check = Check::at_most(MOST_TASK_MANAGEMENT, "Share of time in task management", self.share(time));
        let Some(finding) = advice.find(Pattern::TaskOverhead, check.filter(|_| !is_imbalanced), time) else {
            return 0.0;
        };
        finding.call_paths = self.blame(|cnode| self.per_thread(self.paths.at(Sum::TaskManagement, cnode)));
        // The other threads wait for tasks as long as making those takes.
        time * self.report.locations as f64 / self.ranks.len() as f64
    }

    /// Time in the runtime that imbalance and tasks do not account for.
    fn synchronisation(&self, advice: &mut Advice, imbalance: &[f64], tasks: f64, is_imbalanced: bool) {
        let in_runtime = self.each(|team, _| self.of_team(Input::OpenMp, team));
        let active = self.mean(&self.each(|team, _| self.of_team(Input::Time, team) - self.of_team(Input::Idle, team)));
        let rest: Vec<_> =
            in_runtime.iter().zip(imbalance).map(|(time, imbalance)| (time - imbalance - tasks).max(0.0)).collect();
        let rate = ratio(self.mean(&in_runtime), active).map(|share| 1.0 - share);
        let is_explained = (is_imbalanced || tasks > 0.0) && self.mean(&rest) <= (1.0 - LEAST_EFFECTIVE_TIME) * active;
        let check = Check::at_least(LEAST_EFFECTIVE_TIME, "Effective Time Rate", rate).filter(|_| !is_explained);
        let Some(finding) = advice.find(Pattern::ThreadSynchronisation, check, self.mean(&rest)) else { return };
        // Threads that have queued for a lock also reach the next barrier one by one.
        let own_time = |cnode| self.paths.at(Sum::OpenMp, cnode) - self.paths.at(Sum::BarrierWaits, cnode);
        finding.call_paths = self.blame(|cnode| self.per_thread(own_time(cnode)));
        finding.call_paths.iter_mut().for_each(|blame| blame.samples = None);
        finding.ranks = self.standing_out(&rest);
        if self.ranks.iter().any(|rank| rank.longest.is_none()) {
            finding.cure += " Time in barriers may also be imbalance that moves from thread to thread.";
            let needs = self.measure("a focus on whole parallel regions that are not nested", "a run under popmeter");
            advice.lacks("Balance of threads in each execution of a region", needs);
        }
    }
}
