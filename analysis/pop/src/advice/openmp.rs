//! The OpenMP aspect.

use popmeter_metrics::TimeClass;

use super::advisor::{Advisor, MAX_ASPECT_SHARE};
use crate::models::location_sums::Quantity;
use crate::numeric::ratio;
use crate::report::advice::{Advice, CallPathLoss, ThresholdCheck};
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::sections::path_sums::PathQuantity;

const MIN_BALANCE: f64 = 0.85;
const MIN_AMDAHL: f64 = 0.8;
const MIN_EFFECTIVE_TIME: f64 = 0.8;
const MAX_TASK_MANAGEMENT: f64 = 0.05;

impl Advisor<'_> {
    pub(super) fn openmp(&self, advice: &mut Advice) {
        let Some(in_runtime) = self.report.time.get(TimeClass::OpenMp) else {
            advice.add_unchecked("OpenMP", "a run in which OpenMP is measured; a note says what kept it from that");
            return;
        };
        if self.report.locations == self.report.ranks && in_runtime == 0.0 {
            return;
        }
        // Workers that are idle while their master is in MPI or I/O belong to those aspects.
        let lost = self.by_rank(|team, _| {
            let stalled = (self.serial_time_in(Quantity::MPI, team) + self.serial_time_in(Quantity::IO, team))
                * (1.0 - 1.0 / team.size());
            self.of_team(Quantity::OPENMP, team) + (self.of_team(Quantity::IDLE, team) - stalled).max(0.0)
        });
        let check =
            ThresholdCheck::at_most(MAX_ASPECT_SHARE, "Share of time in OpenMP or idle", self.share(self.mean(&lost)));
        if !advice.add_overview(Aspect::OpenMp, [check]) {
            return;
        }
        if self.report.period.is_some() {
            advice
                .add_unchecked("OpenMP's patterns", "a marked region or a function as the focus, in place of a period");
            return;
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
        let lost = self.by_rank(|_, rank| rank.serial * (1.0 - 1.0 / rank.threads));
        let check = ThresholdCheck::at_least(MIN_AMDAHL, "Amdahl Efficiency", self.report.cube.amdahl);
        if let Some(finding) = advice.add_if_failed(IssuePattern::SerialCode, check, self.mean(&lost)) {
            let part = self.mean(&lost) / self.ranks.iter().map(|rank| rank.serial).sum::<f64>();
            finding.call_paths = self.costliest_computation(|cnode| !self.focus.is_in_region(cnode), part);
            finding.ranks = self.outlying_ranks(&lost);
        }
    }

    /// Gives what each rank loses to it, and whether that makes a finding.
    fn thread_imbalance(&self, advice: &mut Advice) -> (Vec<f64>, bool) {
        // Sums over executions can only make the balance look better than it is.
        let longest = self.by_rank(|_, rank| rank.longest.unwrap_or(rank.most_useful_in_regions));
        let useful = self.by_rank(|_, rank| rank.useful_in_regions / rank.threads);
        let lost: Vec<_> = longest.iter().zip(&useful).map(|(longest, useful)| (longest - useful).max(0.0)).collect();
        let check = ThresholdCheck::at_least(
            MIN_BALANCE,
            "Load Balance of threads",
            ratio(self.mean(&useful), self.mean(&longest)),
        );
        let Some(finding) = advice.add_if_failed(IssuePattern::ThreadImbalance, check, self.mean(&lost)) else {
            return (lost, false);
        };
        finding.call_paths = self.costliest_regions(|cnode| {
            self.waiting_at_barrier(cnode) + self.paths.at(PathQuantity::LimitedParallelism, cnode)
        });
        finding.ranks = self.outlying_ranks(&lost);
        (lost, true)
    }

    fn waiting_at_barrier(&self, cnode: usize) -> f64 {
        self.paths.at(
            if self.paths.has(PathQuantity::BarrierWaits) {
                PathQuantity::BarrierWaits
            } else {
                PathQuantity::Barriers
            },
            cnode,
        )
    }

    /// Charges each cnode's time on all threads to its outermost parallel region.
    fn costliest_regions(&self, time: impl Fn(usize) -> f64) -> Vec<CallPathLoss> {
        let mut by_region = vec![0.0; self.anchor.cnodes.len()];
        for (cnode, region) in self.focus.regions.iter().enumerate() {
            if let Some(region) = *region {
                by_region[region] += self.per_thread(time(cnode));
            }
        }
        // The waits are timed directly, whatever was sampled in the region.
        self.costliest_paths(|region| by_region[region])
            .into_iter()
            .map(|loss| CallPathLoss { samples: None, ..loss })
            .collect()
    }

    /// Gives the time of each thread that a finding accounts for.
    fn task_overhead(&self, advice: &mut Advice, is_imbalanced: bool) -> f64 {
        if !self.paths.has(PathQuantity::TaskManagement) {
            if (0..self.anchor.cnodes.len()).any(|cnode| self.anchor.region_of(cnode).role == "task create") {
                advice.add_unchecked("Task overhead", "a run under popmeter");
            }
            return 0.0;
        }
        let time = self.per_thread(self.paths.total(PathQuantity::TaskManagement));
        let check = ThresholdCheck::at_most(MAX_TASK_MANAGEMENT, "Share of time in task management", self.share(time));
        let Some(finding) = advice.add_if_failed(IssuePattern::TaskOverhead, check.filter(|_| !is_imbalanced), time)
        else {
            return 0.0;
        };
        finding.call_paths =
            self.costliest_paths(|cnode| self.per_thread(self.paths.at(PathQuantity::TaskManagement, cnode)));
        // The other threads wait for tasks as long as making those takes.
        time * self.report.locations as f64 / self.ranks.len() as f64
    }

    /// Time in the runtime that imbalance and tasks do not account for.
    fn synchronisation(&self, advice: &mut Advice, imbalance: &[f64], tasks: f64, is_imbalanced: bool) {
        let in_runtime = self.by_rank(|team, _| self.of_team(Quantity::OPENMP, team));
        let active =
            self.mean(&self.by_rank(|team, _| self.of_team(Quantity::Time, team) - self.of_team(Quantity::IDLE, team)));
        let rest: Vec<_> =
            in_runtime.iter().zip(imbalance).map(|(time, imbalance)| (time - imbalance - tasks).max(0.0)).collect();
        let rate = ratio(self.mean(&in_runtime), active).map(|share| 1.0 - share);
        let is_explained = (is_imbalanced || tasks > 0.0) && self.mean(&rest) <= (1.0 - MIN_EFFECTIVE_TIME) * active;
        let check = ThresholdCheck::at_least(MIN_EFFECTIVE_TIME, "Effective Time Rate", rate).filter(|_| !is_explained);
        let Some(finding) = advice.add_if_failed(IssuePattern::ThreadSynchronisation, check, self.mean(&rest)) else {
            return;
        };
        // Threads that have queued for a lock also reach the next barrier one by one.
        let own_time =
            |cnode| self.paths.at(PathQuantity::OpenMp, cnode) - self.paths.at(PathQuantity::BarrierWaits, cnode);
        finding.call_paths = self.costliest_paths(|cnode| self.per_thread(own_time(cnode)));
        for loss in &mut finding.call_paths {
            loss.samples = None;
        }
        finding.ranks = self.outlying_ranks(&rest);
        if self.ranks.iter().any(|rank| rank.longest.is_none()) {
            finding.cure += " Time in barriers may also be imbalance that moves from thread to thread.";
            let needs = self.by_tool("a focus on whole parallel regions that are not nested", "a run under popmeter");
            advice.add_unchecked("Balance of threads in each execution of a region", needs);
        }
    }
}
