//! The OpenMP aspect: time in the OpenMP runtime, and workers that are idle while their master computes. It also covers
//! the pools of threads outside OpenMP.

use popmeter_metrics::TimeClass;

use super::advisor::{Advisor, MAX_ASPECT_SHARE};
use super::budget::RankLosses;
use super::places::LossByPath;
use crate::format::units::seconds;
use crate::models::efficiencies::MeaninglessFactors;
use crate::models::location_sums::Quantity;
use crate::numeric::ratio;
use crate::report::advice::{Advice, ThresholdCheck};
use crate::report::budget::BudgetItem;
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::sections::path_sums::PathQuantity;
use crate::sections::slices::SliceEfficiencies;

/// ProPE's threshold for the balance of threads.
const MIN_BALANCE: f64 = 0.85;
/// The threshold for the Amdahl Efficiency of Cube's model.
const MIN_AMDAHL: f64 = 0.8;
/// The threshold for ProPE's Effective Time Rate: 1 - time in the OpenMP runtime / time that is not idle.
const MIN_EFFECTIVE_TIME: f64 = 0.8;
/// Threads that queue for a lock lose as much again at the next barrier. A loss of over so many times the time in locks
/// and forks has another cause.
const MAX_WAITING_PER_LOCK: f64 = 3.0;

fn in_openmp(slice: &SliceEfficiencies) -> f64 {
    slice.time.get(TimeClass::OpenMp).unwrap_or(0.0)
}

