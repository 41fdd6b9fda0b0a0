//! The I/O aspect: file calls, through POSIX or stdio and through MPI-IO, and the formatting of text for them.

use popmeter_metrics::TimeClass;

use super::advisor::{Advisor, MAX_ASPECT_SHARE};
use crate::focus::request::Period;
use crate::format::units::{count, scaled, seconds};
use crate::input::libraries::{HiddenLoss, is_formatted_call};
use crate::numeric::ratio;
use crate::report::advice::{Advice, Finding, ThresholdCheck};
use crate::report::budget::BudgetItem;
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::sections::path_sums::PathQuantity;

/// The share of the file system's peak bandwidth below which the rate of I/O, and not its volume, is at fault.
const MIN_BANDWIDTH: f64 = 0.8;
/// File calls are small if a function's calls move fewer bytes than this on average, which is a file system's usual block.
const SMALL_BYTES: f64 = 4096.0;
/// They are many if that function makes at least so many.
const MANY_CALLS: f64 = 100.0;

/// How a call path uses files.
#[derive(Clone, Copy, PartialEq)]
enum FileUse {
    /// It is `fprintf`, `fscanf` or one of their kin.
    Formatted,
    Small,
    Other,
}

impl Advisor<'_> {
    /// A cnode's seconds in file calls, summed over the masters and workers.
    fn file_time(&self, cnode: usize) -> f64 {
        self.paths.without_helpers(PathQuantity::Io, cnode) + self.paths.without_helpers(PathQuantity::MpiIo, cnode)
    }

    /// How each cnode uses files. A function's calls are judged together, so that the seek or flush that comes with each
    /// small write counts too.
    fn file_uses(&self) -> Vec<FileUse> {
        let cnodes = 0..self.anchor.cnodes.len();
        let is_formatted = |cnode| is_formatted_call(&self.anchor.region_of(cnode).name);
        let mut calls_and_bytes = vec![(0.0, 0.0); cnodes.len()];
        for cnode in cnodes.clone() {
            let (calls, bytes) = &mut calls_and_bytes[self.code.owner[cnode]];
            let moved = self.paths.at(PathQuantity::FileBytes, cnode);
            *calls += if moved > 0.0 { self.paths.at(PathQuantity::FileOperations, cnode) } else { 0.0 };
            *bytes += moved;
        }
        Vec::from_iter(cnodes.map(|cnode| match calls_and_bytes[self.code.owner[cnode]] {
            _ if is_formatted(cnode) => FileUse::Formatted,
            (calls, bytes) if calls >= MANY_CALLS && bytes < SMALL_BYTES * calls => FileUse::Small,
            _ => FileUse::Other,
        }))
    }

    /// Adds the overview of I/O, and the findings of formatted I/O, of small calls, and of the I/O that remains.
    pub(super) fn io(&self, advice: &mut Advice) {
        let has_posix = self.report.time.get(TimeClass::Io).is_some();
        if !has_posix {
            let needs =
                self.by_tool("a run with POPMETER_IO=on", "a build with scorep --io=posix, or a run under popmeter");
            advice.add_unchecked("File I/O outside MPI", needs);
        }
        let by_rank = self.by_rank(|_, rank| rank.lost_to_io());
        let share = self.share(self.mean(&by_rank)).filter(|&share| has_posix || share > 0.0);
        let share = ThresholdCheck::at_most(MAX_ASPECT_SHARE, "Share of time in file I/O", share);
        advice.add_overview(Aspect::Io, [share]);

        // Each call path's part of the loss includes its part of the waiting that file calls cause.
        let mut remaining = self.loss(advice, BudgetItem::Io) + self.loss(advice, BudgetItem::WaitingForIo);
        let cnodes = 0..self.anchor.cnodes.len();
        let of_runtime = |cnode| self.of_runtime(cnode, self.file_time(cnode));
        let scale = ratio(remaining, cnodes.clone().map(of_runtime).sum()).unwrap_or(0.0);
        let mut uses = self.file_uses();
        let lost =
            |uses: &[FileUse], kind, cnode: usize| if uses[cnode] == kind { scale * of_runtime(cnode) } else { 0.0 };
        let total = |uses: &[FileUse], kind| cnodes.clone().map(|cnode| lost(uses, kind, cnode)).sum::<f64>();

        let (in_calls, in_formatting) = (total(&uses, FileUse::Formatted), self.beyond_doubt(&self.hidden.formatting));
        let loss = (in_calls + in_formatting).min(self.report.runtime);
        match self.finding(IssuePattern::FormattedIo, None, loss) {
            Some(mut finding) => {
                let sampled = |cnode| self.hidden_at(HiddenLoss::Formatting, cnode);
                let sampled_scale = ratio(in_formatting, cnodes.clone().map(sampled).sum()).unwrap_or(0.0);
                let by_path = |cnode| lost(&uses, FileUse::Formatted, cnode) + sampled_scale * sampled(cnode);
                self.locate(&mut finding, &self.sampled_loss(by_path));
                self.describe_formatting(&mut finding);
                self.name_ranks(
                    &mut finding,
                    if in_calls > in_formatting { &by_rank } else { &self.hidden.formatting.by_rank },
                );
                finding.when = self.when_io();
                if in_calls < 0.01 * self.report.runtime {
                    self.compare_with_budget(&mut finding, advice, BudgetItem::FormattedIo);
                }
                advice.findings.push(finding);
                remaining -= in_calls;
            }
            None => uses.iter_mut().filter(|kind| **kind == FileUse::Formatted).for_each(|kind| *kind = FileUse::Other),
        }
        match self.finding(IssuePattern::SmallIo, share, total(&uses, FileUse::Small)) {
            Some(mut finding) => {
                self.describe_small_calls(&mut finding, &uses);
                self.locate(&mut finding, &self.timed_loss(|cnode| lost(&uses, FileUse::Small, cnode)));
                self.name_ranks(&mut finding, &by_rank);
                finding.when = self.when_io();
                advice.findings.push(finding);
                remaining -= total(&uses, FileUse::Small);
            }
            None => uses.iter_mut().filter(|kind| **kind == FileUse::Small).for_each(|kind| *kind = FileUse::Other),
        }
        let Some(mut finding) = self.bandwidth_or_volume(share, remaining) else { return };
        self.locate(&mut finding, &self.timed_loss(|cnode| lost(&uses, FileUse::Other, cnode)));
        let is_all = uses.iter().all(|&kind| kind == FileUse::Other);
        let rate = self.report.io.bandwidth.filter(|_| is_all && self.report.period.is_none());
        finding.evidence = format!(
            "{} calls take {} of the run, with the time that others wait for them.{}",
            if is_all { "File" } else { "The other file" },
            self.percent(remaining),
            rate.map(|rate| format!(" They move {}.", scaled(rate, "B/s"))).unwrap_or_default()
        );
        self.name_ranks(&mut finding, &by_rank);
        finding.when = self.when_io();
        advice.findings.push(finding);
        if self.peaks.io_bandwidth.is_none() {
            advice.add_unchecked("I/O bandwidth", "--peak-io, from a benchmark such as IOR with as many ranks");
        }
    }

    /// The finding for a `loss` in file calls that are neither small nor formatted.
    fn bandwidth_or_volume(&self, share: Option<ThresholdCheck>, loss: f64) -> Option<Finding> {
        let achieved = self.report.io.bandwidth.filter(|_| self.report.period.is_none());
        let of_peak = achieved.zip(self.peaks.io_bandwidth).and_then(|(achieved, peak)| ratio(achieved, peak));
        match ThresholdCheck::at_least(MIN_BANDWIDTH, "I/O bandwidth against its peak", of_peak) {
            Some(check) if check.fails() && self.is_large(loss * (1.0 - check.value)) => {
                self.finding(IssuePattern::IoBandwidth, Some(check), loss * (1.0 - check.value))
            }
            Some(check) if !check.fails() => self.finding(IssuePattern::IoVolume, share, loss),
            _ => self.finding(IssuePattern::IoBound, share, loss),
        }
    }

    /// When the file calls are made. Time slices do not tell MPI's from its other calls, so they must be mostly POSIX's.
    fn when_io(&self) -> Option<Period<f64>> {
        let is_posix = 2.0 * self.report.time.get(TimeClass::Io)? > self.report.io_apart.time;
        self.when(|slice| slice.time.get(TimeClass::Io).unwrap_or(0.0)).filter(|_| is_posix)
    }

    fn describe_formatting(&self, finding: &mut Finding) {
        let loss = finding.loss.unwrap_or(0.0);
        finding.evidence = format!("Converting between numbers and text takes {} of the run.", self.percent(loss));
        let bytes = self.paths.total(PathQuantity::FileBytes);
        if let Some(rate) = ratio(bytes, loss).filter(|&rate| rate > 0.0) {
            finding.evidence +=
                &format!(" With that, the job moves its {} at {}.", scaled(bytes, "B"), scaled(rate, "B/s"));
        }
    }

    fn describe_small_calls(&self, finding: &mut Finding, uses: &[FileUse]) {
        let small = || (0..uses.len()).filter(|&cnode| uses[cnode] == FileUse::Small);
        let moving = || small().filter(|&cnode| self.paths.at(PathQuantity::FileBytes, cnode) > 0.0);
        let sum = |quantity| moving().map(|cnode| self.paths.at(quantity, cnode)).sum::<f64>();
        let calls = sum(PathQuantity::FileOperations);
        let is_write =
            |&cnode: &usize| !["read", "get"].iter().any(|verb| self.anchor.region_of(cnode).name.contains(verb));
        let noun =
            match moving().filter(is_write).map(|at| self.paths.at(PathQuantity::FileOperations, at)).sum::<f64>()
                / calls
            {
                0.95.. => "write",
                ..0.05 => "read",
                _ => "call",
            };
        finding.evidence = format!(
            "{} of {} on average take {} each.",
            count(calls as u64, noun),
            scaled(sum(PathQuantity::FileBytes) / calls, "B"),
            seconds(small().map(|cnode| self.file_time(cnode)).sum::<f64>() / calls)
        );
        if 2.0 * sum(PathQuantity::MpiIo) > moving().map(|cnode| self.file_time(cnode)).sum() {
            finding.cure = format!(
                "{} Let all ranks make one collective call, such as MPI_File_write_at_all with a file view. In HDF5, \
                 that is H5Pset_dxpl_mpio with H5FD_MPIO_COLLECTIVE, and in h5py, \"with dataset.collective\".",
                IssuePattern::SmallIo.text().first_step
            );
        }
    }
}
