//! The losses that POP's efficiencies count as useful time: allocating memory, page faults, other time in the kernel, and
//! formatting text. They are estimates, from samples and from the operating system's counts.

use popmeter_metrics::Metric;

use super::advisor::Advisor;
use super::attribution::noise;
use crate::convention::attribute;
use crate::format::units::{grouped, scaled, seconds};
use crate::input::libraries::{HiddenLoss, general_library};
use crate::models::location_sums::Quantity;
use crate::numeric::{max, total};
use crate::report::advice::{Advice, Finding};
use crate::report::budget::BudgetItem;
use crate::report::issue_patterns::IssuePattern;
use crate::sections::computation::hidden_losses::HiddenTime;
use crate::sections::path_sums::PathQuantity;

/// The smallest page of any supported system, in bytes. With larger pages, fewer faults are taken to be repeated.
const PAGE: f64 = 4096.0;
/// The most seconds in the kernel that one page fault is taken to explain. It takes about 0.5 us on bare metal, and
/// several times that in a virtual machine or if threads contend.
const MAX_FAULT_SECONDS: f64 = 4e-6;
/// The longest tick, in seconds, by which Linux divides CPU time between the program and the kernel.
const TICK: f64 = 0.01;
/// A sampled loss with fewer samples makes no finding.
const FEWEST_SAMPLES: f64 = 5.0;

/// The masters' and workers' seconds in the kernel that are known to be part of their useful time.
#[derive(Default)]
struct KernelTime {
    /// The page faults beyond those that touch a rank's peak memory once.
    repeated_faults: f64,
    in_repeated_faults: f64,
    /// What neither those nor the samples in the allocator explain.
    other: f64,
}

