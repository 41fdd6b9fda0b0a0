//! The I/O aspect: file calls, through POSIX or stdio and through MPI-IO.

use popmeter_metrics::TimeClass;

use super::advisor::{Advisor, MAX_ASPECT_SHARE};
use crate::models::location_sums::Quantity;
use crate::numeric::{max, ratio};
use crate::report::advice::{Advice, ThresholdCheck};
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::sections::path_sums::PathQuantity;

/// The share of the file system's peak bandwidth below which the rate of I/O, and not its volume, is at fault.
const MIN_BANDWIDTH: f64 = 0.8;

impl Advisor<'_> {
    /// Checks the share of time in I/O and, if that is too large, whether the bandwidth or the volume is the cause.
    pub(super) fn io(&self, advice: &mut Advice) {
        if self.report.time.get(TimeClass::Io).is_none() {
            let needs =
                self.by_tool("a run with POPMETER_IO=on", "a build with scorep --io=posix, or a run under popmeter");
            advice.add_unchecked("File I/O outside MPI", needs);
        }
        // A rank loses its threads' time in I/O, and the time for which its workers are idle while the master does I/O
        // outside parallel regions.
        let lost = self.by_rank(|team, _| {
            let serial_mpi_io = self.of_master(Quantity::MpiIo, team).min(self.serial_time_in(Quantity::MPI, team));
            let stalled = (self.serial_time_in(Quantity::IO, team) + serial_mpi_io) * (1.0 - 1.0 / team.size());
            self.of_team(Quantity::IO, team)
                + self.of_team(Quantity::MpiIo, team)
                + stalled.min(self.of_team(Quantity::IDLE, team))
        });
        let is_measured = self.report.time.get(TimeClass::Io).is_some() || self.mean(&lost) > 0.0;
        let share = ThresholdCheck::at_most(
            MAX_ASPECT_SHARE,
            "Share of time in file I/O",
            self.share(self.mean(&lost)).filter(|_| is_measured),
        );
        if !advice.add_overview(Aspect::Io, [share]) {
            return;
        }
        let longest = max(self
            .teams
            .threads()
            .map(|thread| self.sums.at(Quantity::IO, thread) + self.sums.at(Quantity::MpiIo, thread)));
        let achieved = self.report.io.bandwidth.filter(|_| self.report.period.is_none());
        let of_peak = achieved.zip(self.peaks.io_bandwidth).and_then(|(achieved, peak)| ratio(achieved, peak));
        let finding = match ThresholdCheck::at_least(MIN_BANDWIDTH, "I/O bandwidth against its peak", of_peak) {
            Some(check) if check.fails() => {
                advice.add_if_failed(IssuePattern::IoBandwidth, Some(check), longest * (1.0 - check.value))
            }
            Some(_) => advice.add_if_failed(IssuePattern::IoVolume, share, longest),
            None => advice.add_if_failed(IssuePattern::IoBound, share, longest),
        };
        if let Some(finding) = finding {
            let time = |cnode| {
                self.paths.without_helpers(PathQuantity::Io, cnode)
                    + self.paths.without_helpers(PathQuantity::MpiIo, cnode)
            };
            finding.call_paths = self.costliest_paths(|cnode| time(cnode) / self.ranks.len() as f64);
            finding.ranks = self.outlying_ranks(&lost);
        }
        if self.peaks.io_bandwidth.is_none() {
            advice.add_unchecked("I/O bandwidth", "--peak-io, from a benchmark such as IOR with as many ranks");
        }
    }
}