impl Advisor<'_> {
    /// Adds the overview of OpenMP, and a finding for each large loss within ranks.
    pub(super) fn openmp(&self, advice: &mut Advice) {
        let Some(in_runtime) = self.report.time.get(TimeClass::OpenMp) else {
            advice.add_unchecked("OpenMP", "a run in which OpenMP is measured; a note says what kept it from that");
            return;
        };
        if self.report.locations == self.report.ranks && in_runtime == 0.0 {
            return;
        }
        let losses = self.losses_by_rank();
        let by_rank = |of: fn(&RankLosses) -> f64| {
            Vec::from_iter(losses.iter().zip(self.ranks).map(|(losses, rank)| of(losses) / rank.threads))
        };
        let lost = self
            .mean(&by_rank(|rank| rank.serial_code + rank.thread_imbalance + rank.synchronisation + rank.idle_pool));
        let check = ThresholdCheck::at_most(MAX_ASPECT_SHARE, "Share of time in OpenMP or idle", self.share(lost));
        advice.add_overview(Aspect::OpenMp, [check]);
        self.serial_code(advice, &by_rank(|rank| rank.serial_code));
        self.thread_imbalance(advice, &by_rank(|rank| rank.thread_imbalance));
        self.idle_pool(advice, &by_rank(|rank| rank.idle_pool));
        self.task_overhead(advice);
        self.synchronisation(advice, &by_rank(|rank| rank.synchronisation));
    }

    /// A fix saves at most what sharing the serial code among all threads would.
    fn serial_code(&self, advice: &mut Advice, by_rank: &[f64]) {
        let check = ThresholdCheck::at_least(MIN_AMDAHL, "Amdahl Efficiency", self.report.cube.amdahl);
        let loss = self.loss(advice, BudgetItem::SerialCode);
        let Some(mut finding) = self.finding(IssuePattern::SerialCode, check, loss) else { return };
        let threads = self.report.locations as f64 / self.ranks.len() as f64;
        let serial = loss * threads / (threads - 1.0);
        finding.evidence =
            format!("The mean master computes alone for {} ({} of the run).", seconds(serial), self.percent(serial));
        let lost = |cnode| {
            let useful = self.paths.without_helpers(PathQuantity::Useful, cnode);
            if self.focus.is_in_region(cnode) { 0.0 } else { self.of_runtime(cnode, useful) * (1.0 - 1.0 / threads) }
        };
        self.locate(&mut finding, &self.sampled_loss(lost));
        self.name_ranks(&mut finding, by_rank);
        finding.when =
            self.when(|slice| slice.time.get(TimeClass::Idle).unwrap_or(0.0) - (threads - 1.0) * slice.time.mpi());
        advice.findings.push(finding);
    }

    fn idle_pool(&self, advice: &mut Advice, by_rank: &[f64]) {
        let loss = self.loss(advice, BudgetItem::IdlePool);
        let Some(mut finding) = self.finding(IssuePattern::IdlePool, None, loss) else { return };
        let waiting = self.report.time.get(TimeClass::ThreadWait).unwrap_or(0.0) / self.ranks.len() as f64;
        finding.evidence = format!("The mean thread has nothing to compute for {}.", seconds(loss));
        if self.is_large(waiting) {
            finding.evidence += &format!(" The mean master blocks or spins for {}.", seconds(waiting));
        }
        let is_in_call = |cnode| [PathQuantity::Mpi, PathQuantity::Io].iter().any(|&of| self.paths.at(of, cnode) > 0.0);
        let lost =
            |cnode| if is_in_call(cnode) { 0.0 } else { self.per_thread(self.paths.at(PathQuantity::Idle, cnode)) };
        self.locate(&mut finding, &self.sampled_loss(lost));
        self.name_ranks(&mut finding, by_rank);
        let others = self.report.locations as f64 / self.ranks.len() as f64 - 1.0;
        finding.when = self.when(|slice| {
            let time = |class| slice.time.get(class).unwrap_or(0.0);
            time(TimeClass::Idle) + time(TimeClass::ThreadWait) - others * slice.time.mpi()
        });
        advice.findings.push(finding);
    }

    fn thread_imbalance(&self, advice: &mut Advice, by_rank: &[f64]) {
        let value = self.report.additive.openmp_load_balance;
        let check = ThresholdCheck::at_least(MIN_BALANCE, "Load Balance of threads", value);
        let loss = self.loss(advice, BudgetItem::ThreadImbalance);
        let Some(mut finding) = self.finding(IssuePattern::ThreadImbalance, check, loss) else { return };
        let mean = self.per_thread(self.ranks.iter().map(|rank| rank.useful_in_regions).sum());
        finding.evidence = format!(
            "In parallel regions, the busiest thread computes for {}, and the mean thread for {}.",
            seconds(mean + loss),
            seconds(mean)
        );
        self.locate(&mut finding, &self.thread_imbalance_by_path());
        self.name_ranks(&mut finding, by_rank);
        finding.when = self.when(in_openmp);
        advice.findings.push(finding);
    }

    /// What balancing each outermost parallel region would save. Inside a region, it is what balancing each function would.
    fn thread_imbalance_by_path(&self) -> LossByPath {
        let at = |quantity, cnode| self.paths.without_helpers(quantity, cnode);
        if self.report.meaningless == Some(MeaninglessFactors::InsideRegion) {
            let excess = |cnode: usize| self.paths.balance[cnode].map_or(0.0, |balance| 1.0 / balance - 1.0);
            return self.sampled_loss(|cnode| self.per_thread(at(PathQuantity::Useful, cnode) * excess(cnode)));
        }
        // Without the longest computation of each execution, the waiting in barriers stands in, or else all time in them.
        let knows_longest = self.ranks.iter().all(|rank| rank.longest.is_some());
        let has_waits = self.paths.has(PathQuantity::BarrierWaits);
        let barriers = if has_waits { PathQuantity::BarrierWaits } else { PathQuantity::Barriers };
        let mut by_region = vec![0.0; self.anchor.cnodes.len()];
        for (cnode, region) in self.focus.regions.iter().enumerate() {
            let Some(region) = *region else { continue };
            by_region[region] += match knows_longest {
                true => at(PathQuantity::LongestComputation, cnode) - at(PathQuantity::Useful, cnode),
                false => at(barriers, cnode) + at(PathQuantity::LimitedParallelism, cnode),
            };
        }
        self.timed_loss(|region| self.per_thread(by_region[region]))
    }

    fn task_overhead(&self, advice: &mut Advice) {
        if !self.paths.has(PathQuantity::TaskManagement)
            && (0..self.anchor.cnodes.len()).any(|cnode| self.anchor.region_of(cnode).role == "task create")
        {
            advice.add_unchecked("Task overhead", "a run under popmeter");
        }
        let loss = self.loss(advice, BudgetItem::TaskOverhead);
        let Some(mut finding) = self.finding(IssuePattern::TaskOverhead, None, loss) else { return };
        let per_rank = |time: f64| time / self.ranks.len() as f64;
        finding.evidence = format!(
            "Creating and managing tasks takes the mean rank {}, and other threads wait for them meanwhile.",
            seconds(per_rank(self.paths.total(PathQuantity::TaskManagement)))
        );
        self.locate(
            &mut finding,
            &self.timed_loss(|cnode| per_rank(self.paths.at(PathQuantity::TaskManagement, cnode))),
        );
        finding.when = self.when(in_openmp);
        advice.findings.push(finding);
    }

    /// The time in the OpenMP runtime that neither imbalance nor tasks explain.
    fn synchronisation(&self, advice: &mut Advice, by_rank: &[f64]) {
        let mean = |quantity| self.mean(&self.by_rank(|team, _| self.of_team(quantity, team)));
        let rate = ratio(mean(Quantity::OPENMP), mean(Quantity::Time) - mean(Quantity::IDLE)).map(|share| 1.0 - share);
        let check = ThresholdCheck::at_least(MIN_EFFECTIVE_TIME, "Effective Time Rate", rate);
        let loss = self.loss(advice, BudgetItem::ThreadSynchronisation);
        let Some(mut finding) = self.finding(IssuePattern::ThreadSynchronisation, check, loss) else { return };
        let knows_imbalance = self.ranks.iter().all(|rank| rank.longest.is_some());
        let spent = format!("mean thread spends {} in forks, barriers and locks.", seconds(loss));
        finding.evidence = match knows_imbalance {
            true => format!("Apart from imbalance, the {spent}"),
            false => format!("The {spent} The time in barriers may be imbalance, which this profile cannot tell."),
        };
        // Threads that have queued for a lock also reach the next barrier one by one. Waiting at barriers is left out,
        // so that the finding names the lock and not that barrier, unless that would leave most of the loss unplaced.
        let in_runtime = |cnode| self.per_thread(self.paths.at(PathQuantity::OpenMp, cnode));
        let own = |cnode| in_runtime(cnode) - self.per_thread(self.paths.at(PathQuantity::BarrierWaits, cnode));
        let all_own: f64 = (0..self.anchor.cnodes.len()).map(own).sum();
        let by_path = match ratio(loss, all_own).filter(|&scale| scale <= MAX_WAITING_PER_LOCK) {
            Some(scale) => self.timed_loss(|cnode| scale * own(cnode)),
            None => self.timed_loss(in_runtime),
        };
        self.locate(&mut finding, &by_path);
        self.name_ranks(&mut finding, by_rank);
        finding.when = self.when(in_openmp);
        if !knows_imbalance {
            finding.cure += " If the threads' work is unequal, try schedule(dynamic) first.";
            let needs = self.by_tool("a focus on whole parallel regions that are not nested", "a run under popmeter");
            advice.add_unchecked("Balance of threads in each execution of a region", self.needs_call_paths(needs));
        }
        advice.findings.push(finding);
    }
}