impl Advisor<'_> {
    /// `None` if the time in the kernel was not measured, or the focus is a part of the run, which it is not known for.
    fn kernel_time(&self) -> Option<KernelTime> {
        let counts = |metric| self.machine.without_helpers(self.anchor, metric);
        let is_known = self.machine.has(Metric::KernelTime) && self.focus.has_all_time && self.report.period.is_none();
        let kernel = counts(Metric::KernelTime).filter(|_| is_known)?;
        let (faults, peak) = (counts(Metric::PageFaults)?, counts(Metric::PeakMemory)?);
        let repeated =
            self.by_rank(|team, _| (total(&faults[team.threads.clone()]) - peak[team.master()] / PAGE).max(0.0));
        let repeated_faults = total(&repeated);
        let explained = self.hidden.allocation.total + self.report.measurement.sampling_seconds.unwrap_or(0.0);
        let unexplained = (total(&kernel) - self.report.io_apart.time - explained).max(0.0);
        let in_repeated_faults = unexplained.min(repeated_faults * MAX_FAULT_SECONDS);
        // MPI and OpenMP may spend any part of their time in the kernel, so only the excess is certain to be useful time.
        let not_useful = |thread| self.sums.at(Quantity::Time, thread) - self.sums.at(Quantity::USEFUL, thread);
        let certain: f64 = self.teams.threads().map(|thread| (kernel[thread] - not_useful(thread)).max(0.0)).sum();
        let other = (certain - explained - in_repeated_faults).max(0.0);
        Some(KernelTime { repeated_faults, in_repeated_faults, other })
    }

    /// Each hidden loss with its seconds, summed over threads, and one standard deviation of those.
    pub(super) fn hidden_in_useful_time(&self) -> [(BudgetItem, f64, f64); 3] {
        let (kernel, period) = (self.kernel_time().unwrap_or_default(), self.sampling_period().unwrap_or(0.0));
        let entry =
            |item, sampled: f64, ticked: f64| (item, sampled + ticked, (sampled * period + ticked * TICK).sqrt());
        [
            entry(BudgetItem::FormattedIo, self.hidden.formatting.total, 0.0),
            entry(BudgetItem::MemoryManagement, self.hidden.allocation.total, kernel.in_repeated_faults),
            entry(BudgetItem::KernelTime, 0.0, kernel.other),
        ]
    }

    /// The seconds of the runtime that a cnode spends in this kind of loss.
    pub(super) fn hidden_at(&self, kind: HiddenLoss, cnode: usize) -> f64 {
        match self.code.hidden[cnode] == Some(kind) {
            true => self.of_runtime(cnode, self.paths.without_helpers(PathQuantity::Useful, cnode)),
            false => 0.0,
        }
    }

    /// The seconds that the rank with most of this time has, or 0 if that rests on too few samples.
    pub(super) fn beyond_doubt(&self, time: &HiddenTime) -> f64 {
        let period = self.sampling_period().unwrap_or(0.0);
        let (mean, most) = (self.mean(&time.by_rank), max(time.by_rank.iter().copied()));
        match most - mean > noise(mean, period, self.ranks.len()) {
            _ if time.total < FEWEST_SAMPLES * period => 0.0,
            true => most,
            false => mean,
        }
    }

    /// Says why a finding costs more than its item in the budget, if it does by a point or more.
    pub(super) fn compare_with_budget(&self, finding: &mut Finding, advice: &Advice, item: BudgetItem) {
        let budgeted = self.loss(advice, item);
        if finding.loss > Some(budgeted + 0.01 * self.report.runtime) {
            finding.cure += &format!(
                " The budget gives {} for this, since it lists the time of the threads that wait meanwhile elsewhere.",
                self.percent(budgeted)
            );
        }
    }

    pub(super) fn memory_and_kernel(&self, advice: &mut Advice) {
        if self.report.computation.is_none() {
            let needs = self.needs_call_paths("samples (POPMETER_SAMPLE)");
            advice.add_unchecked("Allocation and formatting of text", needs);
        } else if self.anchor.attributes.contains_key(attribute::PRUNED) {
            advice.add_unchecked("Allocation and formatting of text", "the profile as it was before it was pruned");
        }
        let kernel = self.kernel_time().unwrap_or_else(|| {
            let needs = match self.machine.has(Metric::KernelTime) {
                true => "a report on the whole run",
                false => self.by_tool("a new run with the system's counts", "a run under popmeter"),
            };
            advice.add_unchecked("Page faults and time in the kernel", needs);
            KernelTime::default()
        });
        let in_allocator = self.beyond_doubt(&self.hidden.allocation);
        let in_faults = self.per_thread(kernel.in_repeated_faults);
        let in_faults = if kernel.in_repeated_faults < FEWEST_SAMPLES * TICK { 0.0 } else { in_faults };
        let loss = (in_allocator + in_faults).min(self.report.runtime);
        if let Some(mut finding) = self.finding(IssuePattern::MemoryManagement, None, loss) {
            finding.evidence =
                format!("By the samples, allocating and freeing take {} of the run.", self.percent(in_allocator));
            if in_faults > 0.0 {
                finding.evidence += &format!(
                    " {} page faults are on memory that was given back before ({}), and take about {} more.",
                    grouped(kernel.repeated_faults as u64),
                    scaled(kernel.repeated_faults * PAGE, "B"),
                    self.percent(in_faults)
                );
            }
            self.locate(&mut finding, &self.sampled_loss(|cnode| self.hidden_at(HiddenLoss::Allocation, cnode)));
            if in_allocator > in_faults {
                self.name_ranks(&mut finding, &self.hidden.allocation.by_rank);
            }
            self.compare_with_budget(&mut finding, advice, BudgetItem::MemoryManagement);
            advice.findings.push(finding);
        }
        let loss = if kernel.other < FEWEST_SAMPLES * TICK { 0.0 } else { self.loss(advice, BudgetItem::KernelTime) };
        if let Some(mut finding) = self.finding(IssuePattern::KernelTime, None, loss) {
            let faults = self.report.machine.map_or(0, |machine| machine.page_faults);
            finding.evidence = format!(
                "Outside MPI, OpenMP and file calls, the mean thread is in the kernel for at least {}. All threads have \
                 {} page faults.",
                seconds(loss),
                grouped(faults)
            );
            // A sample that falls into a system call is delivered in the C library's function for that call.
            let in_libc = |cnode: usize| {
                let is_libc = matches!(general_library(self.anchor.region_of(cnode)), Some("libc" | "linux"));
                let time = self.paths.without_helpers(PathQuantity::Useful, cnode);
                if is_libc && self.code.hidden[cnode].is_none() { self.per_thread(time) } else { 0.0 }
            };
            self.locate(&mut finding, &self.sampled_loss(in_libc));
            advice.findings.push(finding);
        }
    }
}
