//! The OpenMP aspect: time in the OpenMP runtime, and workers that are idle while their master computes.

use popmeter_metrics::TimeClass;

use super::advisor::{Advisor, MAX_ASPECT_SHARE};
use crate::models::location_sums::Quantity;
use crate::numeric::ratio;
use crate::report::advice::{Advice, CallPathLoss, ThresholdCheck};
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::sections::path_sums::PathQuantity;

/// The threshold for the threads' mean computation in parallel regions, as a share of the longest in each execution.
const MIN_BALANCE: f64 = 0.85;
/// The threshold for the Amdahl Efficiency of Cube's model.
const MIN_AMDAHL: f64 = 0.8;
/// The threshold for ProPE's Effective Time Rate: 1 - time in the OpenMP runtime / time that is not idle.
const MIN_EFFECTIVE_TIME: f64 = 0.8;
/// The largest acceptable share of all time in creating and managing tasks.
const MAX_TASK_MANAGEMENT: f64 = 0.05;

impl Advisor<'_> {
    /// Checks the share of time lost to OpenMP and, if that is too large, looks for serial code, imbalance, task
    /// overhead and synchronisation.
    pub(super) fn openmp(&self, advice: &mut Advice) {
        let Some(in_runtime) = self.report.time.get(TimeClass::OpenMp) else {
            advice.add_unchecked("OpenMP", "a run in which OpenMP is measured; a note says what kept it from that");
            return;
        };
        if self.report.locations == self.report.ranks && in_runtime == 0.0 {
            return;
        }
        // The idle time of workers whose master is in MPI or I/O belongs to those aspects, so it is subtracted.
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

    /// Converts a time that is summed over all threads into seconds of the runtime.
    fn per_thread(&self, time: f64) -> f64 {
        time / self.report.locations as f64
    }

    /// Checks Amdahl Efficiency. A fix saves at most what sharing the serial code among all threads would.
    fn serial_code(&self, advice: &mut Advice) {
        let lost = self.by_rank(|_, rank| rank.serial * (1.0 - 1.0 / rank.threads));
        let check = ThresholdCheck::at_least(MIN_AMDAHL, "Amdahl Efficiency", self.report.cube.amdahl);
        if let Some(finding) = advice.add_if_failed(IssuePattern::SerialCode, check, self.mean(&lost)) {
            let part = self.mean(&lost) / self.ranks.iter().map(|rank| rank.serial).sum::<f64>();
            finding.call_paths = self.costliest_computation(|cnode| !self.focus.is_in_region(cnode), part);
            finding.ranks = self.outlying_ranks(&lost);
        }
    }

    /// Checks the balance of threads in parallel regions. Returns the seconds that each rank loses to imbalance, and
    /// whether that has made a finding.
    fn thread_imbalance(&self, advice: &mut Advice) -> (Vec<f64>, bool) {
        // If the executions of regions cannot be told apart, each thread's total stands in. That can only make the
        // balance look better than it is, so it gives no false finding.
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

    /// The seconds that all threads wait in barriers at a cnode. If waiting was not measured, all time in barriers
    /// stands in.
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

    /// The parallel regions that lose most. `time` gives a cnode's loss on all threads, which is charged to its
    /// outermost region.
    fn costliest_regions(&self, time: impl Fn(usize) -> f64) -> Vec<CallPathLoss> {
        let mut by_region = vec![0.0; self.anchor.cnodes.len()];
        for (cnode, region) in self.focus.regions.iter().enumerate() {
            if let Some(region) = *region {
                by_region[region] += self.per_thread(time(cnode));
            }
        }
        // Waiting is timed directly, so these losses rest on no samples, even if the region has some.
        self.costliest_paths(|region| by_region[region])
            .into_iter()
            .map(|loss| CallPathLoss { samples: None, ..loss })
            .collect()
    }

    /// Checks the time in task management, unless imbalance has already explained the loss. Returns the seconds of each
    /// thread that the finding accounts for, or 0 without a finding.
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
        // While one thread of a rank creates tasks, the others wait for them, so each thread loses all of that time.
        time * self.report.locations as f64 / self.ranks.len() as f64
    }

    /// Checks the time in the OpenMP runtime that is not explained by each rank's `imbalance` or by `tasks`, which are
    /// the results of the two checks above.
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
        // Threads that have queued for a lock also reach the next barrier one by one. Waiting at barriers is left out,
        // so that the finding names the lock and not that barrier.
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
